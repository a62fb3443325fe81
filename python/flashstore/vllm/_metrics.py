"""The library's counters, levels and latencies, in vLLM's log and at its /metrics."""

import operator
from typing import Any, Self

from vllm.distributed.kv_transfer.kv_connector.v1.metrics import (
    KVConnectorPromMetrics,
    KVConnectorStats,
)

from flashstore.kv._meter import BOUNDS, COUNTERS, GAUGES, HISTOGRAMS, Figures, record


class Report(KVConnectorStats):
    data: Figures

    def reset(self) -> None:
        self.data = {}

    def aggregate(self, other: Self) -> Self:
        both = (self.data.keys() & other.data.keys()) - GAUGES.keys()
        sums = {name: operator.add(self.data[name], other.data[name]) for name in both}
        self.data = self.data | other.data | sums
        return self

    def reduce(self) -> dict[str, float]:
        """The log shows the mean of each latency."""
        return {
            name: round(sum(value) / len(value), 4) if name in HISTOGRAMS else value
            for name, value in self.data.items()
        }

    def is_empty(self) -> bool:
        return not self.data


class Exported(KVConnectorPromMetrics):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kinds: list[tuple[Any, dict[str, str], dict[str, Any]]] = [
            (self._counter_cls, COUNTERS, {}),
            (self._gauge_cls, GAUGES, {"multiprocess_mode": "mostrecent"}),
            (self._histogram_cls, HISTOGRAMS, {"buckets": BOUNDS[:-1]}),
        ]
        self._metrics = {}
        for kind, meanings, options in kinds:
            for name, meaning in meanings.items():
                family = kind(f"vllm:flashstore_{name}", meaning, self._labelnames, **options)
                for engine, labels in self.per_engine_labelvalues.items():
                    self._metrics[name, engine] = family.labels(*labels)

    def observe(self, transfer_stats_data: Figures, engine_idx: int = 0) -> None:
        for name, value in transfer_stats_data.items():
            record(self._metrics[name, engine_idx], name, value)
