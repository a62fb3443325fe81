"""The weight transfer backend "flashstore". The first rank of each tensor-parallel group follows a
lineage with a copy of the trainer's tensors, and hands them to the others.

update_weights brings that copy to a generation, and finish_weight_update loads it. So the storage
has no part in the only step that writes the model, and that step begins only once every rank has
found that the tensors fit the model, and has found the memory for them.
"""

import logging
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
from vllm.model_executor.layers.fused_moe import UnquantizedFusedMoEMethod
from vllm.model_executor.layers.vocab_parallel_embedding import (
    ParallelLMHead,
    UnquantizedEmbeddingMethod,
)
from vllm.model_executor.model_loader.reload import layerwise
from vllm.v1.worker.gpu_worker import Worker

from flashstore._errors import Error, InvalidError, NoMemoryError
from flashstore._store import Store
from flashstore.vllm import _release
from flashstore.vllm._half_loaded import HALF_LOADED
from flashstore.vllm._rehearsal import require_fit
from flashstore.vllm._weight_copies import (
    PART_BYTES,
    DeviceCopy,
    Part,
    SealedCopy,
    Weights,
    bytes_of,
)

COPIES: dict[str, type[SealedCopy | DeviceCopy]] = {"cpu": SealedCopy, "gpu": DeviceCopy}

logger = logging.getLogger("vllm.flashstore")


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


def _abandon_reload(model: torch.nn.Module) -> None:
    """Gives their tensors back to the layers that a reload has yet to finish, so that another can
    begin."""
    for layer in model.modules():
        info = layerwise.get_layerwise_info(layer)
        if info.kernel_tensors is not None:
            layerwise._place_kernel_tensors(layer, info)
        info.reset()


def _drop_expert_kernels(model: torch.nn.Module) -> None:
    """On a CPU, vLLM packs the experts' matrices only when it makes their kernel. After a reload,
    the old kernel would read plain matrices as packed ones."""
    for layer in model.modules():
        if isinstance(method := getattr(layer, "quant_method", None), UnquantizedFusedMoEMethod):
            method.moe_kernel = None


def _repack_heads(model: torch.nn.Module) -> None:
    """On a CPU, a head computes with a copy of its matrix. A reload keeps the old copy if the head
    is tied to the embeddings, and so has no tensor of its own."""
    for head in (each for each in model.modules() if isinstance(each, ParallelLMHead)):
        if isinstance(head.quant_method, UnquantizedEmbeddingMethod):
            head.quant_method.process_weights_after_loading(head)


