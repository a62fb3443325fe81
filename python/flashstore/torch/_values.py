"""The kinds of value in a state, and what can be done to any of them."""

import copy
import dataclasses
import operator
import sys
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import torch

from flashstore.torch._tensors import have_same_bits

MAX_DEPTH = 100

MUTABLE = (MutableMapping, list, set, bytearray, deque)

_CONSTANTS = (type(None), int, float, complex, str, bytes, tuple, frozenset, PurePath)
_TORCH_CONSTANTS = (torch.dtype, torch.device, torch.qscheme)

Path = tuple[object, ...]


class Opaque:
    """A dataclass of this package's own, which stands in a state as a single value."""


def name_of(path: Path) -> str:
    return "/".join(map(str, path)) or "state"


def is_stateful(value: object) -> bool:
    # A container with __getattr__ may answer to any name, and so may a class.
    asked = type(value) if isinstance(value, Mapping | list | tuple | type) else value
    try:
        return all(callable(getattr(asked, name)) for name in ("state_dict", "load_state_dict"))
    except Exception:
        return False


def is_record(value: object) -> bool:
    """Whether it is a dataclass or a namespace, whose attributes are all there is to it."""
    if not hasattr(type(value), "__dataclass_fields__") and not isinstance(
        value, Namespace | SimpleNamespace
    ):
        return False
    return not (isinstance(value, Opaque | Mapping | list | tuple | Enum) or is_stateful(value))


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass may keep them in slots."""
    declared = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
    found = {
        each.name: getattr(record, each.name) for each in declared if hasattr(record, each.name)
    }
    return found | getattr(record, "__dict__", {})


def record_like(model: Any, fields: Mapping[str, Any]) -> Any:
    """A new record of `model`'s class, which is made without running any code of that class."""
    made = (SimpleNamespace if isinstance(model, SimpleNamespace) else object).__new__(type(model))
    for name, each in fields.items():
        if isinstance(
            getattr(type(model), name, None), MemberDescriptorType
        ) and not name.startswith("__"):
            object.__setattr__(made, name, each)
        else:
            vars(made)[name] = each
    return made


def is_numpy(value: object, kind: str = "ndarray") -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, getattr(numpy, kind))


def is_tensor_or_array(value: object) -> bool:
    return isinstance(value, torch.Tensor) or is_numpy(value)


def is_only_an_array(array: object) -> bool:
    """Whether its elements are all there is to it. A masked array's are not."""
    numpy = sys.modules["numpy"]
    return type(array) in (numpy.ndarray, numpy.memmap)


def backward_axes(array: Any) -> tuple[int, ...]:
    return tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)


def tensor_over(value: Any) -> torch.Tensor | None:
    """A tensor that writes to this one's or this array's memory, with backward axes flipped."""
    if isinstance(value, torch.Tensor):
        return value
    if not (value.flags.writeable and is_only_an_array(value)):
        return None
    axes = backward_axes(value)
    try:
        return torch.from_numpy(sys.modules["numpy"].flip(value, axes) if axes else value)
    except (TypeError, ValueError):
        return None


def metadata_of(value: object) -> Any:
    """A module's state dict has the versions of its submodules there, by their paths."""
    return vars(value).get("_metadata") if isinstance(value, OrderedDict) else None


def items_of(value: object) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple | deque):
        return enumerate(value)
    return fields_of(value).items() if is_record(value) else ()


def walk(value: object) -> Iterator[Any]:
    """The value, and all that its containers hold."""
    waiting, seen = [value], {}
    while waiting:
        each = waiting.pop()
        if type(each) not in (int, float, str) and id(each) not in seen:
            seen[id(each)] = each
            yield each
            waiting.extend(part for _, part in items_of(each))


def contents_of(container: Any) -> Any:
    if isinstance(container, Mapping):
        return dict(container.items())
    if isinstance(container, set | frozenset):
        return set(container)
    return bytes(container) if isinstance(container, bytes | bytearray) else list(container)


