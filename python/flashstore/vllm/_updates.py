"""The weight transfer backend "flashstore". The first rank of each tensor-parallel group follows a
lineage with a copy of the trainer's tensors, and hands them to the others.

update_weights brings that copy to a generation, and finish_weight_update loads it. So the storage
has no part in the only step that writes the model, and that step begins only once every rank has
found the memory for it.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial, wraps
from itertools import chain, islice
from typing import Any

import torch
from vllm.distributed import GroupCoordinator, get_pp_group, get_tp_group
from vllm.distributed.weight_transfer.base import WeightTransferEngine
from vllm.model_executor.model_loader import reload
from vllm.v1.worker.gpu_worker import Worker

from flashstore._errors import Error, InvalidError, NoMemoryError
from flashstore._store import Store
from flashstore.vllm._weight_copies import (
    PART_BYTES,
    DeviceCopy,
    Part,
    SealedCopy,
    Weights,
    bytes_of,
)

COPIES: dict[str, type[SealedCopy | DeviceCopy]] = {"cpu": SealedCopy, "gpu": DeviceCopy}


@dataclass
class Source:
    store: str
    lineage: str
    copy_on: str = "cpu"
    authority: str | None = None


@dataclass
class Update:
    generation: int

    def __post_init__(self) -> None:
        if type(self.generation) is not int or self.generation < 1:
            raise InvalidError(f"generation must be a number from 1, not {self.generation!r}")


def _first_failure(step: Callable[[], object], *groups: GroupCoordinator) -> Exception | None:
    """Of any rank of the groups, all of which must call this."""
    own = None
    try:
        step()
    except Exception as error:
        own = error
    first = own and f"{type(own).__name__}: {own}"
    for group in groups:
        if group.world_size > 1:
            failures = [None] * group.world_size
            torch.distributed.all_gather_object(failures, first, group.cpu_group)
            first = next(filter(None, failures), None)
    return own or (Error(f"another rank failed with {first}") if first else None)


def _run_in_every_rank(step: Callable[[], object]) -> None:
    """If it fails in any, all raise. So none goes on to new weights alone, and vLLM's workers agree
    on whether an update is active."""
    if failure := _first_failure(step, get_tp_group(), get_pp_group()):
        raise failure


def _shared_weights(
    layout: list[Part], parts: Iterator[Weights] | None, device: torch.device
) -> Iterator[tuple[str, torch.Tensor]]:
    """Every rank of the group must run this to its end. Only the first has `parts`. No broadcast
    starts until each has its tensors, so if one cannot get them, all raise and none waits."""
    group = get_tp_group()
    weights: Weights = {}

    def take(part: Part) -> None:
        if parts:
            weights.update((name, each.contiguous()) for name, each in next(parts).items())
            return
        for name, saved in part.items():
            weights[name] = torch.empty(saved.shape, dtype=saved.dtype, device=device)

    for part in layout:
        if failure := _first_failure(partial(take, part), group):
            raise failure
        for name in part:
            if weights[name].numel():
                group.broadcast(weights[name])
        for name in part:
            yield name, weights.pop(name)


class FlashstoreWeightEngine(WeightTransferEngine[Source, Update]):
    init_info_cls = Source
    update_info_cls = Update
    supports_draft_weight_update = False

    _opened: ExitStack | None = None
    _copy: SealedCopy | DeviceCopy | None = None  # in the group's first rank
    _fetched: list[Part] | None = None  # the layout of the weights that are ready to be loaded
    _is_half_loaded = False

    def init_transfer_engine(self, init_info: Source) -> None:
        def open_source() -> None:
            if not isinstance(init_info.copy_on, str) or init_info.copy_on not in COPIES:
                raise InvalidError(f'copy_on must be "cpu" or "gpu", not {init_info.copy_on!r}')
            with ExitStack() as stack:
                if get_tp_group().is_first_rank:
                    store = Store(init_info.store, "read_only", authority=init_info.authority)
                    kind = COPIES[init_info.copy_on]
                    self._copy = kind(stack.enter_context(store), init_info.lineage, self.device)
                    stack.enter_context(closing(self._copy))
                self._opened = stack.pop_all()

        self.shutdown()
        _run_in_every_rank(open_source)

    def start_weight_update(self) -> None:
        self._fetched = None

    def update_weights(self, update_info: dict[str, Any]) -> None:
        def fetch() -> None:
            self.receive_weights(self.parse_update_info(update_info))

        self._fetched = None
        _run_in_every_rank(fetch)
        layout = get_tp_group().broadcast_object(self._copy.layout if self._copy else None)
        _run_in_every_rank(partial(self._reserve_memory, layout))
        self._fetched = layout

    def receive_weights(self, update_info: Update) -> None:
        if not self._opened:
            raise InvalidError("call init_weight_transfer_engine first, with a store and a lineage")
        if self._copy:
            self._copy.fetch(update_info.generation)

    def _reserve_memory(self, layout: list[Part]) -> None:
        """vLLM keeps a layer's unsharded tensors until it has them all, and then builds the layer
        beside the old one. On a GPU, PyTorch's cache keeps this block for those tensors."""
        layer = max(bytes_of(each.parameters(recurse=False)) for each in self.model.modules())
        sizes = [bytes_of(part.values()) for part in layout]
        held = max([layer * get_tp_group().world_size, *sizes])
        size = min(held + PART_BYTES, sum(sizes)) + layer
        try:
            torch.empty(size, dtype=torch.uint8, device=self.device)
        except RuntimeError as error:
            raise NoMemoryError(
                f"loading weights takes {size >> 20} MiB, which {self.device} lacks, so the old "
                "ones stay in service: lower vLLM's gpu_memory_utilization"
            ) from error

    def _load_weights(self, weights: Iterator[tuple[str, torch.Tensor]]) -> None:
        try:
            reload.initialize_layerwise_reload(self.model)
            # A model that delegates to this generator would close it on a failure.
            self.model.load_weights(each for each in weights)
        finally:
            deque(weights, maxlen=0)
        reload.finalize_layerwise_reload(self.model, self.model_config)
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def finish_weight_update(self) -> None:
        if self._is_half_loaded:
            raise Error("an earlier update left the model half loaded: restart the server")
        if (layout := self._fetched) is None:
            return
        _run_in_every_rank(partial(self._reserve_memory, layout))
        weights = _shared_weights(layout, self._copy.parts() if self._copy else None, self.device)
        # The library and the broadcasts make their buffers for the first part.
        first: list[tuple[str, torch.Tensor]] = []
        _run_in_every_rank(lambda: first.extend(islice(weights, 1)))
        handed_over = (first.pop() for _ in range(len(first)))
        self._is_half_loaded = True
        _run_in_every_rank(partial(self._load_weights, chain(handed_over, weights)))
        self._is_half_loaded, self._fetched = False, None

    def shutdown(self) -> None:
        opened, self._opened, self._copy, self._fetched = self._opened, None, None, None
        if opened:
            opened.close()


def _raising_in_the_last_rank(method: Callable[..., None]) -> Callable[..., None]:
    """vLLM's "mp" executor stops reading replies at the first error, and would take the rest for
    those of later calls. So with it, only the last rank's worker passes a failure on."""

    @wraps(method)
    def run(worker: Worker, *arguments: Any, **options: Any) -> None:
        call = partial(method, worker, *arguments, **options)
        is_ours = isinstance(worker.weight_transfer_engine, FlashstoreWeightEngine)
        if not is_ours or worker.parallel_config.distributed_executor_backend != "mp":
            call()
            return
        groups = get_tp_group(), get_pp_group()
        failure = _first_failure(call, *groups)
        if failure and all(group.is_last_rank for group in groups):
            raise failure

    return run


for _name in (
    "init_weight_transfer_engine",
    "start_weight_update",
    "update_weights",
    "finish_weight_update",
):
    setattr(Worker, _name, _raising_in_the_last_rank(getattr(Worker, _name)))
