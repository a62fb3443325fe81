"""A KV cache below an engine's own: ciphertext in host memory, and optionally in storage.

include/flashstore/kv*.h state each call's contract. Any thread may use any of these objects, except
that a lookup or a reservation writes to its batch.
"""

from flashstore.kv.batch import Batch, Namespace, Place
from flashstore.kv.cache import Cache, Pins
from flashstore.kv.monitoring import Event, EventKind, Latency, Stats
from flashstore.kv.options import Fragment, Group, Options
from flashstore.kv.parts import Directory, Pool, Tier
from flashstore.kv.request import Outcome, Request

__all__ = [
    "Batch",
    "Cache",
    "Directory",
    "Event",
    "EventKind",
    "Fragment",
    "Group",
    "Latency",
    "Namespace",
    "Options",
    "Outcome",
    "Pins",
    "Place",
    "Pool",
    "Request",
    "Stats",
    "Tier",
]
