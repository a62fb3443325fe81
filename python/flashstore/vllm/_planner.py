"""The scheduler's half of the connector: finds prefixes and assigns slots, for all ranks at once.

It runs on the scheduler's thread while the GPU waits for its next step. So it deals in runs of
blocks, and loops over single pages in Python only after a failure or when the pool is full.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from flashstore.kv import Batch, Directory, Namespace, Place
from flashstore.vllm._jobs import Commands, Job, Progress, Rank, indices_at, with_variant
from flashstore.vllm._settings import Settings
from flashstore.vllm._spans import Gap, Span, alignment, longest
from flashstore.vllm._versions import Adapter

NULL_BLOCK = 0  # stands in a block table for what has left a sliding window

# A slot has the same number on every rank, so the directory needs none of their namespaces.
_ALL_RANKS = Namespace("all ranks")


class BlockTable(Protocol):
    def __getitem__(self, which: slice, /) -> list[int]: ...


@dataclass
class Conversation:
    """One request, from when it is admitted until it ends or is preempted."""

    id: str
    variant: str
    hashes: Sequence[bytes]  # vLLM's own list, which grows
    adapter: Adapter | None = None
    request: Any = None  # vLLM's
    hit_tokens: int = 0  # in vLLM's own cache
    # After a failed load a request gets no second one. vLLM wants room for both loads, and might
    # wait for that for ever.
    has_failed: bool = False
    # How far find() would have come with all the checkpoints that it wanted.
    shared_tokens: int = 0
    stored_tokens: int = 0
    offered_tokens: int = 0  # more than stored_tokens if some found no slot
    unrenewed_tokens: int = 0  # of a prefix that waits for its renewal


class Run(NamedTuple):
    """Neighbouring blocks of one group, by their indices in its block table."""

    conversation: Conversation
    group: int
    indices: range

    def part(self, within: range) -> "Run":
        return self._replace(indices=self.indices[within.start : within.stop])


@dataclass
class _Unstored:
    """What a step has filled, for one variant."""

    runs: list[Run] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)


@dataclass
class _Offer:
    conversation: Conversation
    start: int
    end: int
    runs: list[Run]
    pages: Batch


@dataclass
class _Pending:
    pages: Batch
    fresh: list[Run]
    moving_ranks: int
    holding_ranks: int
    loader: Conversation | None
    failures: set[int] = field(default_factory=set)


def _runs_at(place: Place, runs: Sequence[Run], pages: Batch) -> Iterator[Run]:
    """Yields the parts of the runs whose pages have this place. `pages` has the runs in turn."""
    first = 0
    for run in runs if pages.runs(place) else ():
        yield from map(run.part, pages[first : first + len(run.indices)].runs(place))
        first += len(run.indices)


def _between_nulls(blocks: list[int]) -> Iterator[slice]:
    first = 0
    for is_real, alike in itertools.groupby(blocks, NULL_BLOCK.__ne__):
        part = slice(first, first := first + len(list(alike)))
        if is_real:
            yield part


class Planner:
    def __init__(
        self,
        settings: Settings,
        ranks: Sequence[Rank],
        spans: Sequence[Span],
        hash_tokens: int,
        keeps_events: bool = False,
    ) -> None:
        """With `keeps_events`, take the directory's events and take_arrivals() after each step."""
        self._spans, self._hash_tokens, self._alignment = spans, hash_tokens, alignment(spans)
        self._rank_count, self._writes_tier = len(ranks), settings.writes_tier
        # The stages of a pipeline may have pages of different sizes.
        slot_count, fewest_slots = min(
            (
                (sum(map(options.slot_count, range(len(spans)))), options)
                for options in (settings.options(rank.groups) for rank in ranks)
            ),
            key=lambda each: each[0],
        )
        # A step can commit, remove and evict each slot's page once.
        capacity = 4 * slot_count if keeps_events else None
        self.directory = Directory(replace(fewest_slots, event_capacity=capacity))
        self._arrivals: list[Run] | None = [] if keeps_events else None
        self._shards = {rank.namespace: rank.groups for rank in ranks}
        layouts = set(self._shards.values()) if settings.store else ()
        reading = replace(settings, tier_is_read_only=True)
        self._openers = {each: reading.opener(each) for each in layouts}
        self._shard_openers = [(n, self._openers[g]) for n, g in self._shards.items() if layouts]
        if all(rank.has_tier for rank in ranks):
            for opener in self._openers.values():
                opener.wait_until_open()

        self._numbers = itertools.count()
        self._pending: dict[int, _Pending] = {}
        self._moving: set[int] = set()  # the jobs that still need their blocks
        self._stalled: set[int] = set()
        self._stalled_loads: set[int] = set()  # while there are any, the tier is left alone
        self._being_read: dict[int, list[int]] = {}  # the blocks of each store
        self._offer: _Offer | None = None
        self._loads: list[Job] = []
        self._unstored: dict[tuple[str, Adapter | None], _Unstored] = defaultdict(_Unstored)

    def hashes_of(self, run: Run) -> tuple[bytes, Sequence[bytes]]:
        """Returns the hash of the block before the run, and those of its blocks."""
        hashes, scale = run.conversation.hashes, self._scale(run.group)
        first, last = run.indices.start * scale, run.indices.stop * scale
        return hashes[first - 1] if first else b"", hashes[first + scale - 1 : last : scale]

    def _scale(self, group: int) -> int:
        return self._spans[group].block_tokens // self._hash_tokens

    def _pages(self, runs: Sequence[Run], blocks: list[int] | None = None) -> Batch:
        """The runs must be of one variant."""
        hashes: list[bytes] = []
        parents: list[bytes] = []
        groups: list[int] = []
        for run in runs:
            parent, own = self.hashes_of(run)
            hashes += own
            # A state is of use without the earlier ones.
            parents += [b""] * len(own) if self._spans[run.group].is_state else [parent, *own][:-1]
            groups += [run.group] * len(own)
        namespace = with_variant(_ALL_RANKS, runs[0].conversation.variant)
        several = groups if len(self._spans) > 1 else None
        return Batch(namespace, hashes, blocks, parents=parents, groups=several)

    def _missing(self, run: Run) -> Iterator[Run]:
        """Yields the parts of the run that are not in the pool, and that the tier lacks for some
        shard. They may overlap."""
        self.directory.lookup(pages := self._pages([run]), "each")
        tiers = [(namespace, opener.tier) for namespace, opener in self._shard_openers]
        for gap in pages.runs(Place.NOWHERE):
            absent, in_tier = run.part(gap), pages[gap.start : gap.stop]
            if not tiers or self._stalled_loads:
                yield absent
                continue
            for namespace, tier in tiers:
                if tier:
                    in_tier.namespace = with_variant(namespace, run.conversation.variant)
                    tier.lookup(in_tier, "each")
                yield from map(absent.part, in_tier.runs(Place.NOWHERE)) if tier else [absent]

    def _lacks_the_next_block(self, conversation: Conversation, start: int, end: int) -> bool:
        """Most requests find nothing, and one page of full attention is enough to tell."""
        for group, span in enumerate(self._spans):
            if span.is_checkpointed or span.is_rebuilt or span.skipped_tokens(end):
                continue
            variant, count = conversation.variant, start // span.block_tokens + 1
            name = conversation.hashes[count * self._scale(group) - 1]
            page = Batch._of_one(with_variant(_ALL_RANKS, variant), group, name)
            if self.directory.lookup(page):
                return False
            for namespace, opener in self._shard_openers:
                page.namespace = with_variant(namespace, variant)
                if not (tier := opener.tier) or not tier.lookup(page):
                    return True
            return not self._shard_openers
        return False

    def _as_gaps(self, runs: Iterable[Run]) -> list[Gap]:
        return [(self._spans[run.group], run.indices) for run in runs]

    def _gaps(self, conversation: Conversation, start: int, end: int) -> list[Gap]:
        gaps, hashed_tokens = [], len(conversation.hashes) * self._hash_tokens
        for group, span in enumerate(self._spans):
            wanted = span.blocks(start, end + span.needs_next_block * span.block_tokens)
            named = range(wanted.start, min(wanted.stop, hashed_tokens // span.block_tokens))
            gaps += self._as_gaps(self._missing(Run(conversation, group, named)))
            gaps.append((span, range(named.stop, wanted.stop)))
        return gaps

    def _pin(self, pages: Batch) -> None:
        """Pins the pages that are in the pool, and reserves slots for the others. One that is left
        without a version is IN_POOL if another job is bringing it, and otherwise NOWHERE."""
        self.directory.lookup(pages, "each", pin=True)
        for gap in pages.runs(Place.NOWHERE):
            self.directory.reserve(fresh := pages[gap.start : gap.stop])
            pages[gap] = fresh

    def find(self, conversation: Conversation, start: int, end: int) -> int | None:
        """Returns how many tokens from `start` on accept() can load, or None while another job is
        bringing their pages. The answer holds until the next find() or end_step()."""
        self._release_offer()
        end = min(end, len(conversation.hashes) * self._hash_tokens)
        end -= end % self._alignment
        if conversation.has_failed or end <= start:
            return 0
        if self._lacks_the_next_block(conversation, start, end):
            return 0
        gaps = self._gaps(conversation, start, end)
        if len({span.is_checkpointed for span in self._spans}) > 1:
            of_attention = [gap for gap in gaps if not gap[0].is_checkpointed]
            conversation.shared_tokens = longest(of_attention, start, end, self._alignment)
        while (end := longest(gaps, start, end, self._alignment)) > start:
            runs = [Run(conversation, g, s.loaded(start, end)) for g, s in enumerate(self._spans)]
            self._pin(pages := self._pages(runs))
            if pages and all(pages.versions):
                self._offer = _Offer(conversation, start, end, runs, pages)
                return end - start
            self.directory.release(pages)
            slotless = self._as_gaps(_runs_at(Place.NOWHERE, runs, pages))
            if pages and not slotless:
                return None
            # Reserving has evicted pages, so they are all looked up again.
            gaps, end = self._gaps(conversation, start, end) + slotless, end - 1
        return 0

    def _release_offer(self) -> None:
        if self._offer:
            self.directory.release(self._offer.pages)
        self._offer = None

    def _begin(self, pages: Batch, fresh: list[Run], loader: Conversation | None = None) -> int:
        number = next(self._numbers)
        self._pending[number] = _Pending(pages, fresh, self._rank_count, self._rank_count, loader)
        self._moving.add(number)
        return number

    def accept(
        self, conversation: Conversation, tokens: int, tables: Sequence[BlockTable]
    ) -> float:
        """Loads what find() has just found into these blocks, and returns the share of it that
        comes from the tier. If vLLM wants anything else, the load fails and vLLM computes it."""
        offer, pages, fresh, is_whole = self._offer, Batch(None, []), [], False
        if offer and offer.conversation is conversation and offer.end - offer.start == tokens:
            self._offer, pages = None, offer.pages
            slices = (tables[group][run.start : run.stop] for _, group, run in offer.runs)
            pages.blocks = itertools.chain.from_iterable(slices)
            fresh = list(_runs_at(Place.RESERVED, offer.runs, pages))
            is_whole = len(self._spans) == 1 and not self._spans[0].skipped_tokens(offer.end)
        else:
            conversation.has_failed = True
        number = self._begin(pages, fresh, conversation)
        self._loads.append(Job(number, conversation.variant, pages, conversation.id, is_whole))
        return sum(len(run.indices) for run in fresh) / max(len(pages), 1)

    def has_new_blocks(self, conversation: Conversation, end: int) -> bool:
        return end // self._hash_tokens > conversation.offered_tokens // self._hash_tokens

    def _add_to_step(self, run: Run, blocks: list[int]) -> None:
        unstored = self._unstored[run.conversation.variant, run.conversation.adapter]
        unstored.runs.append(run)
        unstored.blocks += blocks

    def offer(
        self, conversation: Conversation, start: int, end: int, tables: Sequence[BlockTable]
    ) -> None:
        """Offloads the whole blocks of attention between these tokens, after this step."""
        for group, span in enumerate(self._spans):
            if span.is_state:
                continue
            indices = span.stored(start, end, self._alignment)
            blocks = tables[group][indices.start : indices.stop]
            for part in _between_nulls(blocks):
                self._add_to_step(Run(conversation, group, indices[part]), blocks[part])

    def store(self, conversation: Conversation, end: int, tables: Sequence[BlockTable]) -> None:
        """Offers the blocks from where the request's last store ended."""
        end = min(end, len(conversation.hashes) * self._hash_tokens)
        self.offer(conversation, conversation.stored_tokens, end, tables)
        conversation.stored_tokens = conversation.offered_tokens = end

    def store_state(self, conversation: Conversation, group: int, end: int, block: int) -> None:
        """Offloads a block that after this step holds the recurrent state after `end` tokens. A
        state from within a block is left out, since no load ends there."""
        if end % self._alignment == 0:
            index = end // self._spans[group].block_tokens - 1
            self._add_to_step(Run(conversation, group, range(index, index + 1)), [block])

    def _begin_store(self, variant: str, adapter: Adapter | None, step: _Unstored) -> Job | None:
        pages = self._pages(step.runs, step.blocks)
        if self._writes_tier:
            self._pin(pages)  # the tier may have lost a page that the pool still has
        else:
            self.directory.reserve(pages)
        # What found no slot is offered again with its request's next block.
        for conversation, group, indices in _runs_at(Place.NOWHERE, step.runs, pages):
            first_token = indices.start * self._spans[group].block_tokens
            conversation.stored_tokens = min(conversation.stored_tokens, first_token)
        is_wanted = self._arrivals is not None
        fresh = list(_runs_at(Place.RESERVED, step.runs, pages)) if is_wanted else []
        if not self._writes_tier:
            pages = pages.at(Place.RESERVED)
        elif not all(versions := pages.versions):
            pages = pages[itertools.compress(itertools.count(), versions)]
        if not pages:
            return None
        number = self._begin(pages, fresh)
        self._being_read[number] = pages.at(Place.RESERVED).blocks
        return Job(number, variant, pages, adapter=adapter)

    def end_step(self, allocated: Iterable[int]) -> Commands:
        """Returns the step's commands. `allocated` has the blocks that got new owners in it."""
        self._release_offer()
        commands, self._loads = Commands(self._loads), []
        if self._being_read:
            taken = set(itertools.chain(allocated, *(job.pages.blocks for job in commands.loads)))
            commands.fences = [n for n, b in self._being_read.items() if not taken.isdisjoint(b)]
        for (variant, adapter), unstored in self._unstored.items():
            if job := self._begin_store(variant, adapter, unstored):
                commands.stores.append(job)
        self._unstored.clear()
        return commands

    def _commit_pages(self, pending: _Pending) -> None:
        if not pending.failures:
            self.directory.commit(pending.pages.at(Place.RESERVED))
            if self._arrivals is not None:
                self._arrivals += pending.fresh
            return
        fresh = indices_at(pending.pages, Place.RESERVED)
        self.directory.commit(pending.pages[[i for i in fresh if i not in pending.failures]])
        self.directory.remove(pending.pages[sorted(pending.failures)])
        if pending.loader:
            pending.loader.has_failed = True

    def update(self, progress: Progress) -> None:
        # A read-only rank cannot remove damaged pages from the storage, so these handles have to
        # forget them.
        for pages, opener in itertools.product(progress.damaged, self._openers.values()):
            if opener.tier:
                opener.tier.remove(pages)
        for number in progress.stalled:
            self._stalled.add(number)
            if self._pending[number].loader:
                self._stalled_loads.add(number)
        for number, failures in progress.moved:
            pending = self._pending[number]
            pending.failures.update(failures)
            pending.moving_ranks -= 1
            if not pending.moving_ranks:
                self._moving.remove(number)
                self._being_read.pop(number, None)
                self._commit_pages(pending)
        for number in progress.ended:
            self._pending[number].holding_ranks -= 1
            if not self._pending[number].holding_ranks:
                self.directory.release(self._pending.pop(number).pages)
                self._stalled.discard(number)
                self._stalled_loads.discard(number)

    def take_arrivals(self) -> list[Run]:
        """Returns what has reached the pool since the last call, but for jobs that partly
        failed."""
        assert self._arrivals is not None
        arrivals, self._arrivals = self._arrivals, []
        return arrivals

    @property
    def is_moving(self) -> bool:
        """Whether any job still needs its blocks. A job that does not is only waiting for the
        tier."""
        return bool(self._moving)

    @property
    def is_loading(self) -> bool:
        return any(self._pending[number].loader for number in self._moving)

    @property
    def is_busy(self) -> bool:
        """Whether a job can be expected to get further soon."""
        return self.is_moving or len(self._pending) > len(self._stalled)

    def close(self, timeout: float = 1) -> None:
        for opener in self._openers.values():
            opener.close(timeout / len(self._openers))
        self.directory.close()
