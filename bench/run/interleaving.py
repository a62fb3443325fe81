"""Compares two rates that drift, by many short rounds in turns."""

import math
import statistics
import time
from collections.abc import Callable


def compare(
    base: Callable[[], float],
    other: Callable[[], float],
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, object]:
    """Each function runs a round and returns its rate. Gives what `other` loses, in percent.

    The rounds come in sets of base, other, other, base, so that a drift or the order favours
    neither. The interval holds the median of the sets with 95% confidence, however they are spread.
    """
    losses: list[float] = []
    rates: list[float] = []
    end = clock() + seconds
    while clock() < end or len(losses) < 10:
        first, second, third, fourth = base(), other(), other(), base()
        losses.append(100 * (1 - math.sqrt(second * third / (first * fourth))))
        rates += first, fourth
    losses.sort()
    outside = int(len(losses) / 2 - 0.98 * math.sqrt(len(losses)) - 0.5)
    return {
        "lost_percent": round(statistics.median(losses), 3),
        "interval": [round(losses[outside], 3), round(losses[-1 - outside], 3)],
        "sets": len(losses),
        "base_rate": round(statistics.median(rates), 1),
    }
