"""A KV cache below an engine's own: ciphertext in host memory, and optionally in storage.

include/flashstore/kv*.h state each call's contract. Any thread may use any of these objects, except
that a lookup or a reservation writes to its batch.
"""

from flashstore import _public
from flashstore.kv._batch import Batch, Namespace, Place
from flashstore.kv._cache import Cache, Pins
from flashstore.kv._monitoring import Event, EventKind, Latency, Stats
from flashstore.kv._options import Fragment, Group, Options
from flashstore.kv._parts import Directory, Pool, Tier
from flashstore.kv._request import Outcome, Request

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


_public.publish(__name__)
