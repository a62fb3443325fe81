"""What flashstore overrides, wraps or relies on in SGLang."""

from collections.abc import Callable
from typing import Any

from flashstore._errors import UnsupportedError
from flashstore.kv._release import require_release

OLDEST = 1, 0
NEEDS = {
    "srt.managers.scheduler:Scheduler": "run_batch",
    "srt.managers.scheduler_components.weight_updater": "SchedulerWeightUpdaterManager",
    "srt.mem_cache.device_pool_info": "IndexKeyBufferInfo MHABufferInfo MLABufferInfo",
    "srt.mem_cache.hicache_storage:HiCacheStorage": """
        register_mem_pool_host requires_rank_local_backup batch_exists batch_get_v1 batch_set_v1
        batch_exists_v2 batch_get_v2 batch_set_v2""",
    "srt.mem_cache.hicache_storage:PoolTransferResult": "restorable_prefix_pages",
    "srt.mem_cache.hybrid_cache.hybrid_cache_controller:HybridCacheController": """
        attach_storage_backend register_host_pool_entry move_indices _l2_load_transfers""",
    "srt.mem_cache.hybrid_cache.hybrid_pool_assembler": """
        register_stack_strategy build_pool_entry build_hicache_draft_sidecars
        _evict_swa_for_device_alloc _evict_mamba_for_device_alloc""",
    "srt.mem_cache.pool_host.base:HostKVCache": """
        init_kv_buffer backup_from_device_all_layer load_to_device_per_layer
        prepare_transfer_indices free clear destroy""",
    "srt.mem_cache.registry": "create_unified_radix_cache",
    "srt.mem_cache.unified_radix_cache:UnifiedRadixCache": "check_hicache_events",
    "srt.speculative.base_spec_worker:BaseSpecWorker": "_draft_model_runners",
}


def require() -> None:
    require_release("SGLang", OLDEST, NEEDS)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Has `wrapper` called in place of a class's or a module's function, with that function and its
    arguments. SGLang's registry only logs a hook that it cannot apply."""
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    before = getattr(owner, name, None)
    path = f"{owner.__module__}.{owner.__name__}" if isinstance(owner, type) else owner.__name__
    HookRegistry.register(f"{path}.{name}", wrapper, HookType.AROUND)
    HookRegistry.apply_hooks()
    if getattr(owner, name, None) is before:
        raise UnsupportedError(f"flashstore cannot wrap {path}.{name}")
