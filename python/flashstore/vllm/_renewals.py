"""Decides when to renew a prefix that a request did not have to compute.

To renew a prefix is to store it again, which counts it as used and replaces pages that were lost.
That takes the scheduler a few microseconds for each block, so it is kept out of the way of the
request's first token, and done while the GPU is busy.
"""

import time
from collections.abc import Hashable

RENEWAL_SECONDS = 1  # once in this time is enough for a prefix

# A step hides the renewal of a block for each token that it computes, and of at least this many.
BLOCKS_IN_ANY_STEP = 256

# A request that may end within this many tokens cannot wait.
FEW_TOKENS = 4


class Renewals:
    def __init__(self) -> None:
        self._recent: set[Hashable] = set()
        self._recent_until = 0.0
        self._allowance, self._running_tokens, self._was_refused = 0, 0, False

    def is_due(self, prefix: Hashable) -> bool:
        """Whether this prefix needs renewing. If so, it counts as renewed from now on."""
        if (now := time.monotonic()) > self._recent_until:
            self._recent, self._recent_until = set(), now + RENEWAL_SECONDS
        is_due = prefix not in self._recent
        self._recent.add(prefix)
        return is_due

    def begin_step(self, tokens: int) -> None:
        """The step before this one may still be running. What it allows is saved up only while a
        renewal is waiting."""
        saved = self._allowance if self._was_refused else 0
        self._allowance = saved + max(self._running_tokens, BLOCKS_IN_ANY_STEP)
        self._running_tokens, self._was_refused = tokens, False

    def take_turn(self, blocks: int) -> bool:
        """Whether this step may renew so many blocks."""
        if blocks > self._allowance:
            self._was_refused = True
            return False
        self._allowance -= blocks
        return True
