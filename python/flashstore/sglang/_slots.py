"""Moving pages between SGLang's KV tensors and the slots of a pool."""

import bisect
import itertools
import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from flashstore import kv
from flashstore._errors import Error, InvalidError

_SLOT_ALIGNMENT = 16
_BAND_BYTES = 64 << 10  # the least that is worth a tag and a copy of its own
_logger = logging.getLogger(__name__)


def paged(tensors: Sequence[torch.Tensor], page_size: int) -> list[torch.Tensor]:
    """Takes tensors whose first axis counts tokens, and returns views whose first axis counts
    pages."""
    whole = [each[: len(each) - len(each) % page_size] for each in tensors]
    return [torch.unflatten(each, 0, (-1, page_size)) for each in whole]


@dataclass(frozen=True)
class Rows:
    """One group of a pool as HiCache sees it: `count` rows, which it hands out in whole pages."""

    tensors: Sequence[tuple[int, torch.Tensor]]  # each with its layer; the first axis counts pages
    page_size: int
    count: int

    def bands(self) -> list[int]:
        """Returns the first layer of each band. Bands double in size."""
        layer_count = 1 + max(layer for layer, _ in self.tensors)
        page_bytes = sum(tensor[0].nbytes for _, tensor in self.tensors)
        size, firsts = math.ceil(_BAND_BYTES * layer_count / page_bytes), [0]
        while (first := 2 * firsts[-1] + size) + size <= layer_count:
            firsts.append(first)
        return firsts

    def group(self) -> kv.Group:
        ordered, firsts = sorted(self.tensors, key=lambda each: each[0]), self.bands()
        whole = kv.Group.of([tensor for _, tensor in ordered], share=self.count // self.page_size)
        fragments = [
            replace(fragment, band=bisect.bisect(firsts, layer) - 1)
            for (layer, _), fragment in zip(ordered, whole.fragments, strict=True)
        ]
        return replace(whole, fragments=fragments)


def _slot_bytes(group: kv.Group) -> int:
    bands = itertools.groupby(group.fragments, lambda fragment: fragment.band)
    sizes = [sum(fragment.bytes for fragment in band) for _, band in bands]
    return sum(size + -size % _SLOT_ALIGNMENT for size in sizes)


class Slots:
    """A pool with a group for each of `rows`. Transfers follow the current stream."""

    def __init__(self, rows: Sequence[Rows], **options: Any) -> None:
        self._page_sizes = [each.page_size for each in rows]
        self._device = rows[0].tensors[0][1].device
        self.groups = [each.group() for each in rows]
        self.bytes = sum(group.share * _slot_bytes(group) for group in self.groups)
        self.pool = kv.Pool(kv.Options(self.groups, self.bytes, **options))
        # Whoever sets this must call check_loads() before anything that was computed leaves.
        self.loads_overlap = False

        self._lock = threading.Lock()
        self._next_version = itertools.count(2)
        self._versions = [
            torch.ones(group.share, dtype=torch.int64, device="cpu") for group in self.groups
        ]
        self._backups: list[tuple[kv.Request, int, set[int]]] = []
        self._loads: list[tuple[kv.Request, int]] = []  # unchecked, each with its group

    def back_up(self, host_rows: torch.Tensor, device_rows: torch.Tensor, group: int = 0) -> None:
        """Starts sealing. The stream's later work waits until the device's rows have been read."""
        self.check_loads()  # or what a bad page left in its rows could get a good tag
        batch = self.to_fill(host_rows, self._pages_of(device_rows, group), group)
        request = self.pool.put(batch, self._stream())
        with self._lock:
            self._backups.append((request, group, set(batch.slots)))
        request.order(self._stream())

    def load(self, host_rows: torch.Tensor, device_rows: torch.Tensor, group: int = 0) -> None:
        """Unless loads overlap, returns once the rows are there and authentic, or raises."""
        batch = self.to_read(host_rows, self._pages_of(device_rows, group), group)
        self._loads.append((self.pool.get(batch, self._stream()), group))
        if not self.loads_overlap:
            self.check_loads()

    def await_band(self, band: int, group: int = 0) -> None:
        """Makes the stream's later work wait until the group's loads have brought this band."""
        for request, loaded in self._loads:
            if loaded == group:
                request.order(self._stream(), band)

    def check_loads(self) -> None:
        """Waits for the loads so far. If one has failed, this raises, now and ever after."""
        for request, _ in self._loads:
            try:
                request.wait()
            except Error as error:
                error.add_note(
                    f"{len(request.failures())} of {len(request.outcomes())} pages did not come "
                    "back from the host pool. SGLang cannot compute them again, so it must not go "
                    "on."
                )
                raise
        self._loads.clear()

    def forget(self, host_rows: torch.Tensor | None = None, group: int = 0) -> None:
        """Makes the contents of these rows, by default all, impossible to read again."""
        with self._lock:
            which = slice(None) if host_rows is None else host_rows // self._page_sizes[group]
            self._versions[group][which] = next(self._next_version)

    def to_fill(
        self, host_rows: torch.Tensor, blocks: torch.Tensor | int = 0, group: int = 0
    ) -> kv.Batch:
        self.forget(host_rows.cpu(), group)
        return self.to_read(host_rows, blocks, group)

    def to_read(
        self, host_rows: torch.Tensor, blocks: torch.Tensor | int = 0, group: int = 0
    ) -> kv.Batch:
        slots = self._pages_of(host_rows, group)
        numbers = slots.tolist()
        self._await_backups(numbers, group)
        with self._lock:
            return kv.Batch.of_slots(numbers, self._versions[group][slots], blocks, groups=group)

    def close(self) -> None:
        self.pool.close()

    def _await_backups(self, slots: list[int], group: int) -> None:
        """Waits for the backups into these slots. The stream waits only until a backup has read its
        rows, which is before its slots are full."""
        with self._lock:
            backups = list(self._backups)
        for backup in backups:
            request, filled_group, filled = backup
            if request.poll() and (filled_group != group or filled.isdisjoint(slots)):
                continue
            try:
                request.wait()
            except Error as error:
                _logger.error("A backup failed, and loading its pages will: %s", error)
            with self._lock:
                self._backups = [each for each in self._backups if each is not backup]

    def _pages_of(self, rows: torch.Tensor, group: int) -> torch.Tensor:
        rows, size = rows.cpu(), self._page_sizes[group]
        pages = rows[::size] // size
        whole = pages[:, None] * size + torch.arange(size, device="cpu")
        if not torch.equal(rows, whole.flatten().to(rows.dtype)):
            raise InvalidError(f"{len(rows)} rows of KV are not whole pages of {size}")
        return pages

    def _stream(self) -> torch.cuda.Stream | None:
        return torch.cuda.current_stream(self._device) if self._device.type == "cuda" else None
