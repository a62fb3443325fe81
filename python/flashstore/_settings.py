"""Reading the settings that users give an engine's plug-in, as JSON."""

import difflib
import re
from collections.abc import Callable, Mapping
from typing import Any

from flashstore._errors import InvalidError


def text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("a string that is not empty")
    return value


def size(value: object) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) ?(?:([kmgt])(?:i?b)?|b?)", str(value).strip().lower())
    number = int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")) if found else 0
    if not number:
        raise ValueError('a size above 0, such as 65536, "64GiB" or "1.5T"')
    return number


def count(value: object) -> int:
    if type(value) is not int or value <= 0:
        raise ValueError("a whole number above 0")
    return value


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def parse(
    given: Mapping[str, object], readers: Mapping[str, Callable[[object], object]], what: str
) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in readers:
            offer = difflib.get_close_matches(name, readers, 1) or readers
            raise InvalidError(f"{what} has no setting {name!r}: try {', '.join(offer)}")
        try:
            if value is not None:
                values[name] = readers[name](value)
        except ValueError as expected:
            raise InvalidError(f"{name} of {what} must be {expected}, not {value!r}") from None
    return values
