"""A store: sealed objects in some storage, with their keys and root in an authority."""

import ctypes
import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Unpack

from flashstore import _convert
from flashstore._check import CheckResult, Report, check_options
from flashstore._convert import (
    Location,
    generation_number,
    optional_text,
    record,
    struct,
    text,
    unsigned,
)
from flashstore._encoding import EncodedUsage
from flashstore._handle import Handle, Owner
from flashstore._labels import Labels, labels_in_c
from flashstore._library import c
from flashstore._lineage import Lineage
from flashstore._memory import as_memory
from flashstore._options import Mode, StoreOptions, options_in_c
from flashstore._snapshot import Snapshot, SnapshotInfo, listed
from flashstore._upkeep import GcResult, RepairResult, Usage, retention
from flashstore._waiting import Progress, Switch, interruptibly

_EVERY_GENERATION = (1 << 64) - 1


@dataclass(frozen=True, kw_only=True)
class StoreInfo:
    id: str
    storage: str
    format_version: int
    page_bytes: int
    sequence: int
    lineages: int
    snapshots: int
    packs: int
    pages: int
    logical_bytes: int
    stored_bytes: int
    key_number: int
    key_is_imported: bool
    authority_is_behind: bool


class Store(Owner):
    """The store at a path or a URL. Any number of threads and processes may use one at once.

    Lineages and snapshots stay usable after the store is closed.
    """

    location: str
    authority: str | None

    def __init__(
        self,
        location: Location,
        mode: Mode = "open_or_create",
        *,
        replica_of: "Store | None" = None,
        **options: Unpack[StoreOptions],
    ) -> None:
        """If this creates the store, copies between it and `replica_of` need not open pages."""
        super().__init__(Handle("the store", c.close))
        arguments = _convert.location(location, "location"), options_in_c(options, mode)
        opener = partial(replica_of._handle.call, c.open_replica) if replica_of else c.open
        interruptibly(lambda: self._handle.fill(opener, *arguments))
        self.location = os.fsdecode(self._handle.call(c.storage_location))
        found = self._handle.call(c.authority_location)
        self.authority = os.fsdecode(found) if found else None

    def lineage(self, name: str, *, rank: int = 0, rank_count: int = 1) -> Lineage:
        """Opens a lineage, which need not exist yet: its first save creates it. One of several
        ranks saves only parts, and restores only a generation that is named."""
        return Lineage(self._handle, name, rank, rank_count)

    def commit_group(
        self,
        lineage: str,
        parts: Sequence[bytes],
        *,
        keep_last: int | None = None,
        keep_seconds: float | None = None,
    ) -> int:
        """Makes one part of each rank the lineage's next generation, and returns its number."""
        name, rules = text(lineage, "lineage"), retention(keep_last, keep_seconds)
        held = [as_memory(memoryview(part), "a part") for part in parts]

        def work() -> int:
            given = (c.part * len(held))(*(c.part(each.address, each.size) for each in held))
            generation = ctypes.c_uint64()
            self._handle.call(c.group_commit, name, given, len(given), rules, generation)
            return generation.value

        return interruptibly(work)

    def latest_generation(self, lineage: str) -> int:
        name, generation = text(lineage, "lineage"), ctypes.c_uint64()
        interruptibly(lambda: self._handle.call(c.latest_generation, name, generation))
        return generation.value

    def snapshot(
        self, lineage: str, generation: int | None = None, *, rank: int | None = None
    ) -> Snapshot:
        """Opens a snapshot, by default the newest, without reading its pages. A group's is opened
        one rank at a time."""
        return Snapshot(self._handle, lineage, generation, rank)

    def snapshots(self, lineage: str | None = None) -> list[SnapshotInfo]:
        """Lists a lineage's snapshots, or the whole store's, by lineage and then generation."""
        return listed(self._handle.call, c.list, optional_text(lineage, "lineage"))

    def stat(self) -> StoreInfo:
        info = struct(c.store_info)
        interruptibly(lambda: self._handle.call(c.stat, info))
        return record(StoreInfo, info)

    def verify(
        self, *, report: Report | None = None, progress: Progress | None = None
    ) -> CheckResult:
        """Authenticates every byte in use. It tells `report` of each problem, and raises
        DamagedError at the end if there was one."""
        switch, result = Switch(progress), struct(c.check_result)
        options = check_options(c.check_options, report, switch)
        interruptibly(lambda: self._handle.call(c.verify, options, result), switch)
        return record(CheckResult, result)

    def repair(
        self, *, force: bool = False, report: Report | None = None, progress: Progress | None = None
    ) -> RepairResult:
        """Verifies the store and drops damaged packs, so that later saves store their pages again.
        With `force`, what cannot be read counts as lost."""
        switch, result = Switch(progress), struct(c.repair_result)
        options = check_options(c.repair_options, report, switch)
        options.force = force
        interruptibly(lambda: self._handle.call(c.repair, options, result), switch)
        return record(RepairResult, result)

    def usage(self) -> Usage:
        """Lists the storage, and adds up the store's objects."""
        objects, size = ctypes.c_uint64(), ctypes.c_uint64()
        interruptibly(lambda: self._handle.call(c.usage, objects, size))
        return Usage(objects=objects.value, bytes=size.value)

    def encoded_usage(self) -> EncodedUsage:
        """Adds up the pages that are compressed or deltas, and what they would take if plain."""
        usage = struct(c.encoded_usage)
        interruptibly(lambda: self._handle.call(c.usage_encoded, usage))
        return record(EncodedUsage, usage)

    def label(self, lineage: str, generation: int | None, labels: Labels) -> None:
        """Adds or replaces labels of a snapshot, and removes those that are given as None."""
        given = text(lineage, "lineage"), generation_number(generation), *labels_in_c(labels)
        interruptibly(lambda: self._handle.call(c.relabel, *given))

    def _pin(self, lineage: str, generation: int | None, is_pinned: bool) -> None:
        given = text(lineage, "lineage"), generation_number(generation), is_pinned
        interruptibly(lambda: self._handle.call(c.pin, *given))

    def pin(self, lineage: str, generation: int | None = None) -> None:
        """Keeps a snapshot, by default the newest, from being forgotten until it is unpinned."""
        self._pin(lineage, generation, True)

    def unpin(self, lineage: str, generation: int | None = None) -> None:
        self._pin(lineage, generation, False)

    def _forget(self, lineage: str, generation: int) -> list[SnapshotInfo]:
        return listed(self._handle.call, c.forget, text(lineage, "lineage"), generation)

    def forget(self, lineage: str, generation: int) -> list[SnapshotInfo]:
        """Unlists a snapshot, and returns what went. Its space comes back with gc()."""
        return self._forget(lineage, generation_number(unsigned(generation, "generation")))

    def forget_lineage(self, lineage: str) -> list[SnapshotInfo]:
        return self._forget(lineage, _EVERY_GENERATION)

    def retain(
        self, lineage: str, *, keep_last: int | None = None, keep_seconds: float | None = None
    ) -> list[SnapshotInfo]:
        """Forgets the snapshots that neither rule keeps, never the newest or a pinned one, frees
        their space, and returns them."""
        rules = retention(keep_last, keep_seconds)
        return listed(self._handle.call, c.retain, text(lineage, "lineage"), rules)

    def gc(
        self, *, grace_seconds: float | None = None, progress: Progress | None = None
    ) -> GcResult:
        """Deletes what no snapshot needs. Objects of saves that have not committed are left alone
        for the grace period, by default a day."""
        switch, result = Switch(progress), struct(c.gc_result)
        seconds = None if grace_seconds is None else math.ceil(grace_seconds)
        options = struct(c.gc_options, grace_seconds=seconds, now=seconds == 0, **switch.fields)
        interruptibly(lambda: self._handle.call(c.gc, options, result), switch)
        return record(GcResult, result)

    def export_key(self) -> str:
        """Whoever has this can read the store, and take it over. Python cannot wipe a string."""
        key = ctypes.c_void_p()
        interruptibly(lambda: self._handle.call(c.key_export, key))
        try:
            return ctypes.string_at(key).decode()
        finally:
            c.key_free(key)

    def rotate_key(self) -> None:
        """Draws a new key for all that is written from now on. Export it again afterwards."""
        interruptibly(lambda: self._handle.call(c.key_rotate))


def using(
    store: Store | Location, mode: Mode, **options: Unpack[StoreOptions]
) -> AbstractContextManager[Store]:
    """For adapters that take a store or its location. It closes only what it opened."""
    return nullcontext(store) if isinstance(store, Store) else Store(store, mode, **options)
