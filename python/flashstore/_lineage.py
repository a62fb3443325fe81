"""A named series of snapshots, and the memory that they are saved from and restored to."""

import ctypes
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from flashstore._checkpoint import Checkpoint, take_part
from flashstore._convert import choose, from_text, generation_number, record, struct, text, unsigned
from flashstore._encoding import element_of
from flashstore._errors import InvalidError, NotFoundError
from flashstore._handle import Handle, Owner
from flashstore._labels import Labels, labels_in_c
from flashstore._library import c
from flashstore._memory import Buffer, Memory, MovableRegions, as_memory, writable
from flashstore._upkeep import retention
from flashstore._waiting import Progress, Switch, interruptibly

Tracking = Literal["scan", "marks", "bitmap", "userfaultfd"]

Audit = Callable[[str, int, int], object]
"""Told the region, offset and size of each page that changed though its tracking did not say so."""

_TRACKING = {
    "scan": c.TRACK_SCAN,
    "marks": c.TRACK_MARKS,
    "bitmap": c.TRACK_BITMAP,
    "userfaultfd": c.TRACK_USERFAULTFD,
}


@dataclass(frozen=True, kw_only=True)
class Stats:
    """Of a save, checkpoint or restore. include/flashstore/lineage.h explains each."""

    generation: int
    logical_bytes: int
    scanned_bytes: int
    changed_bytes: int
    moved_bytes: int
    storage_bytes: int
    seconds: float
    skipped_bytes: int
    missed_bytes: int
    static_bytes: int
    rounds: int
    precopy_bytes: int
    staged_bytes: int
    spilled_bytes: int
    pause_seconds: float


@dataclass(frozen=True, kw_only=True)
class RegionStats:
    snapshots: int
    changed_bytes: int
    is_static: bool
    fell_back: bool


def _audit_function(audit: Audit | None, switch: Switch) -> Any:
    if audit is None:
        return None
    return c.audit_fn(switch.guard(lambda name, *place: audit(from_text(name), *place)))


def _save_options(audit: Audit | None, switch: Switch) -> Any:
    return struct(c.save_options, audit=_audit_function(audit, switch), **switch.fields)


def _bitmap(name: str, region: Memory, bitmap: Buffer, granularity: int) -> Memory:
    what = f"the bitmap of region {name!r}"
    memory = writable(as_memory(bitmap, what), what)
    if memory.size * 8 * granularity < region.size:
        raise InvalidError(
            f"{what} has too few bits: {memory.size * 8}, each for {granularity} of "
            f"{region.size} bytes"
        )
    return memory


