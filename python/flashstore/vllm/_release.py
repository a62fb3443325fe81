"""Checks a release of vLLM by what it offers.

A hook that vLLM has renamed would simply never be called, and blocks could then be overwritten
while they are being stored. So each plug-in lists what it overrides, wraps or relies on.
"""

from flashstore.kv._release import Needs, require_release

OLDEST = 0, 32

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
    "v1.core.sched.scheduler:Scheduler": "_drain_deferred_frees",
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
FOR_UPDATES = {
    "model_executor.model_loader.reload.layerwise": """
        get_layerwise_info _get_original_loader _place_kernel_tensors""",
    "model_executor.model_loader.reload.meta": "restore_layer_on_meta to_meta_tensor",
    "model_executor.model_loader.reload.utils": "get_tensor_load_numel",
}


def require(needs: Needs) -> None:
    require_release("vLLM", OLDEST, needs)
