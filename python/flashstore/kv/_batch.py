"""Batches of pages. They are kept in C's layout, so that a call does no Python work per page."""

import array
import ctypes
import itertools
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal

from flashstore import _convert
from flashstore._errors import InvalidError
from flashstore._library import c
from flashstore._memory import Stream, stream_handle

HASH_BYTES: int = c.KV_HASH_BYTES
_PAGE_BYTES = ctypes.sizeof(c.kv_page)
_HASHES = struct.Struct(f"{HASH_BYTES}s{HASH_BYTES}s{_PAGE_BYTES - 2 * HASH_BYTES}x")
_NAME = struct.Struct(f"{HASH_BYTES}s{HASH_BYTES}xI{_PAGE_BYTES - 2 * HASH_BYTES - 4}x")

Numbers = int | Iterable[int]
"""A number for each page, or one number for all pages."""


class Place(IntEnum):
    NOWHERE = c.KV_NOWHERE
    IN_POOL = c.KV_IN_POOL
    IN_TIER = c.KV_IN_TIER
    RESERVED = c.KV_RESERVED


_RUNS = {place: re.compile(b"%c+" % place) for place in Place}


@dataclass(frozen=True)
class Namespace:
    """All that decides a block's bytes, besides its hash."""

    model: str
    _: KW_ONLY
    weights: str = ""  # their version
    dtype: str = ""
    layout: str = ""
    shard: str = ""
    tenant: str = ""

    def _strings(self) -> dict[str, str]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _in_c(self) -> Any:
        encoded = {name: _convert.text(value, name) for name, value in self._strings().items()}
        return ctypes.pointer(_convert.struct(c.kv_namespace, **encoded))

    @cached_property
    def id(self) -> int:
        """The id that the events of this namespace's pages carry."""
        number = ctypes.c_uint64()
        c.kv_namespace_id(self._in_c, number)
        return number.value

    def __getstate__(self) -> dict[str, str]:
        return self._strings()


