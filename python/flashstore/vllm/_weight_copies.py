"""The two ways to hold a lineage's tensors between updates. The deltas need them as their bases,
and the model has only what its load_weights() has sharded and fused."""

from collections.abc import Iterable, Iterator
from functools import partial

import torch

import flashstore.torch
from flashstore._errors import InvalidError
from flashstore._replication import copy
from flashstore._store import Store
from flashstore.torch._description import SavedTensor, read_description
from flashstore.torch._loading import Loader
from flashstore.torch._regions import Regions

Weights = dict[str, torch.Tensor]
Part = dict[str, SavedTensor]

PART_BYTES = 256 << 20
RING_BYTES = 512 << 20


def _describe(store: Store, lineage: str, generation: int) -> dict[str, SavedTensor]:
    with store.lineage(lineage) as opened:
        state = read_description(opened, generation).state
    if not isinstance(state, dict) or not all(
        isinstance(each, SavedTensor) and not each.is_array for each in state.values()
    ):
        raise InvalidError(
            f"{lineage}@{generation} holds more than weights: publish a model by itself, or a dict "
            "of its tensors"
        )
    return state


def bytes_of(tensors: Iterable[SavedTensor | torch.Tensor]) -> int:
    return sum(each.shape.numel() * each.dtype.itemsize for each in tensors)


def _in_parts(tensors: dict[str, SavedTensor]) -> list[Part]:
    """Only a part with a single tensor is larger than PART_BYTES."""
    parts: list[Part] = []
    room = 0
    for name, tensor in tensors.items():
        size = bytes_of([tensor])
        if not parts or size > room:
            parts.append({})
            room = PART_BYTES
        parts[-1][name] = tensor
        room -= size
    return parts


class SealedCopy:
    """A replica in host memory. Pages are opened on the device, a few tensors at a time."""

    def __init__(self, store: Store, lineage: str, device: torch.device) -> None:
        self._store, self._lineage, self._device = store, lineage, device
        self._replica: Store | None = None
        self._newest_fetched = self._generation = 0
        self.layout: list[Part] = []

    def fetch(self, generation: int) -> None:
        if generation < self._newest_fetched:
            self.close()  # its retention would keep the newer one
        if not self._replica:
            self._replica = Store(
                "memory://", replica_of=self._store, pinned_buffer_bytes=RING_BYTES
            )
        copied = copy(self._store, self._replica, self._lineage, generation, keep_last=1)
        self._newest_fetched, self._generation = generation, copied.generation
        self._replica.unpin(self._lineage, self._generation)
        self.layout = _in_parts(_describe(self._replica, self._lineage, self._generation))

    def parts(self) -> Iterator[Weights]:
        if not self._replica:
            return
        with self._replica.lineage(self._lineage) as source:
            restore = partial(Regions(source).restore, self._generation, overwrite=True)
            for part in self.layout:
                yield self._open(part, Loader(restore))

    def _open(self, part: Part, loader: Loader) -> Weights:
        weights: Weights = loader.allocate(part, self._device)
        loader.run()
        return weights

    def close(self) -> None:
        replica, self._replica, self._newest_fetched = self._replica, None, 0
        if replica:
            replica.close()


class DeviceCopy:
    """Tensors on the device, to which the deltas are applied in place."""

    def __init__(self, store: Store, lineage: str, device: torch.device) -> None:
        self._store, self._lineage, self._device = store, lineage, device
        self._subscriber: flashstore.torch.Subscriber | None = None
        self.layout: list[Part] = []
        self._weights: Weights = {}

    def fetch(self, generation: int) -> None:
        if self._subscriber:
            self._subscriber.update(generation)
            return
        self.layout = _in_parts(_describe(self._store, self._lineage, generation))
        self._weights = flashstore.torch.load(
            self._store, self._lineage, generation, device=self._device
        )
        self._subscriber = flashstore.torch.Subscriber(self._weights, self._store, self._lineage)

    def parts(self) -> Iterator[Weights]:
        for names in self.layout:
            yield {name: self._weights[name] for name in names}

    def close(self) -> None:
        subscriber, self._subscriber, self._weights = self._subscriber, None, {}
        if subscriber:
            subscriber.close()
