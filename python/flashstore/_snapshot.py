"""Looking inside a snapshot."""

import itertools
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

from flashstore._convert import generation_number, record, text, unsigned
from flashstore._errors import InvalidError, NotFoundError
from flashstore._handle import Handle, Owner
from flashstore._labels import labels_of
from flashstore._library import c
from flashstore._memory import Buffer, as_memory, writable
from flashstore._waiting import Switch, interruptibly


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo:
    lineage: str
    generation: int
    parent_generation: int
    time_ns: int
    region_count: int
    logical_bytes: int
    added_bytes: int
    rank_count: int
    labels: dict[str, str] = field(hash=False)
    is_pinned: bool


def _info(pointer: Any) -> SnapshotInfo:
    return record(SnapshotInfo, pointer.contents, labels=labels_of(pointer.contents))


class RegionKind(IntEnum):
    HOST = c.REGION_HOST
    GPU = c.REGION_GPU
    STREAMED = c.REGION_STREAMED
    BLOB = c.REGION_BLOB
    CIPHERTEXT = c.REGION_CIPHERTEXT


@dataclass(frozen=True, kw_only=True)
class RegionInfo:
    name: str
    size: int
    kind: RegionKind


def listed(function: Callable[..., None], *arguments: object) -> list[SnapshotInfo]:
    """Calls a function whose last parameter gets a listing."""

    def work() -> list[SnapshotInfo]:
        listing = c_void_p()
        try:
            function(*arguments, listing)
            count = c.listing_count(listing)
            return [_info(c.listing_at(listing, i)) for i in range(count)]
        finally:
            c.listing_close(listing)

    return interruptibly(work)


class Snapshot(Owner):
    """From `Store.snapshot()`. It never changes, and any thread may use it."""

    info: SnapshotInfo

    def __init__(
        self, store: Handle, lineage: str, generation: int | None, rank: int | None
    ) -> None:
        super().__init__(Handle(f"the snapshot of {lineage!r}", c.snapshot_close))
        opening: tuple[object, ...] = (
            c.snapshot_open,
            text(lineage, "lineage"),
            generation_number(generation),
        )
        if rank is not None:
            opening = c.snapshot_open_rank, *opening[1:], unsigned(rank, "rank", 32)
        interruptibly(lambda: self._handle.fill(store.call, *opening))
        self.info = _info(self._handle.call(c.snapshot_describe))

    @cached_property
    def regions(self) -> Mapping[str, RegionInfo]:
        """Its regions and blobs, by name."""
        with self._handle as snapshot:
            found = (c.snapshot_region_at(snapshot, index) for index in itertools.count())
            regions = (
                record(RegionInfo, each.contents) for each in itertools.takewhile(bool, found)
            )
            return {region.name: region for region in regions}

    def read(self, name: str, offset: int = 0, size: int | None = None) -> bytearray:
        """Bytes of a region or blob; by default, all from `offset` on."""
        with self._handle as snapshot:
            region = c.snapshot_region_find(snapshot, text(name, "name"))
            if not region:
                raise NotFoundError(f"{self} has no region or blob named {name!r}")
            whole = region.contents.size
        size = max(whole - unsigned(offset, "offset"), 0) if size is None else size
        if offset + unsigned(size, "size") > whole:
            raise InvalidError(f"{name!r} has {whole} bytes: not {size} from {offset} on")
        data = bytearray(size)
        self.read_into(name, data, offset)
        return data

    def read_into(self, name: str, destination: Buffer, offset: int = 0) -> None:
        """Fills GPU or host memory with the bytes of a region or blob from `offset` on."""
        memory = writable(as_memory(destination, "the destination"), "the destination")
        source = text(name, "name"), unsigned(offset, "offset")
        # Nothing cancels the read, but the switch has an interruption wait for its last write.
        interruptibly(
            lambda: self._handle.call(c.snapshot_read, *source, memory.address, memory.size),
            Switch(),
        )

    def changed_bytes(self, name: str, since: "Snapshot") -> int:
        """How much of a region lies in pages that are not the same in `since`."""
        with since._handle as older, self._handle as newer:
            return int(c.snapshot_changed_bytes(older, newer, text(name, "name")))

    def __str__(self) -> str:
        return f"{self.info.lineage}@{self.info.generation}"
