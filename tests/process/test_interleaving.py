"""The method by which bench/run/measure.py finds the lost throughput, on simulated rounds."""

import math
import random
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "bench/run"))

import interleaving


class Machine:
    """Rounds of 0.1 s, with 2% of drift, 1% of noise, rare stalls and a warm cache."""

    def __init__(self, seed):
        self.random, self.now, self.last = random.Random(seed), 0, None

    def round(self, name, speed):
        speed *= (1 + 0.02 * math.sin(self.now / 3)) * self.random.gauss(1, 0.01)
        speed *= (0.5 if self.random.random() < 0.01 else 1) * (1.03 if name == self.last else 1)
        self.now, self.last = self.now + 0.1 / speed, name
        return speed

    def compare(self, percent):
        return interleaving.compare(
            lambda: self.round("base", 1),
            lambda: self.round("other", 1 - percent / 100),
            40,
            lambda: self.now,
        )


@pytest.mark.parametrize("percent", [0, 0.5])
def test_tells_half_a_percent_from_nothing(percent):
    intervals = [Machine(seed).compare(percent)["interval"] for seed in range(100)]
    assert sum(low <= percent <= high for low, high in intervals) >= 90
    assert sum(low <= 0.5 - percent <= high for low, high in intervals) <= 10
