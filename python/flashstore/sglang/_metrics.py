"""The library's counters, levels and latencies, at SGLang's /metrics."""

import time
from collections.abc import Mapping
from typing import Any

from flashstore import kv
from flashstore.kv import _meter
from flashstore.sglang._host_pool import HostPools

_SECONDS_BETWEEN_READS = 0.1


class Metrics:
    def __init__(self, shared: HostPools, labels: Mapping[str, str]) -> None:
        # It must be imported after SGLang has named the folder that its processes share.
        from prometheus_client import Counter, Gauge, Histogram

        self._shared, self._due = shared, 0.0
        self._pool_meter = _meter.Meter({}, "put_seconds", "get_seconds")
        self._tier: tuple[kv.Tier, _meter.Meter] | None = None
        latest = {"multiprocess_mode": "mostrecent"}
        # SGLang evicts from the pool, and has counters of its own for that.
        counters = {k: v for k, v in _meter.COUNTERS.items() if k != "pool_evictions"}
        kinds: list[tuple[Any, dict[str, str], dict[str, Any]]] = [
            (Counter, counters, {}),
            (Gauge, _meter.TIER_GAUGES, latest),
            (Histogram, _meter.HISTOGRAMS, {"buckets": _meter.BOUNDS[:-1]}),
        ]
        self._metrics = {
            name: kind(f"sglang:flashstore_{name}", meaning, labels, **options).labels(**labels)
            for kind, meanings, options in kinds
            for name, meaning in meanings.items()
        }
        slots, pages = (
            Gauge(f"sglang:flashstore_{name}", meaning, [*labels, "pool"], **latest)
            for name, meaning in _meter.POOL_GAUGES.items()
        )
        self._pages = [pages.labels(**labels, pool=each.pool_label) for each in shared.pools]
        for each in shared.pools:
            slots.labels(**labels, pool=each.pool_label).set(each.page_num)

    def update(self, storage: Any) -> None:
        """The scheduler calls this in each step."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _SECONDS_BETWEEN_READS
        figures: _meter.Figures = {}
        self._pool_meter.read(self._shared.slots.pool, figures)
        if tier := storage and storage.pages.opener.tier:
            if not self._tier or self._tier[0] is not tier:
                names = "tier_write_seconds", "tier_read_seconds"
                self._tier = tier, _meter.Meter(_meter.TIER_GAUGES, *names)
            self._tier[1].read(tier, figures)
        for name, figure in figures.items():
            _meter.record(self._metrics[name], name, figure)
        for gauge, pool in zip(self._pages, self._shared.pools, strict=True):
            gauge.set(pool.page_num - pool.available_size() // pool.page_size)
