"""Turns the stats of a pool, a tier or a directory into what has changed since the last step."""

import operator
from typing import Any

from flashstore._library import c
from flashstore.kv._base import Part

COUNTERS = {
    "put_bytes": "Bytes sealed into the pools.",
    "get_bytes": "Bytes opened from the pools.",
    "tier_written_bytes": "Bytes written to the tier.",
    "tier_read_bytes": "Bytes read from the tier.",
    "pool_evictions": "Blocks evicted from the pools.",
    "tier_evictions": "Pages evicted from the tier.",
    "pushed_back": "Pages for which there was no slot, or no room in a queue.",
    "failed_tags": "Pages that were changed, swapped or replayed.",
    "tier_errors": "Calls to the storage or the authority that failed.",
}
POOL_GAUGES = {
    "pool_slots": "Pages for which each rank's pool has room.",
    "pool_pages": "Pages in each rank's pool.",
}
TIER_GAUGES = {
    "tier_bytes": "Bytes in the tier, of all servers.",
    "tier_pages": "Pages in the tier, of all servers.",
    "tier_unwritten_pages": "Pages that the first rank has yet to write to the tier.",
}
GAUGES = POOL_GAUGES | TIER_GAUGES
HISTOGRAMS = {
    "put_seconds": "Time to seal a step's blocks into a pool, with the wait for that step.",
    "get_seconds": "Time to open a request's blocks from a pool.",
    "tier_write_seconds": "Time until a step's blocks are durable in the tier.",
    "tier_read_seconds": "Time to read a request's blocks from the tier.",
}
BOUNDS = [(16 << i) / 1e6 for i in range(c.KV_LATENCY_BUCKETS)]  # of the library's buckets

Figures = dict[str, Any]
"""A counter's increment, a gauge's value, or a list of a histogram's new observations."""

_read_counters = operator.attrgetter(*COUNTERS)


def observations(counts: list[int], total: float) -> list[float]:
    """Returns times that fall into the library's buckets as `counts` says, and add up to `total`.
    Prometheus's client takes only single observations."""
    highs = [BOUNDS[i] for i, count in enumerate(counts) for _ in range(count)]
    lows = [high / 2 if high > BOUNDS[0] else 0 for high in highs]
    share = min(max((total - sum(lows)) / (sum(highs) - sum(lows)), 1e-6), 1 - 1e-6)
    return [low + share * (high - low) for low, high in zip(lows, highs, strict=True)]


def record(metric: Any, name: str, figure: Any) -> None:
    """Gives one of the figures to its counter, gauge or histogram of Prometheus's client."""
    if name in COUNTERS:
        metric.inc(figure)
    elif name in GAUGES:
        metric.set(figure)
    else:
        for seconds in figure:
            metric.observe(seconds)


class Meter:
    """Reads one part. It uses C's struct directly, since it runs in most steps."""

    def __init__(self, gauges: dict[str, str], puts: str = "", gets: str = "") -> None:
        """`puts` and `gets` name the histograms for the part's two latencies."""
        self._gauges, self._histograms = gauges, {"put_latency": puts, "get_latency": gets}
        self._last = c.kv_stats()

    def read(self, part: Part | None, figures: Figures) -> None:
        """Adds to `figures` what has changed since the last call."""
        if not part:
            return
        last, now = self._last, part._stats_in_c()
        self._last = now
        for name, old, new in zip(COUNTERS, _read_counters(last), _read_counters(now), strict=True):
            if new > old:
                figures[name] = figures.get(name, 0) + new - old
        for name in self._gauges:
            if (value := getattr(now, name)) != getattr(last, name):
                figures[name] = value
        for field, name in self._histograms.items():
            before, after = getattr(last, field), getattr(now, field)
            if name and bytes(before) != bytes(after):
                counts = list(map(operator.sub, after.buckets[:], before.buckets[:]))
                figures[name] = observations(counts, (after.total_ns - before.total_ns) / 1e9)
