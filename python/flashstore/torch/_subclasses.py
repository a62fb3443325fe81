"""Tensor subclasses that wrap plain tensors, as torchao's do. A snapshot has those parts, and a
text of everything else. The text is only ever compared, so a load needs the caller's own object."""

import re
from collections import OrderedDict, defaultdict
from contextlib import suppress
from typing import Any

import torch

from flashstore.torch._tensors import dtype_name, has_memory, identity, local_part
from flashstore.torch._values import walk


class SavedSubclass(dict[str, Any]):
    """The saved parts, by the names of their attributes."""

    form = ""


def is_wrapper(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and hasattr(value, "__tensor_flatten__")
        and not value.is_nested
        and local_part(value) is value
    )


def parts_of(tensor: Any) -> dict[str, Any]:
    return {name: getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]}


def form_of_wrapper(tensor: Any) -> str:
    settings = re.sub(r" at 0x[0-9a-f]+", "", repr(tensor.__tensor_flatten__()[1]))
    return f"{type(tensor).__name__} {dtype_name(tensor.dtype)}{list(tensor.shape)} with {settings}"


def is_copied_by_detach(tensor: torch.Tensor) -> bool:
    """If so, writing to what a module's state dict has does not change the module."""
    pairs = zip(parts_of(tensor).values(), parts_of(tensor.detach()).values(), strict=True)
    return not all(
        has_memory(this) and (not this.numel() or identity(this) == identity(that))
        for this, that in pairs
    )


def has_subclass(saved: object) -> bool:
    return any(isinstance(each, SavedSubclass) for each in walk(saved))


def _first_state(optimizer: Any, group: dict[str, Any], parameter: torch.Tensor) -> Any:
    """Has a copy of the optimizer take a step with a copy of the parameter."""
    spare = torch.nn.Parameter(parameter.detach().clone())
    spare.grad = torch.zeros_like(spare)
    copy = object.__new__(type(optimizer))
    vars(copy).update(
        {
            name: OrderedDict() if name.endswith("_hooks") else it
            for name, it in vars(optimizer).items()
        },
        param_groups=[group | {"params": [spare]}],
        state=defaultdict(dict),
    )
    with torch.random.fork_rng([spare.device] if spare.is_cuda else []):
        type(optimizer).step(copy)
    return copy.state[spare]


def with_subclasses(optimizer: torch.optim.Optimizer, own: Any, saved: Any) -> Any:
    """An optimizer makes its state in its first step. Where it has none yet and the saved one has
    subclasses, this adds new objects of its own making to its state dict `own`."""
    made = {}
    for group, listed in zip(optimizer.param_groups, own["param_groups"], strict=True):
        for parameter, index in zip(group["params"], listed["params"], strict=True):
            if not own["state"].get(index) and has_subclass(saved["state"].get(index)):
                with suppress(Exception):  # the load is then refused, for want of the object
                    made[index] = _first_state(optimizer, group, parameter)
    return own | {"state": own["state"] | made} if made else own
