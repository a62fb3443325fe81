"""What the connector needs to know of vLLM's blocks, in the scheduler."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from vllm.v1.core.kv_cache_manager import KVCacheManager
from vllm.v1.kv_cache_interface import KVCacheConfig

from flashstore.vllm._planner import NULL_BLOCK, Conversation
from flashstore.vllm._spans import Span
from flashstore.vllm._support import holds_checkpoints, holds_state, is_rebuilt, specs_of

# vLLM keeps checkpoints only where a prompt ends or requests part. So the pool has room for one
# beside this many blocks, or tokens, of attention.
BLOCKS_FOR_A_STATE, TOKENS_FOR_A_WINDOW = 4, 4096
TOKENS_FOR_AN_IDLE_SLOT = 16384  # a group that is never stored must still have some


def _tokens_for_a_slot(group: Any) -> int:
    spec = specs_of(group)[group.layer_names[0]]
    block_tokens: int = spec.block_size
    if is_rebuilt(group):
        return TOKENS_FOR_AN_IDLE_SLOT
    if holds_state(group):
        return block_tokens * BLOCKS_FOR_A_STATE
    if holds_checkpoints(group):
        return block_tokens * math.ceil(TOKENS_FOR_A_WINDOW / int(spec.sliding_window))
    return block_tokens


def shares_of_the_pool(cache: KVCacheConfig) -> list[int]:
    """Gives each group slots for as many tokens."""
    tokens = list(map(_tokens_for_a_slot, cache.kv_cache_groups))
    return [math.lcm(*tokens) // each for each in tokens]


class _Table:
    """Finds the numbers of only those blocks that are asked for."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        self._blocks = blocks

    def __getitem__(self, which: slice, /) -> list[int]:
        return [block.block_id for block in self._blocks[which]]


class _CheckpointTable(_Table):
    """Has the null block in place of those that vLLM's own cache does not keep."""

    def __getitem__(self, which: slice, /) -> list[int]:
        return [block.block_id if block.block_hash else NULL_BLOCK for block in self._blocks[which]]


class Blocks:
    def __init__(self, manager: KVCacheManager, cache: KVCacheConfig) -> None:
        self.manager, self._pool = manager, manager.block_pool
        self.hash_tokens: int = self._pool.hash_block_size
        kinds = manager.coordinator.single_type_managers
        # Releases whose hashes cover the drafter's next tokens have no such groups.
        drafting = getattr(manager.coordinator, "eagle_group_ids", ())
        self.spans = [
            Span(self.hash_tokens, is_rebuilt=True)
            if is_rebuilt(group)
            else Span(
                kind.block_size,
                kind.get_num_skipped_tokens,
                is_state=holds_state(group),
                is_checkpointed=holds_checkpoints(group),
                needs_next_block=number in drafting and not holds_state(group),
            )
            for number, (kind, group) in enumerate(zip(kinds, cache.kv_cache_groups, strict=True))
        ]
        # Whether a request loses blocks of attention as it goes on.
        self.has_windows = any(not s.is_state and s.skipped_tokens(1 << 40) for s in self.spans)
        self._allocated: list[Any] = []
        self._watch_allocations()

    def _watch_allocations(self) -> None:
        """A step's output leaves out some blocks that get new owners, such as another connector's
        and the targets of copies."""
        allocate = self._pool.get_new_blocks

        def get_new_blocks(*arguments: Any, **options: Any) -> Any:
            self._allocated += (blocks := allocate(*arguments, **options))
            return blocks

        self._pool.get_new_blocks = get_new_blocks

    def take_allocated(self) -> Iterator[int]:
        allocated, self._allocated = self._allocated, []
        return (block.block_id for block in allocated)

    def tables(self, request_id: str) -> list[_Table]:
        pairs = zip(self.spans, self.manager.get_blocks(request_id).blocks, strict=True)
        return [(_CheckpointTable if s.is_checkpointed else _Table)(each) for s, each in pairs]

    def states_at(self, tables: Sequence[_Table], end: int) -> list[tuple[int, int, int]]:
        """Returns the blocks that would hold the state after `end` tokens, in the form in which
        vLLM offers such blocks: the group, the block and `end`."""
        return [
            (group, block, end)
            for group, span in enumerate(self.spans)
            if span.is_state and (count := end // span.block_tokens)
            for block in tables[group][count - 1 : count]
        ]

    def holds_state(self, block: int, conversation: Conversation, end: int) -> bool:
        """Whether vLLM's own cache has this block as the state after exactly these `end` tokens. A
        block that was offered may have been given to another request since."""
        held, count = self._pool.blocks[block], end // self.hash_tokens
        return (
            held.block_hash_num_tokens == end
            and 0 < count <= len(conversation.hashes)
            and bool(held.block_hash.startswith(conversation.hashes[count - 1]))
        )
