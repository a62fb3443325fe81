"""Moving pages between a pool's slots and a tier, under SGLang's keys."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

from flashstore import kv
from flashstore._errors import Error, StorageError
from flashstore._store import Store
from flashstore.kv._base import Match
from flashstore.kv._tier_opener import DEFAULT_TIMEOUT_MS, START_TIMEOUTS, TierOpener
from flashstore.sglang._slots import Slots

# SGLang never hands out the first page of a device's pool: it takes the writes of padding.
_SPARE_BLOCK = 0
# HiCache writes one batch at a time, so no other page could come to share its pack.
_DELAY_MS = 2
_logger = logging.getLogger(__name__)


class Pages:
    """Moves one rank's pages to and from a tier. A storage that fails, lies or stalls causes only
    misses."""

    def __init__(
        self,
        slots: Slots,
        namespace: Callable[[int], kv.Namespace | None],
        open_store: Callable[[], Store | None],
        timeout_ms: int | None = None,
        **options: Any,
    ) -> None:
        """A group with no `namespace` leaves the tier alone. `options` are for kv.Options."""
        self._slots, self._namespace = slots, namespace
        self._timeout = (timeout_ms or DEFAULT_TIMEOUT_MS) / 1000
        self._reading_since: float | None = None
        groups = [group.without_memory() for group in slots.groups]
        whole = kv.Options(groups, slots.bytes, tier_delay_ms=_DELAY_MS, **options)
        self.opener = TierOpener(whole, open_store, self._timeout, _logger)
        self.opener.wait_until_open()

    def count(self, keys: Sequence[str]) -> int:
        """Returns how many pages of the first group are there, up to the first that is not."""
        return sum(self._held(keys, 0, "prefix"))

    def window_ends(self, keys: Sequence[str], group: int, window: int) -> list[int]:
        """Returns the lengths, in pages, of the prefixes whose last `window` pages are there."""
        held = self._held(keys, group, "each")
        runs = itertools.accumulate(held, lambda run, is_held: is_held * (run + 1), initial=0)
        return [length for length, run in enumerate(runs) if run and run >= min(window, length)]

    def _held(self, keys: Sequence[str], group: int, match: Match) -> list[bool]:
        """While a read is late nothing is offered, since a request would only wait behind it."""
        tier, space, since = self.opener.tier, self._namespace(group), self._reading_since
        if not tier or not space or (since and time.monotonic() > since + self._timeout):
            return []
        batch = kv.Batch(space, _hashes(keys), groups=group)
        tier.lookup(batch, match)
        return [place == kv.Place.IN_TIER for place in batch.places]

    def write(
        self, keys: Sequence[str], host_rows: torch.Tensor, parent: str = "", group: int = 0
    ) -> list[bool]:
        """Writes the pages, which follow the page `parent`, and returns once they are durable."""
        if not (tier := self.opener.tier) or not (space := self._namespace(group)):
            return [True] * len(keys)  # SGLang would warn of each batch that was declined
        batch = _named(space, keys, self._slots.to_read(host_rows, group=group), parent)
        return _successes(tier.write(self._slots.pool, batch), "were not stored")

    def read(self, keys: Sequence[str], host_rows: torch.Tensor, group: int = 0) -> list[bool]:
        """Fills the rows. Each page is also opened once, because a bad page is only a miss at this
        point, but would have to stop the server later."""
        if not (tier := self.opener.tier) or not (space := self._namespace(group)):
            return [False] * len(keys)
        pool = self._slots.pool
        batch = _named(space, keys, self._slots.to_fill(host_rows, group=group))
        batch.blocks = _SPARE_BLOCK
        self._reading_since = time.monotonic()
        try:
            were_read = _successes(tier.read(pool, batch), "were not read")
        finally:
            self._reading_since = None
        arrived = [index for index, was_read in enumerate(were_read) if was_read]
        with pool.get(batch[arrived], unordered=True) as opening:
            opened = dict(zip(arrived, _successes(opening, "are dropped"), strict=True))
            outcomes = zip(arrived, opening.outcomes(), strict=True)
        tier.remove(batch[[index for index, how in outcomes if how is kv.Outcome.DAMAGED]])
        return [opened.get(index, False) for index in range(len(keys))]

    def clear(self) -> None:
        if not self.opener.tier:
            raise StorageError("the KV tier cannot be cleared, since it is not open yet")
        self.opener.tier.clear()

    def close(self) -> None:
        self.opener.close(START_TIMEOUTS * self._timeout)


def _named(
    space: kv.Namespace, keys: Sequence[str], places: kv.Batch, parent: str = ""
) -> kv.Batch:
    batch = kv.Batch.chain(space, _hashes(keys), parent=bytes.fromhex(parent))
    batch.groups, batch.slots, batch.versions = places.groups, places.slots, places.versions
    return batch


def _hashes(keys: Sequence[str]) -> list[bytes]:
    return [bytes.fromhex(key) for key in keys]


def _successes(request: kv.Request, consequence: str) -> list[bool]:
    try:
        request.wait()
    except Error as error:
        _logger.warning(
            "%d pages of the KV tier %s: %s", len(request.failures()), consequence, str(error)
        )
    return [how in (kv.Outcome.DONE, kv.Outcome.PRESENT) for how in request.outcomes()]
