"""The weight transfer backend "flashstore". Each rank follows a lineage with a whole copy of the
trainer's tensors, since only the model's own load_weights() knows how to shard and fuse them.

update_weights brings that copy to a generation, and finish_weight_update loads it. So the storage
has no part in the only step that writes the model.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from vllm.distributed import get_pp_group, get_tp_group
from vllm.distributed.weight_transfer.base import WeightTransferEngine
from vllm.model_executor.model_loader import reload

import flashstore.torch
from flashstore._errors import Error, InvalidError
from flashstore._store import Store


@dataclass
class Source:
    store: str
    lineage: str
    copy_on: str
    authority: str | None = None


@dataclass
class Update:
    generation: int

    def __post_init__(self) -> None:
        if type(self.generation) is not int or self.generation < 1:
            raise InvalidError(f"generation must be a number from 1, not {self.generation!r}")


class Copy:
    """A lineage's tensors, which are made by the first fetch."""

    def __init__(self, source: Source, own_device: torch.device) -> None:
        if source.copy_on not in ("cpu", "gpu"):
            raise InvalidError(f'copy_on must be "cpu" or "gpu", not {source.copy_on!r}')
        self._store = Store(source.store, "read_only", authority=source.authority)
        self._lineage = source.lineage
        self._device = own_device if source.copy_on == "gpu" else torch.device("cpu")
        self._subscriber: flashstore.torch.Subscriber | None = None
        self.tensors: dict[str, torch.Tensor] = {}

    def fetch(self, generation: int) -> None:
        if self._subscriber:
            self._subscriber.update(generation)
            return
        state = flashstore.torch.load(self._store, self._lineage, generation, device=self._device)
        if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
            raise InvalidError(
                f"{self._lineage}@{generation} holds more than weights: publish a model by itself, "
                "or a dict of its tensors"
            )
        self.tensors = state
        self._subscriber = flashstore.torch.Subscriber(state, self._store, self._lineage)

    def close(self) -> None:
        with self._store, self._subscriber or contextlib.nullcontext():
            self.tensors = {}


def _first_failure(own: Exception | None) -> Exception | None:
    """Of any rank. Every rank must call this."""
    first = own and f"{type(own).__name__}: {own}"
    for group in (get_tp_group(), get_pp_group()):
        if group.world_size > 1:
            failures = [None] * group.world_size
            torch.distributed.all_gather_object(failures, first, group.cpu_group)
            first = next(filter(None, failures), None)
    return own or (Error(f"another rank failed with {first}") if first else None)


class FlashstoreWeightEngine(WeightTransferEngine[Source, Update]):
    init_info_cls = Source
    update_info_cls = Update
    supports_draft_weight_update = False

    _copy: Copy | None = None
    _is_fetched = False

    def _run_in_every_rank(self, step: Callable[[], None]) -> bool:
        """Returns whether all have succeeded, so that none goes on to new weights alone.

        vLLM's "mp" executor stops reading replies at the first error, and would take the rest for
        those of later calls. So with it, only the last rank raises."""
        own = None
        try:
            step()
        except Exception as error:
            own = error
        failure = _first_failure(own)
        is_last = get_tp_group().is_last_rank and get_pp_group().is_last_rank
        if failure and (is_last or self.parallel_config.distributed_executor_backend != "mp"):
            raise failure
        return failure is None

    def init_transfer_engine(self, init_info: Source) -> None:
        def open_source() -> None:
            self._copy = Copy(init_info, self.device)

        self.shutdown()
        self._run_in_every_rank(open_source)

    def start_weight_update(self) -> None:
        self._is_fetched = False

    def update_weights(self, update_info: dict[str, Any]) -> None:
        self._is_fetched = False
        self._is_fetched = self._run_in_every_rank(
            lambda: self.receive_weights(self.parse_update_info(update_info))
        )

    def receive_weights(self, update_info: Update) -> None:
        if not self._copy:
            raise InvalidError("call init_weight_transfer_engine first, with a store and a lineage")
        self._copy.fetch(update_info.generation)

    def finish_weight_update(self) -> None:
        if not self._copy or not self._is_fetched:
            return
        reload.initialize_layerwise_reload(self.model)
        self.model.load_weights(self._copy.tensors.items())
        reload.finalize_layerwise_reload(self.model, self.model_config)
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def shutdown(self) -> None:
        copy, self._copy, self._is_fetched = self._copy, None, False
        if copy:
            copy.close()
