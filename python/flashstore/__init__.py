"""Saves GPU and host memory, encrypted and deduplicated, to storage that nobody has to trust.

`flashstore.torch` saves PyTorch's state, and `flashstore.kv` offloads a KV cache.
"""

from flashstore._library import c as _c
from flashstore.check import CheckResult, Problem, scrub
from flashstore.checkpoint import Checkpoint
from flashstore.errors import (
    CancelledError,
    ConflictError,
    DamagedError,
    Error,
    ExistsError,
    GpuError,
    InvalidError,
    MismatchError,
    NoKeyError,
    NoMemoryError,
    NoSpaceError,
    NotFoundError,
    OutcomeUnknownError,
    ReadOnlyError,
    RolledBackError,
    StorageError,
    TimedOutError,
    UnsupportedError,
)
from flashstore.keys import import_key, move_key, take_over
from flashstore.lineage import Lineage, RegionStats, Stats
from flashstore.memory import Memory, mark
from flashstore.options import StoreOptions
from flashstore.replication import CopyResult, Follower, copy
from flashstore.snapshot import RegionInfo, RegionKind, Snapshot, SnapshotInfo
from flashstore.store import Store, StoreInfo
from flashstore.system import ConfidentialMode, GpuInfo, SystemInfo, describe_system
from flashstore.upkeep import GcResult, RepairResult, Usage

__all__ = [
    "CancelledError",
    "CheckResult",
    "Checkpoint",
    "ConfidentialMode",
    "ConflictError",
    "CopyResult",
    "DamagedError",
    "Error",
    "ExistsError",
    "Follower",
    "GcResult",
    "GpuError",
    "GpuInfo",
    "InvalidError",
    "Lineage",
    "Memory",
    "MismatchError",
    "NoKeyError",
    "NoMemoryError",
    "NoSpaceError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Problem",
    "ReadOnlyError",
    "RegionInfo",
    "RegionKind",
    "RegionStats",
    "RepairResult",
    "RolledBackError",
    "Snapshot",
    "SnapshotInfo",
    "Stats",
    "StorageError",
    "Store",
    "StoreInfo",
    "StoreOptions",
    "SystemInfo",
    "TimedOutError",
    "UnsupportedError",
    "Usage",
    "copy",
    "describe_system",
    "import_key",
    "mark",
    "move_key",
    "scrub",
    "take_over",
]

__version__: str = _c.version().decode()
