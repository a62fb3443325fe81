"""What the benchmarks share: settings, a clock, and rows of results."""

import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

import flashstore


@dataclass(frozen=True)
class Settings:
    device: str
    folder: Path
    runs: int
    peer_runs: int
    size: int
    tiny: bool
    disk: Path | None = None

    def open_store(self, name: str = "store") -> flashstore.Store:
        return flashstore.Store(self.folder / name, authority=self.folder / f"{name}.authority")

    def delete_store(self, name: str) -> None:
        """A virtual machine hands free memory back to its host, and touching it again is slow. So
        each timed save comes just after the deletion of as many bytes."""
        for each in (name, f"{name}.authority"):
            shutil.rmtree(self.folder / each, ignore_errors=True)


@dataclass
class Row:
    name: str
    value: float
    unit: str
    beside: str = ""
    target: str = ""
    met: bool | None = None
    seconds: list[float] = field(default_factory=list)  # of each run

    def __str__(self) -> str:
        verdict = {None: "", True: "met", False: "NOT MET"}[self.met]
        target = f"; target {self.target}: {verdict}" if self.met is not None else ""
        return f"{self.name:28}{self.value:10.4g} {self.unit:7}{self.beside}{target}".rstrip()


class Times(defaultdict[str, list[float]]):
    def __init__(self) -> None:
        super().__init__(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """From an idle GPU to an idle GPU."""
        wait_for_gpu()
        start = time.perf_counter()
        yield
        wait_for_gpu()
        self[name].append(time.perf_counter() - start)

    def median(self, name: str) -> float:
        return statistics.median(self[name])

    def row(self, name: str, beside: str = "", target: str = "", met: bool | None = None) -> Row:
        return Row(name, 1000 * self.median(name), "ms", beside, target, met, self[name])


def wait_for_gpu() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


@contextmanager
def profiling(name: str, rows: list[Row]) -> Iterator[None]:
    """Adds a row for each kernel, kind of copy and CUDA call that runs meanwhile, if they take at
    least 5 ms in all. They overlap, so their sum may exceed the time that passes."""
    if not torch.cuda.is_available():
        yield
        return
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        yield
    nanoseconds = defaultdict(list)
    for event in profile.profiler.kineto_results.events():
        nanoseconds[event.name()[:32]].append(event.duration_ns())
    for what, each in sorted(nanoseconds.items(), key=lambda item: -sum(item[1])):
        if sum(each) >= 5e6:
            rows.append(Row(f"{name}-profile", sum(each) / 1e6, "ms", f"{len(each)} of {what}"))


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise RuntimeError(failure)
