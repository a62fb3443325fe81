"""Copying snapshots to another store. include/flashstore/copy.h states the contracts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flashstore._convert import (
    from_text,
    generation_number,
    milliseconds,
    optional_text,
    record,
    struct,
    text,
)
from flashstore._errors import Error
from flashstore._handle import Handle, Owner
from flashstore._library import c, failure
from flashstore._store import Store
from flashstore._upkeep import retention
from flashstore._waiting import Progress, Switch, interruptibly


@dataclass(frozen=True, kw_only=True)
class CopyResult:
    source_generation: int
    generation: int
    sent_bytes: int
    was_there: bool
    was_resealed: bool


Report = Callable[[str | None, CopyResult | Error], object]
"""Told of each copy by its lineage, or with None that the follower cannot look for snapshots."""


def copy(
    source: Store,
    target: Store,
    lineage: str,
    generation: int | None = None,
    *,
    keep_last: int | None = None,
    keep_seconds: float | None = None,
    progress: Progress | None = None,
) -> CopyResult:
    """Copies a snapshot, by default the newest, sending only the pages that `target` lacks."""
    switch, result = Switch(progress), struct(c.copy_result)
    rules = retention(keep_last, keep_seconds)
    options = struct(c.copy_options, retention=rules, **switch.fields)
    which = text(lineage, "lineage"), generation_number(generation)

    def work() -> None:
        with target._handle as to:
            source._handle.call(c.copy, to, *which, options, result)

    interruptibly(work, switch)
    return record(CopyResult, result)


def _reporter(report: Report) -> Callable[..., None]:
    def tell(_context: int, lineage: bytes | None, status: int, result: Any) -> None:
        outcome = record(CopyResult, result.contents) if status == c.OK else failure(status)
        report(from_text(lineage) if lineage else None, outcome)

    return tell


class Follower(Owner):
    """Copies the snapshots of a lineage, or of all, in the background until it is closed. `report`
    is called on its thread, and must not use the follower."""

    def __init__(
        self,
        source: Store,
        target: Store,
        lineage: str | None = None,
        *,
        keep_last: int | None = None,
        keep_seconds: float | None = None,
        latest_only: bool = False,
        poll_ms: int | None = None,
        report: Report | None = None,
    ) -> None:
        super().__init__(Handle("the follower", c.follower_close))
        options = self._handle.kept[Follower] = struct(
            c.follow_options,
            lineage=optional_text(lineage, "lineage"),
            retention=retention(keep_last, keep_seconds),
            poll_ms=poll_ms,
            latest_only=latest_only,
        )
        if report:
            options.report = type(options.report)(_reporter(report))
        with target._handle as to:
            self._handle.fill(source._handle.call, c.follow, to, options)

    def wait(
        self,
        lineage: str | None = None,
        generation: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Waits until that snapshot, by default the newest of every lineage, is in the target."""
        which = optional_text(lineage, "lineage"), generation_number(generation)
        interruptibly(lambda: self._handle.call(c.follower_wait, *which, milliseconds(timeout)))
