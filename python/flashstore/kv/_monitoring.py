"""What a KV cache tells monitoring and routers, as include/flashstore/kv_stats.h explains it."""

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from flashstore._convert import text
from flashstore._library import c
from flashstore.kv._batch import Place


@dataclass(frozen=True, kw_only=True)
class Latency:
    total_ns: int
    buckets: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Stats:
    pool_hits: int
    tier_hits: int
    misses: int
    pool_evictions: int
    tier_evictions: int
    pushed_back: int
    failed_tags: int
    tier_errors: int
    put_bytes: int
    get_bytes: int
    tier_written_bytes: int
    tier_read_bytes: int
    key_rotations: int
    cuda_calls: int
    lost_events: int
    pool_slots: int
    pool_ready_slots: int
    pool_pages: int
    tier_pages: int
    tier_bytes: int
    tier_packs: int
    tier_unwritten_pages: int
    put_latency: Latency
    get_latency: Latency


class EventKind(IntEnum):
    STORED = c.KV_STORED
    EVICTED = c.KV_EVICTED
    CLEARED = c.KV_CLEARED
    EVENTS_LOST = c.KV_EVENTS_LOST


@dataclass(frozen=True, kw_only=True)
class Event:
    hash: bytes
    parent: bytes
    namespace_id: int
    group: int
    kind: EventKind
    place: Place


def prometheus_text(stats: Any, labels: Mapping[str, str]) -> str:
    pairs = [c.kv_label(text(name, "label"), text(value, name)) for name, value in labels.items()]
    given, length = ((c.kv_label * len(pairs))(*pairs), len(pairs)), ctypes.c_size_t()
    c.kv_stats_text(stats, *given, None, 0, length)
    written = ctypes.create_string_buffer(length.value + 1)
    c.kv_stats_text(stats, *given, written, len(written), length)
    return written.value.decode()
