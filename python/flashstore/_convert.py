"""Python's values to C's and back. ctypes by itself would wrap an integer or cut a string short."""

import ctypes
import dataclasses
import math
import operator
import os
from collections.abc import Mapping
from enum import Enum
from typing import Any, TypeVar, get_type_hints

from flashstore._errors import InvalidError

Location = str | os.PathLike[str]

Record = TypeVar("Record")
Choice = TypeVar("Choice")


def text(value: str, what: str) -> bytes:
    """As UTF-8. Stray bytes of a name that C gave come back as they were."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {type(value).__name__}")
    if "\0" in value:
        raise InvalidError(f"{what} holds a zero byte")
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InvalidError(f"{what} is not valid Unicode") from None


def from_text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def optional_text(value: str | None, what: str) -> bytes | None:
    return None if value is None else text(value, what)


def location(value: Location | None, what: str) -> bytes | None:
    return None if value is None else text(os.path.expanduser(value), what)


def unsigned(value: int, what: str, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}") from None
    if not 0 <= number < 1 << bits:
        raise InvalidError(f"{what} must be from 0 to {(1 << bits) - 1}, not {number}")
    return number


def generation_number(generation: int | None) -> int:
    if generation is None:
        return 0
    if not 0 < operator.index(generation) < 1 << 63:
        raise InvalidError(f"generations count from 1, and None is the newest: not {generation}")
    return operator.index(generation)


def milliseconds(timeout: float | None) -> int:
    return -1 if timeout is None else math.ceil(min(max(timeout * 1000, 0), (1 << 31) - 1))


def choose(choices: Mapping[str, Choice], word: str, what: str) -> Choice:
    if word not in choices:
        raise InvalidError(f"{what} must be one of {', '.join(map(repr, choices))}, not {word!r}")
    return choices[word]


_BITS = {ctypes.c_uint32: 32, ctypes.c_uint64: 64}


def struct(kind: Any, **fields: Any) -> Any:
    """A C struct that states its size. A field that is None keeps its default."""
    made = kind()
    for name, field_type in kind._fields_:
        value = ctypes.sizeof(kind) if name == "struct_size" else fields.pop(name, None)
        if value is not None:
            bits = _BITS.get(field_type)
            setattr(made, name, unsigned(value, name, bits) if bits else value)
    if fields:
        raise TypeError(f"there is no option {', '.join(map(repr, fields))}")
    return made


def _value(hint: Any, raw: Any) -> Any:
    if isinstance(raw, bytes):
        return from_text(raw)
    if isinstance(raw, ctypes.Array):
        return bytes(raw) if hint is bytes else tuple(raw)
    if isinstance(raw, ctypes.Structure):
        return record(hint, raw)
    return hint(raw) if isinstance(hint, type) and issubclass(hint, Enum) else raw


_hints: dict[type, dict[str, Any]] = {}


def record(kind: type[Record], source: Any, **given: Any) -> Record:
    """A dataclass, with copies of the C struct's fields of the same names."""
    assert dataclasses.is_dataclass(kind)
    if kind not in _hints:
        _hints[kind] = get_type_hints(kind)
    for name, hint in _hints[kind].items():
        if name not in given:
            given[name] = _value(hint, getattr(source, name))
    return kind(**given)
