"""What keeping a store small and whole takes and gives. include/flashstore/upkeep.h explains it."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

from flashstore._convert import struct
from flashstore._errors import InvalidError
from flashstore._library import c


@dataclass(frozen=True, kw_only=True)
class Usage:
    objects: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class GcResult:
    deleted_objects: int
    deleted_bytes: int
    written_bytes: int
    live_bytes: int
    unused_bytes: int
    waiting_bytes: int
    lacked_space: bool


@dataclass(frozen=True, kw_only=True)
class RepairResult:
    damaged_objects: int
    dropped_packs: int
    rescued_pages: int
    damaged_snapshots: int


def retention(keep_last: int | None, keep_seconds: float | None) -> Any:
    # In C, zero is the default, which keeps all.
    if keep_last == 0 or keep_seconds == 0:
        raise InvalidError("keep_last and keep_seconds must be above 0, or None")
    seconds = None if keep_seconds is None else math.ceil(keep_seconds)
    return ctypes.pointer(struct(c.retention, keep_last=keep_last, keep_seconds=seconds))
