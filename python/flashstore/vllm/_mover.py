"""One rank's half of the connector: moves pages between its blocks, its pool and the tier.

Transfers start and end between the model's steps, never within one, so CUDA graphs may be whole.
"""

import contextlib
import logging
import math
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from flashstore._errors import Error
from flashstore._memory import Stream
from flashstore.kv import Batch, Namespace, Outcome, Place, Pool, Request, Tier
from flashstore.kv._tier_opener import Deadline
from flashstore.vllm._jobs import Job, Progress, Rank, indices_at, with_variant
from flashstore.vllm._layout import Layout
from flashstore.vllm._settings import Settings
from flashstore.vllm._versions import Adapter

logger = logging.getLogger("vllm.flashstore")


class Wait(NamedTuple):
    """A job waits until the request has ended, or the monotonic clock has passed `due`."""

    request: Request
    due: float = math.inf
    is_write: bool = False


Steps = Iterator[Wait]
"""A job's code. It yields whenever it has to wait for a later step."""


@dataclass
class Loads:
    """The ids of the requests whose loads have ended. A request that is `incomplete` is either in
    `failed` too, or has blocks in `bad_blocks`."""

    complete: set[str] = field(default_factory=set)
    incomplete: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    bad_blocks: set[int] = field(default_factory=set)


def _until_done(request: Request) -> Steps:
    if request.poll():
        yield Wait(request)


def _failures(request: Request, consequence: str) -> list[int]:
    """Logs and returns the indices of the pages that failed or are still pending."""
    try:
        request.wait(0)
        return []
    except Error as error:
        fine = (Outcome.DONE, Outcome.PRESENT)
        failures = [index for index, how in enumerate(request.outcomes()) if how not in fine]
        logger.warning("flashstore: %d KV blocks %s: %s", len(failures), consequence, str(error))
        return failures


def _damaged(request: Request, indices: Sequence[int]) -> set[int]:
    return {indices[i] for i, how in enumerate(request.outcomes()) if how is Outcome.DAMAGED}


def _without(pages: Batch, indices: set[int]) -> Batch:
    return pages[(i for i in range(len(pages)) if i not in indices)] if indices else pages


