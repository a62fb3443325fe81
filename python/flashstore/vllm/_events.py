"""Tells routers, through vLLM's own publisher, which blocks the pool has."""

from collections import defaultdict
from typing import Any

from vllm.distributed.kv_events import MEDIUM_CPU, BlockRemoved, BlockStored, KVCacheEvent
from vllm.v1.core import kv_cache_utils
from vllm.v1.core.kv_cache_manager import KVCacheManager
from vllm.v1.core.kv_cache_utils import maybe_convert_block_hash

from flashstore.kv import EventKind
from flashstore.vllm._planner import Planner, Run


def take_events(planner: Planner, manager: KVCacheManager) -> list[KVCacheEvent]:
    """Removals come first: a step evicts pages when it is planned, and commits them at its end."""
    evicted = defaultdict(list)
    for event in planner.directory.events():
        if event.kind is EventKind.EVICTED:
            evicted[event.group].append(maybe_convert_block_hash(event.hash))
    removed = [
        BlockRemoved(block_hashes=hashes, medium=MEDIUM_CPU, group_idx=group)
        for group, hashes in evicted.items()
    ]
    return removed + [_stored(run, planner, manager) for run in planner.take_arrivals()]


def _extra_keys(pool: Any, request: Any, starts: range) -> Any:
    """Returns what each block's hash covers besides tokens: the adapter, the media and the salt."""
    of_block = getattr(
        pool, "generate_event_extra_keys", kv_cache_utils.generate_block_hash_extra_keys
    )
    keys, media_index = [], 0
    for start in starts:
        found, media_index = of_block(request, start, start + starts.step, media_index)
        keys.append(found)
    return kv_cache_utils.to_event_extra_keys(keys)


def _stored(run: Run, planner: Planner, manager: KVCacheManager) -> BlockStored:
    """Describes the blocks as vLLM does its own, since routers hash the tokens for themselves."""
    request, pool = run.conversation.request, manager.block_pool
    size = manager.coordinator.single_type_managers[run.group].block_size
    starts = range(run.indices.start * size, run.indices.stop * size, size)
    parent, hashes = planner.hashes_of(run)
    kind, window = manager.kv_cache_event_metadata[run.group]
    lora = request.lora_request
    event = BlockStored(
        block_hashes=list(map(maybe_convert_block_hash, hashes)),
        parent_block_hash=maybe_convert_block_hash(parent) if parent else None,
        token_ids=request.all_token_ids[starts.start : starts.stop],
        block_size=size,
        lora_id=lora.adapter_id if lora else None,
        lora_name=lora.name if lora else None,
        medium=MEDIUM_CPU,
        extra_keys=_extra_keys(pool, request, starts),
        group_idx=run.group,
        kv_cache_spec_kind=kind,
        kv_cache_spec_sliding_window=window,
    )
    if getattr(pool, "num_hash_lookahead_tokens", 0):
        event.lookahead_token_ids = [
            pool.get_lookahead_token_ids(request, s + size) for s in starts
        ]
    return event
