"""The messages for a state that does not fit a snapshot."""

from collections import deque
from typing import Any

import torch

from flashstore._errors import MismatchError
from flashstore.torch._description import SavedQuantized, SavedTensor
from flashstore.torch._generators import SavedGenerator, generator_kind
from flashstore.torch._subclasses import SavedSubclass, form_of_wrapper, is_wrapper
from flashstore.torch._values import is_numpy

MAX_NAMED_MISMATCHES = 20

TENSORS = (torch.Tensor, SavedTensor, SavedQuantized)


def raise_mismatches(snapshot: str, mismatches: list[str]) -> None:
    if mismatches:
        named = list(dict.fromkeys(mismatches))
        if (more := len(named) - MAX_NAMED_MISMATCHES) > 0:
            named[MAX_NAMED_MISMATCHES:] = [f"and {more} more"]
        raise MismatchError(
            "\n  ".join([f"{snapshot} does not fit, so nothing was loaded:", *named])
        )


def form_of(value: Any) -> tuple[object, ...]:
    """A tensor's dtype and shape, or a sequence's length. Other values all have the same form."""
    if isinstance(value, TENSORS) or is_numpy(value):
        shape = "(not initialised)" if torch.nn.parameter.is_lazy(value) else list(value.shape)
        return str(value.dtype).removeprefix("torch."), shape
    return (len(value),) if isinstance(value, list | tuple) else ()


def kind_of(value: Any) -> str:
    if isinstance(value, SavedSubclass) or is_wrapper(value):
        return value.form if isinstance(value, SavedSubclass) else form_of_wrapper(value)
    if kind := value.kind if isinstance(value, SavedGenerator) else generator_kind(value):
        return f"a generator of the kind {kind!r}"
    if isinstance(value, deque):
        return f"a deque whose maxlen is {value.maxlen}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    if form := form_of(value):
        return "".join(map(str, form))
    return "None" if value is None else f"of type {type(value).__name__}"