class Mover:
    def __init__(
        self, settings: Settings, layout: Layout, namespace: Namespace, is_replica: bool = False
    ) -> None:
        """A replica holds the same bytes as another rank, which writes them to the tier."""
        groups = tuple(group.without_memory() for group in layout.groups)
        self._device, self._writes_tier = layout.device, settings.writes_tier and not is_replica
        self._timeout = settings.tier_timeout
        self._write_timeout = (settings.tier_delay_ms or 1000) / 1000 + 2 * self._timeout
        self._pool = Pool(settings.options(layout.groups))
        self._opener = settings.opener(groups, is_replica) if settings.store else None
        if self._opener:
            self._opener.wait_until_open()
        self.rank = Rank(namespace, groups, has_tier=bool(self._tier))
        self._waiting: dict[int, tuple[Wait, Steps]] = {}
        self._puts: dict[int, Request] = {}
        self._written_at, self._stalled_writes = 0.0, 0
        self._progress, self._loads = Progress(), Loads()

    @property
    def _tier(self) -> Tier | None:
        return self._opener.tier if self._opener else None

    def _stream(self) -> Stream:
        return torch.cuda.current_stream(self._device) if self._device.type == "cuda" else None

    def _named(self, job: Job, pages: Batch) -> Batch:
        pages.namespace = with_variant(self.rank.namespace, job.variant)
        return pages

    def _read(self, tier: Tier, pages: Batch) -> Generator[Wait, None, Request]:
        """Reads pages from the tier. Returns once the read has ended or is late."""
        read = tier.read(self._pool, pages)
        deadline = Deadline(len(pages), self._timeout, time.monotonic())
        while (pending := read.poll()) and not deadline.has_passed(pending, time.monotonic()):
            yield Wait(read, due=0)  # each step counts the pages that have come
        return read

    def _load(self, job: Job) -> Steps:
        from_tier = indices_at(job.pages, Place.RESERVED)
        read, failures, damaged = None, set(from_tier), set[int]()
        if self._tier and from_tier:
            read = yield from self._read(self._tier, self._named(job, job.pages.at(Place.RESERVED)))
            failures = {from_tier[i] for i in _failures(read, "could not be read from the tier")}
            damaged = _damaged(read, from_tier) if failures else damaged
        get = self._pool.get(_without(job.pages, failures), self._stream())
        yield from _until_done(get)
        if unopened := _failures(get, "could not be loaded"):
            held = [index for index in range(len(job.pages)) if index not in failures]
            failures.update(held[i] for i in unopened)
            damaged |= _damaged(get, held).intersection(from_tier)
        # A page that merely could not be read stays in the tier, since a later read or another
        # server may get it.
        if self._tier and damaged:
            self._tier.remove(bad := self._named(job, job.pages[sorted(damaged)]))
            self._progress.damaged.append(bad)
        self._end_load(job, sorted(failures))
        if read and read.poll():
            # The request goes on, but the storage may still write to the slots.
            self._progress.stalled.append(job.number)
            yield from _until_done(read)

    def _end_load(self, job: Job, failures: list[int]) -> None:
        self._progress.moved.append((job.number, failures))
        if job.pages and not failures:
            self._loads.complete.add(job.request_id)
            return
        self._loads.incomplete.add(job.request_id)
        if job.can_end_early:
            self._loads.bad_blocks.update(job.pages[failures].blocks)
        else:
            self._loads.failed.add(job.request_id)

    def _store_pages(self, job: Job) -> Steps:
        if job.adapter and Adapter.of(job.adapter.folder) != job.adapter:
            # This rank may have read the new files for this very step.
            self._progress.moved.append((job.number, indices_at(job.pages, Place.RESERVED)))
            return
        failures: list[int] = []
        if fresh := job.pages.at(Place.RESERVED):
            put = self._puts[job.number] = self._pool.put(fresh, self._stream())
            yield from _until_done(put)
            del self._puts[job.number]
            if unsealed := _failures(put, "could not be offloaded"):
                indices = indices_at(job.pages, Place.RESERVED)
                failures = [indices[i] for i in unsealed]
        self._progress.moved.append((job.number, failures))
        # Writes to a tier that has stalled would pin one slot after another.
        if self._tier and self._writes_tier and not self._stalled_writes:
            # The lookup also counts the pages that the tier has as used. It gets a copy, since the
            # scheduler may be in this process and still needs the places.
            pages = self._named(job, _without(job.pages[:], set(failures)))
            if self._tier.lookup(pages, "each") < len(pages):
                yield from self._write(job, self._tier.write(self._pool, pages.at(Place.NOWHERE)))

    def _write(self, job: Job, write: Request) -> Steps:
        """Waits for a write. It counts as stalled only if no earlier write has succeeded lately."""
        started = time.monotonic()
        while write.poll():
            due = max(started, self._written_at) + self._write_timeout
            if time.monotonic() > due:
                yield from self._wait_while_stalled(job, write)
            else:
                yield Wait(write, due, is_write=True)
        if Outcome.DONE in write.outcomes():
            self._written_at = time.monotonic()
        _failures(write, "could not be written to the tier")

    def _wait_while_stalled(self, job: Job, write: Request) -> Steps:
        if not self._stalled_writes:
            logger.warning("flashstore: the KV tier has stalled, so new blocks stay in the pool")
        self._progress.stalled.append(job.number)
        self._stalled_writes += 1
        yield from _until_done(write)
        self._stalled_writes -= 1

    def _advance(self, number: int, steps: Steps) -> None:
        for wait in steps:
            self._waiting[number] = wait, steps
            return
        self._waiting.pop(number, None)
        self._progress.ended.append(number)

    def load(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._advance(job.number, self._load(job))

    def store(self, jobs: list[Job]) -> None:
        """Call it once the work that writes their blocks is on the current stream."""
        for job in jobs:
            self._advance(job.number, self._store_pages(job))

    def fence(self, numbers: list[int], on_host: bool = False) -> None:
        """Makes the current stream wait until these stores have read their blocks, so that its
        later work and later loads may overwrite them. For writes that follow no stream, the caller
        can wait `on_host` instead."""
        for number in self._puts.keys() & numbers:
            if on_host:
                with contextlib.suppress(Error):  # its job reports that
                    self._puts[number].wait()
            else:
                self._puts[number].order(self._stream())

    def finish_with_blocks(self) -> None:
        self._pool.flush()

    def poll(self) -> None:
        """Advances the jobs that can go on. A second's worth of writes wait for their pack and end
        in order, so none is asked about before it is due or the earlier ones have ended."""
        now, is_writing = time.monotonic(), False
        for number, ((request, due, is_write), steps) in list(self._waiting.items()):
            if now > due or not ((is_write and is_writing) or request.poll()):
                self._advance(number, steps)
            else:
                is_writing |= is_write

    def take_complete_loads(self) -> set[str]:
        """Takes only the requests that have all their blocks."""
        complete, self._loads.complete = self._loads.complete, set()
        return complete

    def take_loads(self) -> Loads:
        loads, self._loads = self._loads, Loads()
        return loads

    @property
    def has_progress(self) -> bool:
        return bool(self._progress.moved or self._progress.ended or self._progress.stalled)

    def take_progress(self) -> Progress:
        progress, self._progress = self._progress, Progress()
        return progress

    @property
    def parts(self) -> tuple[Pool, Tier | None]:
        return self._pool, self._tier

    def flush(self, timeout: float) -> None:
        """Waits until all that was stored is durable in the tier."""
        deadline = time.monotonic() + timeout
        self._pool.flush(timeout)
        self.poll()
        if self._tier:
            self._tier.flush(deadline - time.monotonic())
        self.poll()

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        try:
            self.flush(timeout)
        except Error as error:
            logger.warning("flashstore: some KV blocks did not reach the tier: %s", str(error))
        self._waiting.clear()
        self._pool.close()  # the tier keeps it for as long as it needs the slots
        if self._opener:
            self._opener.close(deadline - time.monotonic())
