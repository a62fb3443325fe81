"""A sleep backend. Where vLLM's own copies a rank's weights to host memory in the clear, this one
seals them to a store."""

import contextlib
import logging
import multiprocessing.util
import os
import secrets
import socket
import time
from collections.abc import Collection, Iterator
from typing import Any

import torch
import vllm.device_allocator
from vllm.device_allocator.sleep_mode_backend import CuMemBackend

from flashstore._errors import Error, InvalidError
from flashstore._lineage import Lineage
from flashstore._memory import Memory
from flashstore._store import Store
from flashstore.vllm import SLEEP_STORE, _release

logger = logging.getLogger("vllm.flashstore")

# vLLM rebuilds or forgets what has the other tags. The connector has the KV by then.
KEPT_TAGS = ("weights", "runtime", "cudagraph")

# Weights change whole or not at all, and large pages spare the host most of its work.
PAGE_BYTES = 512 << 10

Allocations = dict[int, Any]
"""The allocator's records, by their addresses."""


def _forget(location: str, lineage: str) -> None:
    with contextlib.suppress(Error), Store(location, "existing") as store:
        store.forget_lineage(lineage)


@contextlib.contextmanager
def _fatal_among_ranks() -> Iterator[None]:
    """vLLM does not undo a sleep or a wake that fails on only some ranks, and would go on with
    memory that is unmapped or not restored."""
    try:
        yield
    except Exception:
        if torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1:
            logger.exception("flashstore: this rank must end, since the others may have gone on")
            os._exit(1)
        raise


class FlashstoreSleepBackend(CuMemBackend):
    def __init__(self) -> None:
        _release.require(_release.FOR_SLEEP)
        super().__init__()
        self._location = os.environ.get(SLEEP_STORE, "")
        if not self._location:
            raise InvalidError(f"flashstore's sleep backend needs a store: set {SLEEP_STORE}")
        # A snapshot goes by addresses, so it is of use only to this process.
        self._lineage = f"vllm-sleep/{socket.gethostname()}/{os.getpid()}-{secrets.token_hex(4)}"
        self._unrestored: dict[int, Allocations] = {}  # by the generation that holds them
        self._allocator = vllm.device_allocator.get_mem_allocator_instance()
        # Unlike an atexit hook, this also runs at the end of a rank that was forked.
        multiprocessing.util.Finalize(self, _forget, (self._location, self._lineage), None, 0)

    @contextlib.contextmanager
    def _opened(self, allocations: Allocations) -> Iterator[Lineage]:
        """The store is closed again, since its buffers are on the GPU too."""
        with (
            Store(self._location, page_bytes=PAGE_BYTES) as store,
            store.lineage(self._lineage) as lineage,
        ):
            for address, record in allocations.items():
                lineage.add(f"{address:x}", Memory(address, record.handle[1]))
            yield lineage

    def _discarded(self, policy: int | Collection[int]) -> Collection[int]:
        records = self._allocator.pointer_to_data
        if isinstance(policy, int):
            return {at for at, each in records.items() if policy > 1 and each.tag == "weights"}
        pools = self._allocator.allocator_and_pools
        found: set[int] = vllm.device_allocator.discardable_allocations(pools, policy)
        return found

    @_fatal_among_ranks()
    def suspend(self, policy: int | Collection[int] = 1) -> None:
        """vLLM gives the sleep's level, or in later releases the tensors that it will write again.
        After a failure, nothing has been unmapped."""
        started, discarded = time.monotonic(), self._discarded(policy)
        # What a failed wake has mapped holds nothing yet, and its snapshot must stay.
        sealed = {id(each) for group in self._unrestored.values() for each in group.values()}
        kept = {
            address: each
            for address, each in self._allocator.pointer_to_data.items()
            if each.tag in KEPT_TAGS
            and not (each.is_asleep or address in discarded or id(each) in sealed)
        }
        if kept:
            with self._opened(kept) as lineage:
                if not self._unrestored:
                    lineage.retain(keep_last=1)
                self._unrestored[lineage.save()] = kept
                stats = lineage.stats
            logger.info(
                "flashstore: sealed %.3f GB for the sleep, of which %.3f GB were new, in %.2f s",
                *(stats.logical_bytes / 1e9, stats.moved_bytes / 1e9, time.monotonic() - started),
            )
        self._state = "SUSPENDED"
        self._allocator.sleep(offload_tags=())

    def _restore_what_is_mapped(self) -> None:
        records = self._allocator.pointer_to_data
        for generation, group in list(self._unrestored.items()):
            alive = {at: each for at, each in group.items() if records.get(at) is each}
            if mapped := {at: each for at, each in alive.items() if not each.is_asleep}:
                with self._opened(mapped) as lineage:
                    lineage.restore(generation, names=[f"{at:x}" for at in mapped], overwrite=True)
            self._unrestored[generation] = {at: alive[at] for at in alive.keys() - mapped.keys()}
            if not self._unrestored[generation]:
                del self._unrestored[generation]

    @_fatal_among_ranks()
    def resume(self, tags: list[str] | None = None) -> None:
        """After a failure a lone rank stays asleep, and may be woken again."""
        self._state = "RESUMING"
        if tags is None or "weights" in tags:
            # They come first, while the KV cache has left room for the store's buffers.
            self._allocator.wake_up(["weights"])
            self._restore_what_is_mapped()
        self._allocator.wake_up(tags)
        self._restore_what_is_mapped()
        self._state = "RUNNING"
