"""Saves GPU and host memory, encrypted and deduplicated, to storage that nobody has to trust.

`flashstore.torch` saves PyTorch's state, and `flashstore.kv` offloads a KV cache.
"""

from flashstore import _public
from flashstore._check import CheckResult, Problem, scrub
from flashstore._checkpoint import Checkpoint
from flashstore._encoding import EncodedUsage
from flashstore._errors import (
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
from flashstore._keys import import_key, move_key, take_over
from flashstore._library import c as _c
from flashstore._lineage import Lineage, RegionStats, Stats
from flashstore._memory import Memory, mark
from flashstore._options import StoreOptions
from flashstore._replication import CopyResult, Follower, copy
from flashstore._snapshot import RegionInfo, RegionKind, Snapshot, SnapshotInfo
from flashstore._store import Store, StoreInfo
from flashstore._system import ConfidentialMode, GpuInfo, SystemInfo, describe_system
from flashstore._upkeep import GcResult, RepairResult, Usage

__all__ = [
    "CancelledError",
    "CheckResult",
    "Checkpoint",
    "ConfidentialMode",
    "ConflictError",
    "CopyResult",
    "DamagedError",
    "EncodedUsage",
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


_public.publish(__name__)
