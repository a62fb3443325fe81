"""Checks a release of vLLM by what it offers.

A hook that vLLM has renamed would simply never be called, and blocks could then be overwritten
while they are being stored. So each plug-in lists what it overrides, wraps or relies on.
"""

import importlib
import re
from collections.abc import Iterator, Mapping

from flashstore._errors import UnsupportedError

OLDEST = 0, 32

Needs = Mapping[str, str]
"""Maps "module" or "module:class", within the package vllm, to the names that it must have."""

FOR_CONNECTOR = {
    "distributed.kv_transfer.kv_connector.v1.base": "KVConnectorTransferResults",
    "distributed.kv_transfer.kv_connector.v1.base:KVConnectorBase_V1": """
        register_kv_caches handle_preemptions start_load_kv wait_for_save get_transfer_results
        get_block_ids_with_load_errors build_connector_worker_meta shutdown bind_kv_cache_manager
        get_num_new_matched_tokens update_state_after_alloc build_connector_meta
        update_connector_output has_pending_push_work request_finished take_events""",
    "distributed.kv_transfer.kv_connector.v1.base:KVConnectorTransferResults": "failed_recving",
    "distributed.kv_transfer.kv_connector.v1.base:SupportsHMA": "request_finished_all_groups",
    "config:KVTransferConfig": "kv_load_failure_policy",
    "config:VllmConfig": "num_prefill_lookahead_tokens",
    "v1.core.block_pool:BlockPool": "get_new_blocks",
    "v1.core.kv_cache_manager:KVCacheManager": "get_blocks reset_prefix_cache",
    "v1.core.kv_cache_utils:KVCacheBlock": "block_hash block_hash_num_tokens",
    "v1.core.sched.output:KVConnectorBlockState": "boundary_state_offloads",
    "v1.core.single_type_kv_cache_manager:SingleTypeKVCacheManager": "get_num_skipped_tokens",
    "v1.engine:EngineCoreRequestType": "WAKEUP",
    "v1.engine.core:EngineCore": "is_sleeping",
    "v1.kv_cache_interface:KVCacheConfig": """
        kv_tp_replicas needs_kv_cache_zeroing prefix_cacheable_group_ids has_mamba_layers""",
    "v1.metrics.cache_hit_source": "CacheHitSource",
}
FOR_LOADER = {
    "model_executor.model_loader.default_loader:DefaultModelLoader": "load_weights get_all_weights",
}
FOR_SLEEP = {
    "device_allocator": "get_mem_allocator_instance",
    "device_allocator:AllocationData": "handle tag is_asleep",
    "device_allocator.sleep_mode_backend:SleepModeBackend": "suspend resume",
}


def _lacking(needs: Needs) -> Iterator[str]:
    for place, names in needs.items():
        module, _, kind = place.partition(":")
        try:
            owner = importlib.import_module(f"vllm.{module}")
            owner = getattr(owner, kind) if kind else owner
        except (ImportError, AttributeError):
            yield f"vllm.{module}.{kind}".rstrip(".")
            continue
        fields = getattr(owner, "__dataclass_fields__", ())
        absent = (name for name in names.split() if not (hasattr(owner, name) or name in fields))
        yield from (f"{kind or module}.{name}" for name in absent)


def require(needs: Needs) -> None:
    version = importlib.import_module("vllm").__version__
    release, oldest = tuple(map(int, re.findall(r"\d+", version)[:2])), ".".join(map(str, OLDEST))
    # A build from source may have no number, or setuptools' 0.1.dev.
    if release < OLDEST and "dev" not in version:
        raise UnsupportedError(f"flashstore needs vLLM {oldest} or later, and this is {version}")
    if lacking := list(_lacking(needs)):
        raise UnsupportedError(
            f"flashstore needs {', '.join(lacking)}, which vLLM {version} lacks: install a newer "
            "flashstore, or a release of vLLM that docs/vllm.md lists as tested"
        )
