"""How each of vLLM's groups of layers covers a sequence, and so which prefixes can be loaded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """How one group's blocks cover a sequence."""

    block_tokens: int
    # Given a number of tokens, returns how many of them the next token does not attend to.
    skipped_tokens: Callable[[int], int] = lambda _: 0
    # A block of recurrent state sums up all the tokens before its end.
    is_state: bool = False
    # vLLM keeps only what a request needs to go on from a few places, such as a prompt's end.
    is_checkpointed: bool = False
    # A drafter's KV for a token depends on the next token. Where the hashes leave that out, a block
    # counts only if the one after it matches too.
    needs_next_block: bool = False
    # vLLM goes on from a prefix without this group's blocks, so none is stored or loaded.
    is_rebuilt: bool = False

    def blocks(self, start: int, end: int) -> range:
        if self.is_rebuilt:
            return range(0)
        return range(start // self.block_tokens, end // self.block_tokens)

    def stored(self, start: int, end: int, step: int) -> range:
        """The blocks to store when a request gets from `start` to `end`. vLLM chooses among those
        of checkpoints only once the request has reached the next multiple of `step`."""
        if self.is_checkpointed:
            beyond = self.needs_next_block * self.block_tokens
            start, end = (min(each, each - each % step + beyond) for each in (start, end))
        return self.blocks(start, end)

    def loaded(self, start: int, end: int) -> range:
        """The blocks that a request needs to go on from `end`, if it has those before `start`."""
        return self.blocks(max(start, self.skipped_tokens(end)), end)

    def matched(self, start: int, end: int) -> range:
        """The blocks that must be found for that."""
        loaded = self.loaded(start, end)
        return range(loaded.start, loaded.stop + self.needs_next_block)


Gap = tuple[Span, range]
"""A run of blocks that a group lacks."""


def alignment(spans: Sequence[Span]) -> int:
    """A prefix ends at a multiple of this, where all groups' blocks end."""
    return math.lcm(*(span.block_tokens for span in spans))


def longest(gaps: Sequence[Gap], start: int, end: int, step: int) -> int:
    """Returns the last multiple of `step` up to `end` from which a request can go on despite the
    gaps. The result is at most `start` if there is none."""
    end -= end % step
    while end > start:
        limits = [
            min(gap.start * span.block_tokens, end - 1)
            for span, gap in gaps
            if max(gap.start, (matched := span.matched(start, end)).start)
            < min(gap.stop, matched.stop)
        ]
        if not limits:
            break
        end = min(limits) // step * step
    return end
