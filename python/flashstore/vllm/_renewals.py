"""Decides when to renew a prefix that a request did not have to compute.

To renew a prefix is to store it again, which counts it as used and replaces pages that were lost.
That takes the scheduler a few microseconds for each block, so it is done while the GPU is busy with
a large step, or else after the request's first token.
"""

import time

from flashstore.vllm._planner import Conversation

RENEWAL_SECONDS = 1  # once in this time is enough for a prefix
MAX_MISSED = 1 << 16

Prefix = tuple[str, bytes]


class Renewals:
    def __init__(self, hash_tokens: int, has_windows: bool) -> None:
        """Where a model `has_windows`, a request loses blocks as it goes on, so none can wait."""
        self._hash_tokens, self._has_windows = hash_tokens, has_windows
        self._recent: set[Prefix] = set()
        self._recent_until = 0.0
        self._missed: set[Prefix] = set()
        self._hidden_blocks = self._last_step_tokens = 0

    def _prefix(self, conversation: Conversation, tokens: int) -> Prefix:
        return conversation.variant, conversation.hashes[tokens // self._hash_tokens - 1]

    def set_aside(self, conversation: Conversation, tokens: int) -> None:
        """Leaves the tokens that were cached or loaded out of the request's first store, unless
        their renewal cannot wait. From now on they count as renewed."""
        if tokens < self._hash_tokens:
            return
        if (now := time.monotonic()) > self._recent_until:
            self._recent, self._recent_until = set(), now + RENEWAL_SECONDS
        prefix = self._prefix(conversation, tokens)
        is_due = prefix not in self._recent
        self._recent.add(prefix)
        if prefix in self._missed:
            self._missed.remove(prefix)
            return
        if is_due:
            # A request's second step may be planned before its first token has come.
            if conversation.request.max_tokens <= 2 or self._has_windows:
                return
            conversation.unrenewed_tokens = tokens
        conversation.stored_tokens = tokens

    def begin_step(self, tokens: int) -> None:
        """The step before may still be running, and hides a block for each of its tokens."""
        self._hidden_blocks, self._last_step_tokens = self._last_step_tokens, tokens

    def take_due(self, conversation: Conversation) -> int:
        """Returns the request's unrenewed tokens if this step is to renew them, and otherwise 0."""
        tokens = conversation.unrenewed_tokens
        if not conversation.request.num_output_tokens:
            if (blocks := tokens // self._hash_tokens) > self._hidden_blocks:
                return 0
            self._hidden_blocks -= blocks
        conversation.unrenewed_tokens = 0
        return tokens

    def note_end(self, conversation: Conversation) -> None:
        """If a request has ended before its renewal, the next one with that prefix might too."""
        if tokens := conversation.unrenewed_tokens:
            if len(self._missed) == MAX_MISSED:
                self._missed.pop()
            self._missed.add(self._prefix(conversation, tokens))
