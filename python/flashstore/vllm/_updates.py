"""The weight transfer backend "flashstore". The first rank of each tensor-parallel group follows a
lineage with a copy of the trainer's tensors, and hands them to the others.

update_weights brings that copy to a generation, and finish_weight_update loads it. So the storage
has no part in the only step that writes the model.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import torch
from vllm.distributed import get_pp_group, get_tp_group
from vllm.distributed.weight_transfer.base import WeightTransferEngine
from vllm.model_executor.model_loader import reload

from flashstore._errors import Error, InvalidError
from flashstore._store import Store
from flashstore.vllm._weight_copies import DeviceCopy, SealedCopy, Weights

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


def _shared_weights(parts: Iterator[Weights] | None) -> Iterator[tuple[str, torch.Tensor]]:
    """Every rank of the group must run this to its end. Only the first has `parts`. An empty part
    ends them, so a failure of that rank leaves no other waiting."""
    group = get_tp_group()
    if parts is None:
        while part := group.broadcast_tensor_dict():
            yield from part.items()
        return
    try:
        for part in filter(None, parts):
            contiguous = {name: tensor.contiguous() for name, tensor in part.items()}
            yield from group.broadcast_tensor_dict(contiguous).items()
    finally:
        group.broadcast_tensor_dict({})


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

    _opened: ExitStack | None = None
    _copy: SealedCopy | DeviceCopy | None = None  # in the group's first rank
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
        self._run_in_every_rank(open_source)

    def start_weight_update(self) -> None:
        self._is_fetched = False

    def update_weights(self, update_info: dict[str, Any]) -> None:
        self._is_fetched = False
        self._is_fetched = self._run_in_every_rank(
            lambda: self.receive_weights(self.parse_update_info(update_info))
        )

    def receive_weights(self, update_info: Update) -> None:
        if not self._opened:
            raise InvalidError("call init_weight_transfer_engine first, with a store and a lineage")
        if self._copy:
            self._copy.fetch(update_info.generation)

    def _load_weights(self) -> None:
        weights = _shared_weights(self._copy.parts() if self._copy else None)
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
        if self._is_fetched:
            self._run_in_every_rank(self._load_weights)

    def shutdown(self) -> None:
        opened, self._opened, self._copy, self._is_fetched = self._opened, None, None, False
        if opened:
            opened.close()
