"""Moving pages between a pool's slots and a tier, under SGLang's keys."""

import logging
from collections.abc import Sequence
from typing import Any

import torch

from flashstore import kv
from flashstore._errors import Error
from flashstore.sglang._slots import Slots

# SGLang never hands out the device's first page: it takes the writes of padding tokens.
_SPARE_BLOCK = 0
# HiCache writes one batch at a time, so no other page could come to share its pack.
_DELAY_MS = 2
_logger = logging.getLogger(__name__)


class Pages:
    """A storage that fails or lies costs only misses. `options` are those of kv.Options."""

    def __init__(self, slots: Slots, namespace: kv.Namespace, **options: Any) -> None:
        self._slots, self._namespace = slots, namespace
        group = slots.group.without_memory()
        self.tier = kv.Tier(kv.Options([group], slots.bytes, tier_delay_ms=_DELAY_MS, **options))

    def count(self, keys: Sequence[str]) -> int:
        """How many are there, up to the first that is not."""
        return self.tier.lookup(kv.Batch(self._namespace, _hashes(keys)))

    def write(self, keys: Sequence[str], host_rows: torch.Tensor, parent: str = "") -> list[bool]:
        """Returns once they are durable. They follow the page `parent`."""
        batch = self._named(keys, self._slots.to_read(host_rows), parent)
        return _successes(self.tier.write(self._slots.pool, batch), "were not stored")

    def read(self, keys: Sequence[str], host_rows: torch.Tensor) -> list[bool]:
        """Fills the rows. Each page is opened once on the way, since a bad one can be a miss now,
        and would have to stop the server later."""
        pool = self._slots.pool
        batch = self._named(keys, self._slots.to_fill(host_rows))
        batch.blocks = _SPARE_BLOCK
        were_read = _successes(self.tier.read(pool, batch), "were not read")
        arrived = [index for index, was_read in enumerate(were_read) if was_read]
        with pool.get(batch[arrived], unordered=True) as opening:
            opened = dict(zip(arrived, _successes(opening, "are dropped"), strict=True))
            outcomes = zip(arrived, opening.outcomes(), strict=True)
        self.tier.remove(batch[[index for index, how in outcomes if how is kv.Outcome.DAMAGED]])
        return [opened.get(index, False) for index in range(len(keys))]

    def close(self) -> None:
        self.tier.close()

    def _named(self, keys: Sequence[str], places: kv.Batch, parent: str = "") -> kv.Batch:
        batch = kv.Batch.chain(self._namespace, _hashes(keys), parent=bytes.fromhex(parent))
        batch.slots, batch.versions = places.slots, places.versions
        return batch


def _hashes(keys: Sequence[str]) -> list[bytes]:
    return [bytes.fromhex(key) for key in keys]


def _successes(request: kv.Request, fate: str) -> list[bool]:
    try:
        request.wait()
    except Error as error:
        _logger.warning("%d pages of the KV tier %s: %s", len(request.failures()), fate, error)
    return [how in (kv.Outcome.DONE, kv.Outcome.PRESENT) for how in request.outcomes()]