def _are_identical(these: Any, those: Any) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def set_contents(container: Any, contents: Any) -> None:
    """Gives the container these contents, and changes no more of it than it must."""
    if isinstance(container, Mapping):
        # By position, since keys may be tensors, which cannot be compared.
        positions = {key: position for position, key in enumerate(contents)}
        kept = [positions[key] for key in container if key in positions]
        is_in_order = kept == list(range(len(kept)))
        for key in [key for key in container if not is_in_order or key not in positions]:
            del container[key]  # type: ignore[attr-defined]
        for key, value in contents.items():
            if key not in container or container[key] is not value:
                container[key] = value  # type: ignore[index]
    elif isinstance(container, set):
        container.clear()
        container.update(contents)
    elif isinstance(container, deque):
        if not _are_identical(container, contents):
            container.clear()
            container.extend(contents)
    elif isinstance(container, bytearray) or not _are_identical(container, contents):
        container[:] = contents


def tuple_like(model: Any, parts: list[Any]) -> Any:
    """Returns a tuple of `parts`, of `model`'s type where possible. If `model` has exactly these
    parts, it returns `model`."""
    if _are_identical(model, parts):
        return model
    fits = hasattr(type(model), "_make") and len(model) == len(parts)
    return model._make(parts) if fits else tuple(parts)


def is_constant(value: object) -> bool:
    """Whether the value, and all that it holds, is immutable."""
    kinds = (*_CONSTANTS, *_TORCH_CONSTANTS)
    return all(isinstance(each, kinds) or is_numpy(each, "generic") for each in walk(value))


def of_own_type(own: Any, loaded: Any) -> Any:
    """Converts `loaded` to the type of `own`, since a snapshot keeps only the value of a named
    tuple, an enum's member, a pure path or a NumPy scalar."""
    if isinstance(own, tuple) and type(loaded) is tuple and type(own) is not torch.Size:
        pairs = zip(own, loaded, strict=False)
        return tuple_like(own, [*(of_own_type(*p) for p in pairs), *loaded[len(own) :]])
    if isinstance(own, PurePath) and isinstance(loaded, PurePath):
        return type(own)(loaded)
    if isinstance(own, Enum):
        return next((each for each in type(own) if each == loaded), loaded)
    if is_numpy(own, "generic") and type(own.item()) is type(loaded):
        with suppress(OverflowError), sys.modules["numpy"].errstate(all="ignore"):
            if are_same(type(own)(loaded).item(), loaded):
                return type(own)(loaded)
    return loaded


def rebuilt(value: Any, leaf: Callable[[Any], Any] = lambda value: value) -> Any:
    """Returns the value in new containers, with `leaf` applied to everything else in it."""
    if is_stateful(value):
        return value
    if isinstance(value, Mapping):
        is_known = type(value) in (OrderedDict, Counter, defaultdict)
        made: Any = copy.copy(value) if is_known else {}
        for key, each in value.items():
            made[key] = rebuilt(each, leaf)
        return made
    if isinstance(value, list | tuple):
        parts = [rebuilt(each, leaf) for each in value]
        return parts if isinstance(value, list) else tuple_like(value, parts)
    if isinstance(value, deque):
        return deque((rebuilt(each, leaf) for each in value), value.maxlen)
    if is_record(value):
        return record_like(value, rebuilt(fields_of(value), leaf))
    return copy.copy(value) if isinstance(value, set | bytearray) else leaf(value)


def _are_same_leaves(this: Any, that: Any) -> bool:
    if type(this) is not type(that):
        return False
    if isinstance(this, torch.Tensor):
        return have_same_bits(this, that)
    if is_numpy(this):
        forms = [(each.dtype, each.shape) for each in (this, that)]
        return forms[0] == forms[1] and this.tobytes() == that.tobytes()
    if isinstance(this, float | complex):
        return repr(this) == repr(that)
    return (this == that) is True


def are_same(
    this: Any, that: Any, leaves: Callable[[Any, Any], bool] = _are_same_leaves, depth: int = 0
) -> bool:
    """Whether two states hold the same, bit for bit, in whatever kinds of container."""
    if this is that:
        return True
    if is_record(this) and is_record(that):
        this, that = fields_of(this), fields_of(that)
    elif isinstance(this, deque) and isinstance(that, deque):
        this, that = list(this), list(that)
    if isinstance(this, Mapping) and isinstance(that, Mapping):
        is_alike = this.keys() == that.keys()
    elif isinstance(this, list | tuple) and isinstance(that, list | tuple):
        is_alike = len(this) == len(that)
    else:
        return leaves(this, that) or (leaves is not _are_same_leaves and are_same(this, that))
    return (
        is_alike
        and depth <= MAX_DEPTH
        and all(are_same(each, that[key], leaves, depth + 1) for key, each in items_of(this))
    )
