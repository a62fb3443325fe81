"""Labels between Python and C. include/flashstore/label.h has their rules."""

import numbers
from collections.abc import Mapping
from typing import Any

from flashstore._convert import from_text, optional_text, text
from flashstore._library import c

Labels = Mapping[str, object]
"""Each value is a string, a number, or an array or tensor of no dimensions. None is no label."""


def _as_text(name: str, value: Any) -> str | None:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if not isinstance(value, str | numbers.Real | None):
        raise TypeError(f"label {name!r} must be a string or a number, not {type(value).__name__}")
    return None if value is None else str(value)


def labels_as_text(labels: Labels | None) -> dict[str, str | None]:
    if not isinstance(labels, Mapping | None):
        raise TypeError(f"labels must be a dict, not {type(labels).__name__}")
    return {name: _as_text(name, value) for name, value in (labels or {}).items()}


def labels_in_c(labels: Labels | None) -> tuple[Any, int]:
    given = [
        c.label(text(name, "a label's name"), optional_text(value, f"label {name!r}"))
        for name, value in labels_as_text(labels).items()
    ]
    return (c.label * len(given))(*given), len(given)


def labels_of(info: Any) -> dict[str, str]:
    return {from_text(each.name): from_text(each.value) for each in info.labels[: info.label_count]}