class _Column:
    """A field of every page. Reading gives a list."""

    def __init__(self, field: str, code: Literal["I", "Q"]) -> None:
        self._field, self._code = field, code
        size = struct.calcsize(code)
        self._items = slice(getattr(c.kv_page, field).offset // size, None, _PAGE_BYTES // size)

    def __get__(self, batch: "Batch", _: type) -> list[int]:
        return memoryview(batch._pages).cast(self._code)[self._items].tolist()

    def __set__(self, batch: "Batch", values: Numbers) -> None:
        given: Any = values.tolist() if hasattr(values, "tolist") else values
        try:
            if isinstance(given, int):
                numbers = array.array(self._code, [given]) * len(batch)
            else:
                numbers = array.array(self._code, given)
        except OverflowError:
            raise InvalidError(f"a page's {self._field} is negative or too large") from None
        if len(numbers) != len(batch):
            raise InvalidError(f"{len(batch)} pages cannot take {len(numbers)} {self._field}s")
        memoryview(batch._pages).cast(self._code)[self._items] = memoryview(numbers)


def _pack(hashes: Sequence[bytes], parents: Sequence[bytes] | None) -> bytearray:
    if parents is not None and len(parents) != len(hashes):
        raise InvalidError(f"{len(hashes)} pages cannot take {len(parents)} parents")
    try:
        pages = bytearray().join(map(_HASHES.pack, hashes, parents or itertools.repeat(b"")))
    except struct.error:
        raise TypeError("the hashes of pages and of their parents must be bytes") from None
    longest = max(map(len, itertools.chain(hashes, parents or ())), default=0)
    if longest > HASH_BYTES:
        raise InvalidError(f"a page's hash has at most {HASH_BYTES} bytes, not {longest}")
    return pages


class Batch:
    """Pages, prefixes before their tails. It can be sliced, pickled and used for several calls."""

    namespace: Namespace | None
    groups = _Column("group", "I")
    blocks = _Column("block", "I")
    places = _Column("place", "I")
    slots = _Column("slot", "I")
    versions = _Column("version", "Q")

    def __init__(
        self,
        namespace: Namespace | None,
        hashes: Sequence[bytes],
        blocks: Numbers | None = None,
        *,
        parents: Sequence[bytes] | None = None,
        groups: Numbers | None = None,
    ) -> None:
        self.namespace = namespace
        self._pages = _pack(hashes, parents)
        if blocks is not None:
            self.blocks = blocks
        if groups is not None:
            self.groups = groups

    @staticmethod
    def chain(
        namespace: Namespace,
        hashes: Sequence[bytes],
        blocks: Numbers | None = None,
        *,
        parent: bytes = b"",
        groups: Numbers | None = None,
    ) -> "Batch":
        """Consecutive blocks of a sequence, which follow `parent` if they are not its first."""
        parents = [parent, *hashes][:-1]
        return Batch(namespace, hashes, blocks, parents=parents, groups=groups)

    @staticmethod
    def of_slots(
        slots: Sequence[int], versions: Numbers, blocks: Numbers, *, groups: Numbers = 0
    ) -> "Batch":
        """Makes a batch for a pool whose slots the engine numbers by itself."""
        batch = Batch._of(None, bytearray(len(slots) * _PAGE_BYTES))
        batch.slots, batch.versions, batch.blocks, batch.groups = slots, versions, blocks, groups
        return batch

    @staticmethod
    def _of(namespace: Namespace | None, pages: bytearray) -> "Batch":
        batch = Batch.__new__(Batch)
        batch.namespace, batch._pages = namespace, pages
        return batch

    @staticmethod
    def _of_one(namespace: Namespace, group: int, name: bytes) -> "Batch":
        return Batch._of(namespace, bytearray(_NAME.pack(name, group)))

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        """Concatenates batches. If their namespaces differ, the result has none, and only a pool
        accepts it."""
        namespaces = {batch.namespace for batch in batches}
        pages = bytearray().join(batch._pages for batch in batches)
        return Batch._of(namespaces.pop() if len(namespaces) == 1 else None, pages)

    @property
    def hashes(self) -> list[bytes]:
        """The pages' hashes, padded with zeros."""
        return [own for own, _ in _HASHES.iter_unpack(self._pages)]

    def runs(self, place: Place) -> list[range]:
        """The indices of the pages that have this place, as runs of neighbours."""
        places = self._pages[c.kv_page.place.offset :: _PAGE_BYTES]  # their low bytes
        return [range(*run.span()) for run in _RUNS[place].finditer(places)]

    def at(self, place: Place) -> "Batch":
        """A copy of the pages that have this place."""
        runs = [self._pages[self._bytes_of(run)] for run in self.runs(place)]
        return Batch._of(self.namespace, bytearray().join(runs))

    def _bytes_of(self, run: range) -> slice:
        if run.step != 1 or not 0 <= run.start <= run.stop <= len(self):
            raise IndexError(f"{run} is no run within {len(self)} pages")
        return slice(run.start * _PAGE_BYTES, run.stop * _PAGE_BYTES)

    def __len__(self) -> int:
        return len(self._pages) // _PAGE_BYTES

    def __getitem__(self, which: slice | Iterable[int]) -> "Batch":
        """A copy of the pages of a slice, or of those with these indices."""
        starts = range(0, len(self._pages), _PAGE_BYTES)
        if isinstance(which, slice) and which.step in (None, 1):
            return Batch._of(self.namespace, self._pages[starts[which].start : starts[which].stop])
        chosen = starts[which] if isinstance(which, slice) else (starts[i] for i in which)
        pages = bytearray().join(self._pages[start : start + _PAGE_BYTES] for start in chosen)
        return Batch._of(self.namespace, pages)

    def __setitem__(self, run: range, pages: "Batch") -> None:
        """Replaces a run of pages with as many others."""
        if len(pages) != len(run):
            raise InvalidError(f"{len(pages)} pages cannot replace {len(run)}")
        self._pages[self._bytes_of(run)] = pages._pages

    def _in_c(self, stream: Stream = None, unordered: bool = False) -> Any:
        return c.kv_batch(
            struct_size=ctypes.sizeof(c.kv_batch),
            space=self.namespace._in_c if self.namespace else None,
            pages=ctypes.pointer(c.kv_page.from_buffer(self._pages)) if self._pages else None,
            page_count=len(self),
            stream=stream_handle(stream),
            unordered=unordered,
        )
