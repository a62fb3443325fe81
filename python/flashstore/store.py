"""A store: sealed objects in some storage, with their keys and root in an authority."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

from flashstore import _convert
from flashstore._convert import Location, choose, optional_text, record, struct
from flashstore._handle import Handle, Owner
from flashstore._library import c
from flashstore._waiting import Progress, Switch, interruptibly
from flashstore.check import CheckResult, Report, check_options
from flashstore.lineage import Lineage
from flashstore.snapshot import Snapshot, SnapshotInfo, listed

Mode = Literal["open_or_create", "existing", "read_only", "create_new"]

_MODES = {
    "open_or_create": c.OPEN_OR_CREATE,
    "existing": c.OPEN_EXISTING,
    "read_only": c.OPEN_READ_ONLY,
    "create_new": c.CREATE_NEW,
}


@dataclass(frozen=True)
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
    authority_is_behind: bool


class Store(Owner):
    """The store at a path or a URL. Any number of threads and processes may use one at once.

    include/flashstore/store.h explains the options. Lineages and snapshots stay usable after the
    store is closed.
    """

    def __init__(
        self,
        location: Location,
        mode: Mode = "open_or_create",
        *,
        authority: Location | None = None,
        known_as: Location | None = None,
        page_bytes: int | None = None,
        gpu_buffer_bytes: int | None = None,
        pinned_buffer_bytes: int | None = None,
        host_buffer_bytes: int | None = None,
        staging_bytes: int | None = None,
        threads: int | None = None,
        require_confidential: bool = False,
    ) -> None:
        super().__init__(Handle("the store", c.close))
        options = struct(
            c.options,
            mode=choose(_MODES, mode, "mode"),
            authority=_convert.location(authority, "authority"),
            known_as=_convert.location(known_as, "known_as"),
            page_bytes=page_bytes,
            gpu_buffer_bytes=gpu_buffer_bytes,
            pinned_buffer_bytes=pinned_buffer_bytes,
            host_buffer_bytes=host_buffer_bytes,
            staging_bytes=staging_bytes,
            threads=threads,
            require_confidential=require_confidential,
        )
        where = _convert.location(location, "location")
        interruptibly(lambda: self._handle.fill(c.open, where, options))
        self.location = os.fsdecode(self._handle.call(c.storage_location))
        found = self._handle.call(c.authority_location)
        self.authority = os.fsdecode(found) if found else None

    def lineage(self, name: str) -> Lineage:
        """Opens a lineage, which need not exist yet: its first save creates it."""
        return Lineage(self._handle, name)

    def snapshot(self, lineage: str, generation: int | None = None) -> Snapshot:
        """Opens a snapshot, by default the lineage's newest, without reading its pages."""
        return Snapshot(self._handle, lineage, generation)

    def snapshots(self, lineage: str | None = None) -> list[SnapshotInfo]:
        """Lists a lineage's snapshots, or the whole store's, by lineage and then generation."""
        return listed(self._handle, c.list, optional_text(lineage, "lineage"))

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
        options = check_options(report, switch)
        interruptibly(lambda: self._handle.call(c.verify, options, result), switch)
        return record(CheckResult, result)


def using(store: Store | Location, mode: Mode) -> AbstractContextManager[Store]:
    """For adapters that take a store or its location. It closes only what it opened."""
    return nullcontext(store) if isinstance(store, Store) else Store(store, mode)
