"""Tensors that share memory can be loaded only with values that agree where they meet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from flashstore.torch._tensors import bytes_of

Item = TypeVar("Item")


def _end(tensor: torch.Tensor) -> int:
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    last = sum((length - 1) * stride for length, stride in axes)
    return tensor.data_ptr() + (last + 1) * tensor.dtype.itemsize


def _may_overlap_itself(tensor: torch.Tensor) -> bool:
    reach = 0
    for stride, length in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if length > 1 and stride <= reach:
            return True
        reach += stride * (length - 1)
    return False


def overlapping(
    items: Iterable[Item], tensor_of: Callable[[Item], torch.Tensor]
) -> Iterator[list[Item]]:
    """The groups of items within which two elements may lie at one address."""
    groups: list[list[Item]] = []
    end = 0  # CUDA gives the host and all GPUs one address space
    filled = (item for item in items if tensor_of(item).numel())
    for item in sorted(filled, key=lambda item: tensor_of(item).data_ptr()):
        if tensor_of(item).data_ptr() >= end:
            groups.append([])
        groups[-1].append(item)
        end = max(end, _end(tensor_of(item)))
    return (each for each in groups if len(each) > 1 or _may_overlap_itself(tensor_of(each[0])))


def _as_stored(value: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    value = value.conj() if tensor.is_conj() else value
    return bytes_of(value.neg() if tensor.is_neg() else value)


def can_hold(tensors: Sequence[torch.Tensor], values: Sequence[torch.Tensor]) -> bool:
    """Writes the values to scratch memory that is laid out as the tensors, and reads them back."""
    start = min(each.data_ptr() for each in tensors)
    size = max(map(_end, tensors)) - start
    scratch = torch.empty(size, dtype=torch.uint8, device=tensors[0].device)
    pairs = []
    for tensor, value in zip(tensors, values, strict=True):
        stored, item_bytes = _as_stored(value, tensor).to(scratch.device), tensor.dtype.itemsize
        strides = (*(stride * item_bytes for stride in tensor.stride()), 1)
        view = scratch.as_strided(stored.shape, strides, tensor.data_ptr() - start)
        pairs.append((view.copy_(stored), stored))
    return all(torch.equal(view, stored) for view, stored in pairs)


def describe_clash(names: Iterable[str]) -> str:
    first, *others = dict.fromkeys(names)
    if not others:
        return f"{first!r} overlaps itself, but was saved with values that differ there"
    named = ", ".join(map(repr, others[:3])) + ", ..." * (len(others) > 3)
    return f"{first!r} shares memory with {named}, but they were saved with different values"