class Lineage(Owner):
    """From `Store.lineage()`. For one thread at a time; different lineages may be used at once."""

    name: str
    rank: int

    def __init__(self, store: Handle, name: str, rank: int, rank_count: int) -> None:
        super().__init__(Handle(f"lineage {name!r}", c.lineage_close, exclusive=True))
        place = unsigned(rank, "rank", 32), unsigned(rank_count, "rank_count", 32)
        self._handle.fill(store.call, c.lineage_open_rank, text(name, "lineage"), *place)
        self.name, self.rank = name, rank
        self._readonly: dict[str, Memory] = {}
        self._movable = MovableRegions()

    def add(
        self,
        name: str,
        memory: Buffer,
        *,
        tracking: Tracking = "scan",
        bitmap: Buffer = None,
        bitmap_granularity: int = 0,
        written_in_steps: bool = False,
        dtype: object = None,
    ) -> None:
        """Adds a region to the next snapshots. It is not copied, but kept alive until removed.
        `dtype`, by default the array's own, only guides encode()."""
        region = as_memory(memory, f"region {name!r}")
        bits = None if bitmap is None else _bitmap(name, region, bitmap, bitmap_granularity)
        described = struct(
            c.region,
            name=text(name, "a region's name"),
            base=region.address,
            size=region.size,
            tracking=choose(_TRACKING, tracking, "tracking"),
            bitmap=bits.address if bits else None,
            bitmap_granularity=bitmap_granularity,
            written_in_steps=written_in_steps,
            element=element_of(getattr(memory, "dtype", None) if dtype is None else dtype),
        )
        with self._handle as lineage:
            c.region_add(lineage, described)
            self._handle.kept[name] = region, bits
        self._movable.add(name, memory)
        if region.readonly:
            self._readonly[name] = Memory(region.address, region.size, readonly=True)

    def remove(self, name: str) -> None:
        """Leaves a region or blob out of the next snapshots."""
        with self._handle as lineage:
            c.region_remove(lineage, text(name, "name"))
            self._handle.kept.pop(name, None)
        self._readonly.pop(name, None)
        self._movable.remove(name)

    def set_blob(self, name: str, data: bytes | bytearray | memoryview) -> None:
        """Adds or replaces host bytes, copied now, whose size a restore need not know ahead."""
        memory = as_memory(memoryview(data), f"blob {name!r}")
        self._handle.call(c.blob_set, text(name, "a blob's name"), memory.address, memory.size)

    def get_blob(self, name: str) -> bytes:
        """A blob that was set or restored."""
        data, size = ctypes.c_void_p(), ctypes.c_size_t()
        with self._handle as lineage:
            c.blob_get(lineage, text(name, "name"), data, size)
            return (ctypes.c_char * size.value).from_address(data.value or 0).raw

    def retain(self, *, keep_last: int | None = None, keep_seconds: float | None = None) -> None:
        """Makes each later commit forget the snapshots that neither rule keeps, and free their
        space."""
        self._handle.call(c.lineage_retain, retention(keep_last, keep_seconds))

    def label(self, labels: Labels | None = None, *, pinned: bool = False) -> None:
        """Gives the next snapshot or part these labels, and maybe a pin. It replaces an earlier
        call, and may come during a checkpoint."""
        self._handle.call(c.lineage_label, *labels_in_c(labels), pinned)

    def encode(
        self,
        *,
        compress: bool = False,
        deltas: bool = False,
        bases_from_store: bool = False,
        bases_on_gpu: bool = False,
    ) -> None:
        """Makes later snapshots `compress` their floats, or store only the changed elements of a
        page as `deltas`. For those the lineage keeps a copy of its regions in host memory, as
        ciphertext, unless it is to read the `bases_from_store` or keep the `bases_on_gpu`."""
        chosen = struct(
            c.encoding,
            compress=compress,
            deltas=deltas,
            bases_from_store=bases_from_store,
            bases_on_gpu=bases_on_gpu,
        )
        self._handle.call(c.lineage_encode, chosen)

    def prepare(self) -> None:
        """Optional: makes the buffers now, so that the first save or restore runs at full speed."""
        interruptibly(lambda: self._handle.call(c.lineage_prepare), Switch())

    def save(self, *, progress: Progress | None = None, audit: Audit | None = None) -> int:
        """Saves all regions and blobs, and returns their generation once it is durable. It first
        waits for the work queued on the regions' GPUs. Nothing may write to them meanwhile."""
        self._movable.require_in_place()
        switch, generation = Switch(progress), ctypes.c_uint64()
        options = _save_options(audit, switch)
        interruptibly(lambda: self._handle.call(c.save, options, generation), switch)
        return generation.value

    def save_part(self, *, progress: Progress | None = None, audit: Audit | None = None) -> bytes:
        """A save up to its commit. Returns this rank's receipt, for `Store.commit_group()`."""
        self._movable.require_in_place()
        switch = Switch(progress)
        options = _save_options(audit, switch)

        def work() -> bytes:
            with self._handle as lineage:
                return take_part(c.save_part, lineage, options)

        return interruptibly(work, switch)

    def restore(
        self,
        generation: int | None = None,
        *,
        names: Iterable[str] | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
        pause: AbstractContextManager[object] | None = None,
    ) -> int:
        """Fills the regions and blobs, or those named, from a generation, by default the newest,
        and returns its number. It fetches only pages that differ, unless told to `overwrite`.

        With `pause`, such as a lock, it first fetches and authenticates all that it needs, and then
        writes within that context, maybe on another thread. Until then the regions may be read."""
        self._movable.require_in_place()
        switch = Switch(progress)
        options = struct(c.restore_options, overwrite=overwrite, **switch.fields)
        if names is not None:
            names = [names] if isinstance(names, str) else list(names)
            encoded = [text(name, "name") for name in names]
            options.names = (ctypes.c_char_p * (len(encoded) + 1))(*encoded)
            options.name_count = len(encoded)
        for name in self._readonly.keys() if names is None else self._readonly.keys() & names:
            writable(self._readonly[name], f"region {name!r}")
        number = generation_number(generation)

        def work() -> None:
            with ExitStack() as stack:
                if pause is not None:
                    enter_once = cache(lambda: stack.enter_context(pause))
                    options.before_writing = c.before_writing_fn(switch.guard(enter_once))
                self._handle.call(c.restore, number, options)

        interruptibly(work, switch)
        return self.stats.generation

    def checkpoint(
        self,
        *,
        progress: Progress | None = None,
        audit: Audit | None = None,
        background_bytes_per_second: int | None = None,
        background_multiprocessors: int | None = None,
        max_rounds: int | None = None,
        seal_in_place: bool = False,
    ) -> Checkpoint:
        """Begins a checkpoint: changed pages are stored in the background while writes go on."""
        self._movable.require_in_place()
        switch = Switch(progress)
        options = struct(
            c.checkpoint_options,
            audit=_audit_function(audit, switch),
            background_bytes_per_second=background_bytes_per_second,
            background_multiprocessors=background_multiprocessors,
            max_rounds=max_rounds,
            seal_in_place=seal_in_place,
            **switch.fields,
        )
        return Checkpoint(self, self._handle, self._movable, options, switch)

    @property
    def stats(self) -> Stats:
        """Of the last save, checkpoint or restore that succeeded."""
        with self._handle as lineage:
            return record(Stats, c.lineage_stats(lineage).contents)

    def region_stats(self, name: str) -> RegionStats:
        with self._handle as lineage:
            stats = c.lineage_region_stats(lineage, text(name, "name"))
            if not stats:
                raise NotFoundError(f"lineage {self.name!r} has no region named {name!r}")
            return record(RegionStats, stats.contents)