class FlashstoreWeightEngine(WeightTransferEngine[Source, Update]):
    init_info_cls = Source
    update_info_cls = Update
    supports_draft_weight_update = False

    _opened: ExitStack | None = None
    _copy: SealedCopy | DeviceCopy | None = None  # in the group's first rank
    _fetched: list[Part] | None = None  # the layout of the weights that are ready to be loaded
    _fitting: object = None  # the outline of the last tensors that were found to fit
    is_half_loaded = False

    def init_transfer_engine(self, init_info: Source) -> None:
        def open_source() -> None:
            _release.require(_release.FOR_UPDATES)
            self.shutdown()
            if not isinstance(init_info.copy_on, str) or init_info.copy_on not in COPIES:
                raise InvalidError(f'copy_on must be "cpu" or "gpu", not {init_info.copy_on!r}')
            with ExitStack() as stack:
                if get_tp_group().is_first_rank:
                    store = Store(init_info.store, "read_only", authority=init_info.authority)
                    kind = COPIES[init_info.copy_on]
                    self._copy = kind(stack.enter_context(store), init_info.lineage, self.device)
                    stack.enter_context(closing(self._copy))
                self._opened = stack.pop_all()

        _run_in_every_rank(open_source)

    def start_weight_update(self) -> None:
        self._fetched = None

    def update_weights(self, update_info: dict[str, Any]) -> None:
        def fetch() -> None:
            self.receive_weights(self.parse_update_info(update_info))

        self._fetched = None
        _run_in_every_rank(fetch)
        layout = get_tp_group().broadcast_object(self._copy.layout if self._copy else None)
        self._require_fit({name: each for part in layout for name, each in part.items()})
        _run_in_every_rank(partial(self._reserve_memory, layout))
        self._fetched = layout

    def receive_weights(self, update_info: Update) -> None:
        if not self._opened:
            raise InvalidError("call init_weight_transfer_engine first, with a store and a lineage")
        if self._copy:
            self._copy.fetch(update_info.generation)

    def _require_fit(self, tensors: Part) -> None:
        def rehearse() -> None:
            if outline != self._fitting:
                parts = self._copy.parts() if self._copy else ()
                require_fit(self.model, self.vllm_config, tensors, parts)

        outline = [(name, each.region, each.dtype, each.shape) for name, each in tensors.items()]
        try:
            _run_in_every_rank(rehearse)
        except Exception:
            if self._copy:
                self._copy.close()  # it is no base for a generation that fits
            raise
        self._fitting = outline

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
            if self.device.type == "cpu":
                _drop_expert_kernels(self.model)
            layerwise.initialize_layerwise_reload(self.model)
            # A model that delegates to this generator would close it on a failure.
            self.model.load_weights(each for each in weights)
            layerwise.finalize_layerwise_reload(self.model, self.model_config)
        except Exception:
            _abandon_reload(self.model)
            raise
        finally:
            deque(weights, maxlen=0)
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        elif self.device.type == "cpu":
            _repack_heads(self.model)

    def finish_weight_update(self) -> None:
        try:
            if (layout := self._fetched) is not None:
                self._load(layout)
            elif self.is_half_loaded:
                raise InvalidError("update_weights has fetched no generation")
        except Exception as error:
            if not self.is_half_loaded:
                raise
            raise Error(f"{HALF_LOADED}, so requests fail until one succeeds: {error!r}") from error

    def _load(self, layout: list[Part]) -> None:
        _run_in_every_rank(partial(self._reserve_memory, layout))
        weights = _shared_weights(layout, self._copy.parts() if self._copy else None, self.device)
        # The library and the broadcasts make their buffers for the first part.
        first: list[tuple[str, torch.Tensor]] = []
        _run_in_every_rank(lambda: first.extend(islice(weights, 1)))
        handed_over = (first.pop() for _ in range(len(first)))
        self.is_half_loaded = True
        _run_in_every_rank(partial(self._load_weights, chain(handed_over, weights)))
        self.is_half_loaded, self._fetched = False, None

    def shutdown(self) -> None:
        opened, self._opened = self._opened, None
        self._copy = self._fetched = self._fitting = None
        if opened:
            opened.close()


def _call_worker(method: Callable[..., None], worker: Worker, *given: Any, **named: Any) -> None:
    """Every rank fails or none does, since the engine exchanges its failures and the worker's own
    checks are the same in all."""
    if method.__name__ == "update_weights":
        # A rank that is missing from a list must fail within the engine too.
        info = given[0] if given else named["update_info"]
        ranks = worker.parallel_config.world_size_across_dp
        given, named = (info + [{}] * ranks if isinstance(info, list) else info,), {}
    try:
        method(worker, *given, **named)
    except Exception:
        if method.__name__ == "finish_weight_update":
            worker._weight_update_active = False  # vLLM 0.32 would refuse the next update
        # The "mp" executor stops reading replies at the first error, and would take the rest for
        # those of later calls.
        is_last = get_tp_group().is_last_rank and get_pp_group().is_last_rank
        if is_last or worker.parallel_config.distributed_executor_backend != "mp":
            raise
        logger.exception("flashstore: %s has failed", method.__name__)


def _wrapped(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def run(worker: Worker, *given: Any, **named: Any) -> None:
        is_ours = isinstance(worker.weight_transfer_engine, FlashstoreWeightEngine)
        (partial(_call_worker, method) if is_ours else method)(worker, *given, **named)

    return run


for _name in (
    "init_weight_transfer_engine",
    "shutdown_weight_transfer_engine",
    "start_weight_update",
    "start_draft_weight_update",
    "update_weights",
    "finish_weight_update",
):
    setattr(Worker, _name, _wrapped(getattr(Worker, _name)))
