"""Finding damage before a restore does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flashstore import _convert
from flashstore._convert import Location, record, struct
from flashstore._library import c
from flashstore._waiting import Progress, Switch, interruptibly


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Either a damaged object, or a snapshot that can no longer be restored whole."""

    message: str
    object: str | None
    lineage: str | None
    generation: int


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    objects: int
    bytes: int
    pages: int
    snapshots: int


Report = Callable[[Problem], object]


def check_options(kind: Any, report: Report | None, switch: Switch) -> Any:
    options = struct(kind, **switch.fields)
    if report:
        tell = switch.guard(lambda problem: report(record(Problem, problem.contents)))
        options.report = type(options.report)(tell)
    return options


def scrub(
    location: Location, *, report: Report | None = None, progress: Progress | None = None
) -> CheckResult:
    """Compares every object with its checksum, with no key. It tells `report` of each problem, and
    raises DamagedError at the end if there was one."""
    switch, result = Switch(progress), struct(c.check_result)
    where = _convert.location(location, "location")
    options = check_options(c.check_options, report, switch)
    interruptibly(lambda: c.scrub(where, None, options, result), switch)
    return record(CheckResult, result)
