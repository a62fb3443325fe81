"""Decides when to renew a prefix that a request did not have to compute.

To renew a prefix is to store it again, which counts it as used and replaces pages that were lost.
That takes the scheduler a few microseconds for each block, so it is done while the GPU is busy with
a large step, or else after the request's first token.
"""

import time
from collections.abc import Hashable
from enum import Enum, auto

RENEWAL_SECONDS = 1  # once in this time is enough for a prefix
MAX_MISSED = 1 << 16


class Need(Enum):
    NONE = auto()
    SOON = auto()
    NOW = auto()


class Renewals:
    def __init__(self) -> None:
        self._recent: set[Hashable] = set()
        self._recent_until = 0.0
        self._missed: set[Hashable] = set()
        self._hidden_blocks = self._last_step_tokens = 0

    def need(self, prefix: Hashable) -> Need:
        """Says whether this prefix needs renewing. From now on it counts as renewed."""
        if (now := time.monotonic()) > self._recent_until:
            self._recent, self._recent_until = set(), now + RENEWAL_SECONDS
        need = Need.NONE if prefix in self._recent else Need.SOON
        self._recent.add(prefix)
        if prefix in self._missed:
            self._missed.remove(prefix)
            return Need.NOW
        return need

    def note_missed(self, prefix: Hashable) -> None:
        """Notes that a request has ended before its renewal. The next one might too."""
        if len(self._missed) == MAX_MISSED:
            self._missed.pop()
        self._missed.add(prefix)

    def begin_step(self, tokens: int) -> None:
        """The step before may still be running, and hides a block for each of its tokens."""
        self._hidden_blocks, self._last_step_tokens = self._last_step_tokens, tokens

    def hide(self, blocks: int) -> bool:
        """Whether the step before hides the renewal of so many more blocks."""
        if blocks > self._hidden_blocks:
            return False
        self._hidden_blocks -= blocks
        return True
