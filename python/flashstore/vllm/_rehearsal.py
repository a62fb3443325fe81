"""Finds out whether tensors fit a model, without writing to it.

Only the model's load_weights() knows how names and shapes become its parameters. It refuses some
tensors only after it has written others, and accepts too few or too large ones. So it runs first
on blank tensors and on parameters without memory, while its reads and writes are counted.
"""

import copy
import mmap
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from vllm.config import VllmConfig
from vllm.distributed import get_tp_group
from vllm.model_executor.model_loader.reload import layerwise, meta, utils

from flashstore._errors import InvalidError
from flashstore.vllm._weight_copies import Part, Weights, bytes_of

MAX_QUOTED = 200  # characters of vLLM's message, which may list every parameter


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _storages(values: object) -> set[int]:
    tensors = (each for each in tree_leaves(values) if isinstance(each, torch.Tensor))
    return {_storage(each) for each in tensors if each.layout is torch.strided}


class _Accesses(TorchDispatchMode):
    """Counts by storage, and leaves out the writes to those in `protected`."""

    def __init__(self, protected: set[int]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._protected = protected
        self.written_elements: Counter[int] = Counter()
        self.read_up_to_byte: Counter[int] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for each in () if func.is_view else tree_leaves(args):
            if isinstance(each, torch.Tensor) and each.numel():
                steps = zip(each.shape, each.stride(), strict=True)
                last = int(each.storage_offset()) + sum((size - 1) * step for size, step in steps)
                key, end = _storage(each), (last + 1) * each.element_size()
                self.read_up_to_byte[key] = max(self.read_up_to_byte[key], end)
        if func._schema.is_mutable and args and isinstance(args[0], torch.Tensor):
            self.written_elements[_storage(args[0])] += args[0].numel()
            if _storage(args[0]) in self._protected:
                return args[0]
        return func(*args, **kwargs or {})


@contextmanager
def _without_memory(model: torch.nn.Module) -> Iterator[None]:
    """Gives the layers their parameters as they were before the first load, on the meta device."""
    attributes = [(layer, vars(layer).copy()) for layer in model.modules()]
    try:
        for layer, _ in attributes:
            for name in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
                vars(layer)[name] = copy.copy(vars(layer)[name])
            meta.restore_layer_on_meta(layer, layerwise.get_layerwise_info(layer))
            # That leaves the biases real, and the loaders as an earlier update has wrapped them.
            for tensors in (layer._parameters, layer._buffers):
                for name, tensor in tensors.items():
                    if tensor is not None and (tensor.is_meta or tensors is layer._parameters):
                        tensors[name] = stand_in = meta.to_meta_tensor(tensor)
                        if hasattr(tensor, "weight_loader"):
                            stand_in.weight_loader = layerwise._get_original_loader(tensor)
        vars(model)["_do_torchao_reload"] = False  # or load_weights() would begin a real reload
        yield
    finally:
        for layer, before in attributes:
            vars(layer).clear()
            vars(layer).update(before)


def _blanks(tensors: Part) -> dict[str, torch.Tensor]:
    """Zeros in host memory, where a model's files would be. They take none until it is touched."""
    size = max((bytes_of([each]) for each in tensors.values()), default=0) + mmap.PAGESIZE
    zeros = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    return {
        name: torch.frombuffer(zeros, dtype=each.dtype)[: each.shape.numel()].view(each.shape)
        for name, each in tensors.items()
    }


def _needed(model: torch.nn.Module, is_quantized: bool) -> dict[str, torch.Tensor]:
    """Quantization has defaults for some of its scalars and vectors."""
    return {
        name: parameter
        for prefix, layer in model.named_modules()
        for name, parameter in layer.named_parameters(prefix, recurse=False)
        if not (is_quantized and hasattr(layer, "quant_method") and parameter.ndim < 2)
    }


class _FilledError(Exception):
    """Ends load_weights() before it goes on to compute with the parameters."""


class _Rehearsal:
    def __init__(self, model: Any, config: VllmConfig, tensors: Part) -> None:
        self._model, self._config, self._blanks = model, config, _blanks(tensors)
        self._accesses = _Accesses(_storages([vars(layer) for layer in model.modules()]))
        self._ties = {name: id(each) for name, each in model.named_parameters("", True, False)}
        self._needed: dict[str, torch.Tensor] = {}
        self._last_name = ""

    def _written(self, name: str) -> int:
        return self._accesses.written_elements[_storage(self._needed[name])]

    def _read(self, name: str) -> int:
        blank = self._blanks.get(name)
        return 0 if blank is None else self._accesses.read_up_to_byte[_storage(blank)]

    def _unfilled(self) -> list[str]:
        sizes = {name: utils.get_tensor_load_numel(each) for name, each in self._needed.items()}
        filled = {self._ties.get(n, n) for n, size in sizes.items() if self._written(n) >= size}
        return [name for name in sizes if self._ties.get(name, name) not in filled]

    def _weights(self) -> Iterator[tuple[str, torch.Tensor]]:
        for name, blank in self._blanks.items():
            self._last_name = name
            yield name, blank
        if not self._unfilled():
            raise _FilledError

    def _load(self) -> set[str]:
        """Returns the parameters that the model counts as loaded, unless all are filled."""
        with torch.no_grad(), _without_memory(self._model), suppress(_FilledError):
            self._needed = _needed(self._model, bool(self._config.model_config.quantization))
            with self._accesses:
                return set(self._model.load_weights(self._weights()) or ())
        return set()

    def _sees_every_end(self) -> bool:
        """A rank reads only its shard, and experts may be spread over more than its group."""
        parallel = self._config.parallel_config
        is_spread = parallel.enable_expert_parallel or parallel.data_parallel_size > 1
        return get_tp_group().is_last_rank and not (self._config.model_config.is_moe and is_spread)

    def misfits(self) -> Iterator[str]:
        try:
            loaded = self._load()
        except Exception as error:
            yield f"at {self._last_name}, vLLM raises {repr(error)[:MAX_QUOTED]}"
            return
        for name in self._unfilled():
            if self._written(name) or name not in loaded:
                yield f"its tensors do not fill {name}"
        sees_every_end = self._sees_every_end()
        for name, blank in self._blanks.items():
            if sees_every_end and 0 < self._read(name) < blank.nbytes:
                yield f"{name} is too large, at {list(blank.shape)}"
            # vLLM ignores a bias that a layer lacks, and raises for most other extra tensors.
            layer, _, kind = name.rpartition(".")
            if kind == "bias" and self._read(f"{layer}.weight") and not self._read(name):
                yield f"the model has no {name}"


def _broken_ties(model: torch.nn.Module, tensors: Part, parts: Iterable[Weights]) -> Iterator[str]:
    """A trainer may publish copies of a tied matrix. If they differ, its model has no such tie."""
    firsts: dict[int, str] = {}
    copies = {
        name: first
        for name, parameter in model.named_parameters(remove_duplicate=False)
        if name in tensors
        and tensors[first := firsts.setdefault(id(parameter), name)].region != tensors[name].region
    }
    names = {*copies, *copies.values()}
    held = {name: part[name] for part in (parts if names else ()) for name in names & part.keys()}
    for name, first in copies.items():
        if held and not torch.equal(held[name], held[first]):
            yield f"{name} differs from {first}, to which the model ties it"


def require_fit(
    model: torch.nn.Module, config: VllmConfig, tensors: Part, parts: Iterable[Weights]
) -> None:
    """`parts` has the values of the tensors in one rank of the group, and nothing in the others."""
    misfits = _Rehearsal(model, config, tensors).misfits()
    if misfit := next(chain(misfits, _broken_ties(model, tensors, parts)), None):
        raise InvalidError(f"the generation does not fit the model, which is unchanged: {misfit}")
