"""Remembers a state as it was before a load. That serves to undo a load that fails, and to keep the
state's containers in use when a load_state_dict() replaces them."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter

from flashstore.torch._attributes import Attributes
from flashstore.torch._tensors import (
    has_memory,
    have_same_bits,
    identity,
    is_expanded,
    storage_as,
    wait_for_gpus,
)
from flashstore.torch._values import (
    MAX_DEPTH,
    MUTABLE,
    are_same,
    contents_of,
    is_tensor_or_array,
    set_contents,
    tensor_over,
    tuple_like,
    walk,
)

_BUILT_IN = (dict, list, set, bytearray, deque)


def _key(value: object) -> object:
    return identity(value) if isinstance(value, torch.Tensor) and has_memory(value) else id(value)


def _memory_of(value: object) -> torch.Tensor | None:
    tensor = tensor_over(value) if is_tensor_or_array(value) else None
    if tensor is not None and not torch.nn.parameter.is_lazy(tensor) and tensor.is_quantized:
        return storage_as(tensor, torch.uint8)
    is_writable = tensor is not None and has_memory(tensor) and not is_expanded(tensor)
    return tensor.detach() if tensor is not None and is_writable else None


def _is_same_kind(old: object, new: object) -> bool:
    return any(isinstance(old, kind) and isinstance(new, kind) for kind in MUTABLE)


class Journal:
    def __init__(self) -> None:
        self._containers: dict[int, tuple[Any, Any]] = {}  # each with its contents
        self._tensors: dict[int, tuple[torch.Tensor, type, torch.Tensor]] = {}  # class and data
        self._backups: dict[object, tuple[torch.Tensor, torch.Tensor]] = {}
        self._attributes: list[Attributes] = []
        self._in_state: dict[object, object] = {}

    def note(self, value: Any) -> None:
        """Records what a container holds, or where a tensor's elements are. It does not copy the
        elements."""
        if isinstance(value, MUTABLE) and id(value) not in self._containers:
            self._containers[id(value)] = value, contents_of(value)
        elif isinstance(value, torch.Tensor) and (
            torch.nn.parameter.is_lazy(value) or value.is_quantized or has_memory(value)
        ):
            self._tensors.setdefault(id(value), (value, type(value), value.data))

    def note_state(self, state: object) -> None:
        for value in walk(state):
            self.note(value)
            if isinstance(value, MUTABLE) or is_tensor_or_array(value):
                self._in_state[_key(value)] = value

    def is_state(self, value: object) -> bool:
        return _key(value) in self._in_state

    def note_owner(self, owner: object) -> None:
        attributes = Attributes(owner)
        self._attributes.append(attributes)
        self.note(attributes)
        waiting, seen = list(attributes.values()), set()
        while waiting:
            if isinstance(value := waiting.pop(), (*_BUILT_IN, torch.Tensor)):
                self.note(value)
            # Lists are not entered, since one may be a whole data set.
            if isinstance(value, dict) and id(value) not in seen:
                seen.add(id(value))
                waiting.extend(each for each in value.values() if isinstance(each, _BUILT_IN))
        if isinstance(owner, torch.nn.Module):
            for tensor in (*owner._parameters.values(), *owner._buffers.values()):
                self.note(tensor)
        elif isinstance(owner, torch.optim.Optimizer):
            self.note_state([attributes.get("param_groups"), attributes.get("state")])

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [tensor for tensor, _, _ in self._tensors.values()]

    def back_up(self, values: Iterable[object], max_bytes: float = float("inf")) -> float:
        """Copies tensors and arrays, the smallest first. Returns what is left of `max_bytes`."""
        tensors = [each for each in map(_memory_of, values) if each is not None]
        wait_for_gpus(tensors)
        for tensor in sorted(tensors, key=lambda each: each.nbytes):
            if tensor.nbytes <= max_bytes and not self.has_backup(tensor):
                self._backups[identity(tensor)] = tensor, tensor.clone()
                max_bytes -= tensor.nbytes
        return max_bytes

    def has_backup(self, tensor: torch.Tensor) -> bool:
        return not tensor.numel() or identity(tensor) in self._backups

    def undo(self) -> None:
        for container, contents in self._containers.values():
            set_contents(container, contents)
        for tensor, kind, data in self._tensors.values():
            is_lazy = issubclass(kind, UninitializedParameter | UninitializedBuffer)
            if is_lazy or data.is_quantized or _key(tensor) != _key(data):
                tensor.data, tensor.__class__ = data, kind
        with torch.inference_mode():
            for tensor, backup in self._backups.values():
                if not have_same_bits(tensor, backup):
                    tensor.copy_(backup)
        wait_for_gpus(tensor for tensor, _ in self._backups.values())

    def _pairs(self, old: Any, new: Any) -> Iterator[tuple[Any, Any, Any]]:
        """Yields each key of `new`, with what `old` held there before the load and what `new`
        holds."""
        before = old if isinstance(old, tuple) else self._containers.get(id(old), (old, None))[1]
        if isinstance(before, dict) and isinstance(new, Mapping):
            yield from ((key, before[key], each) for key, each in new.items() if key in before)
        elif isinstance(before, list | tuple) and isinstance(new, list | tuple | deque):
            yield from zip(range(len(new)), before, new, strict=False)

    def _reusable(self) -> set[int]:
        """Returns the ids of the state's containers, except those that two places shared and that
        now need different contents."""
        successors: dict[int, dict[int, object]] = defaultdict(dict)
        waiting = [(each, each) for each in self._attributes]
        while waiting:
            old, new = waiting.pop()
            if isinstance(old, (*MUTABLE, tuple)) and id(new) not in successors[id(old)]:
                successors[id(old)][id(new)] = new
                waiting.extend(pair[1:] for pair in self._pairs(old, new))
        return {
            old
            for old, news in successors.items()
            if old in self._in_state
            and all(are_same(each, next(iter(news.values()))) for each in news.values())
        }

    def reuse_containers(self) -> None:
        """If an owner has replaced a container or tensor of its state dict, this gives it the
        original back, with the new contents. Anyone else who holds the original then sees them
        too."""
        reusable = self._reusable()
        done: dict[tuple[int, int], tuple[object, object]] = {}

        def merge(old: Any, new: Any, depth: int) -> Any:
            if is_tensor_or_array(old):
                is_known = old is not new and self.is_state(old)
                return old if is_known and are_same(old, new) else new
            are_tuples = isinstance(old, tuple) and isinstance(new, tuple)
            if depth > MAX_DEPTH or not (are_tuples or _is_same_kind(old, new)):
                return new
            if (pair := (id(old), id(new))) not in done:
                done[pair] = new, new
                contents, is_changed = contents_of(new), False
                for key, before, each in list(self._pairs(old, new)):
                    contents[key] = merge(before, each, depth + 1)
                    is_changed |= contents[key] is not each
                holder = old if id(old) in reusable else new
                if are_tuples:
                    holder = tuple_like(new, contents)
                elif is_changed or holder is not new:
                    set_contents(holder, contents)
                done[pair] = new, holder
            return done[pair][1]

        for attributes in self._attributes:
            merge(attributes, attributes, 0)
