"""Building SGLang's prefix cache around our host pools, or refusing to start."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sglang.srt.mem_cache.hicache_storage import PoolName
from sglang.srt.mem_cache.hybrid_cache import hybrid_pool_assembler as assembler
from sglang.srt.mem_cache.pool_host.group import HostPoolGroup
from sglang.srt.mem_cache.registry import create_unified_radix_cache
from sglang.srt.mem_cache.unified_cache.component_type import ComponentType
from sglang.srt.mem_cache.unified_radix_cache import UnifiedRadixCache
from sglang.srt.runtime_context import get_disagg, get_memory, get_parallel

from flashstore._errors import InvalidError, UnsupportedError
from flashstore.sglang._controller import Controller, check_backend
from flashstore.sglang._host_pool import HostPools, SealedHostPool
from flashstore.sglang._identity import Identity
from flashstore.sglang._layout import kinds_of
from flashstore.sglang._metrics import Metrics
from flashstore.sglang._release import wrap
from flashstore.sglang._settings import Settings

_COMPONENTS = {
    PoolName.KV: ComponentType.FULL,
    PoolName.SWA: ComponentType.SWA,
    PoolName.MAMBA: ComponentType.MAMBA,
}


def create_cache(context: Any) -> Any:
    if not context.enable_hierarchical_cache:
        raise InvalidError("--radix-cache-backend flashstore needs --enable-hierarchical-cache")
    if unsupported := list(_unsupported(context)):
        raise UnsupportedError(f"flashstore does not support {', '.join(unsupported)}")
    kinds_of(context.params, context.is_hybrid_ssm)  # refuses a layout before SGLang builds on it
    settings = _settings()
    allocator = context.params.token_to_kv_pool_allocator

    def room() -> list[int]:
        pools = (entry.host_pool for entry in cache.host_pool_group.entries)
        on_device = getattr(allocator, "full_attn_allocator", allocator)
        return [each.available_size() for each in (on_device, *pools)]

    identity = Identity(_runners(context), is_cache_empty=lambda: room() == all_room)
    identity.watch_weights()
    assembler.register_stack_strategy(_Strategy(settings, identity))
    # A drafter's KV is in our pages, so it needs no host pool of SGLang's.
    wrap(assembler, "build_hicache_draft_sidecars", lambda *_, **__: ([], []))
    cache = create_unified_radix_cache(context, cache_class=_Cache)
    for entry in cache.host_pool_group.entries:
        if not isinstance(entry.host_pool, SealedHostPool):
            raise UnsupportedError(f"SGLang built a plaintext {type(entry.host_pool).__name__}")
    all_room = room()

    controller, parallel = cache.cache_controller, get_parallel()
    if cache.metrics_collector:
        cache.metrics = Metrics(controller.storage_host_pool.shared, cache.metrics_collector.labels)
    # Otherwise what a rank computes reaches ranks that do not load with it.
    if parallel.pp_size == 1 and parallel.attn_tp_size == parallel.tp_size:
        from sglang.srt.managers.scheduler import Scheduler

        wrap(Scheduler, "run_batch", controller.run_and_check)
    return cache


def _unsupported(context: Any) -> Iterator[str]:
    """Yields the features in use that would keep KV in plaintext on the host, send it unchecked, or
    bypass our pool."""
    memory = get_memory()
    flags = ("enable_unified_memory", "enable_hisparse", "enable_lmcache", "enable_flexkv")
    yield from (f"--{flag.replace('_', '-')}" for flag in flags if getattr(memory, flag))
    found = {
        "a disabled radix cache": context.disable_radix_cache,
        "--disaggregation-mode": get_disagg().disaggregation_mode != "null",
        "--disaggregation-decode-retraction-backup host_pool": (
            get_disagg().disaggregation_decode_retraction_backup == "host_pool"
        ),
        "--dcp-size": get_parallel().dcp_enabled,
    }
    yield from (name for name, is_on in found.items() if is_on)


def _settings() -> Settings:
    memory = get_memory()
    given, *_ = Controller.parse_storage_backend_extra_config(
        memory.hicache_storage_backend_extra_config
    )
    if memory.hicache_storage_backend:
        check_backend(memory.hicache_storage_backend, given)
    settings = Settings.of(given)
    if (settings.store or settings.tier_location) and not memory.hicache_storage_backend:
        raise InvalidError("flashstore's tier needs --hicache-storage-backend dynamic")
    return settings


def _runners(context: Any) -> list[Any]:
    worker, params = context.tp_worker, context.params
    if not params.mtp_draft_device_pools and not params.sidecar_draft_device_pools:
        return [worker.model_runner]
    if not hasattr(worker, "flashstore_drafter"):
        raise UnsupportedError("flashstore cannot find the model that computes the drafter's KV")
    return [worker.model_runner, *worker.flashstore_drafter._draft_model_runners()]


class _Cache(UnifiedRadixCache):
    metrics: Metrics | None = None

    @property
    def hicache_storage_pass_prefix_keys(self) -> bool:
        """The tier needs each page's parent, to evict tails first."""
        return True

    @hicache_storage_pass_prefix_keys.setter
    def hicache_storage_pass_prefix_keys(self, _: bool) -> None:
        pass

    def check_hicache_events(self) -> None:
        super().check_hicache_events()
        if self.metrics:
            self.metrics.update(self.cache_controller.storage_backend)


def _entry(pool: SealedHostPool, cache: Any, allocator: Any, layer_count: int) -> Any:
    name, options = pool.kind.name, dict[str, Any]()
    if name != PoolName.KV:
        rows, evict = (
            (allocator.swa_attn_allocator, assembler._evict_swa_for_device_alloc)
            if name == PoolName.SWA
            else (allocator.state_slots, assembler._evict_mamba_for_device_alloc)
        )
        options = {
            "host_evict_fn": lambda count: cache.evict_host(count, _COMPONENTS[name]),
            "device_evict_fn": partial(evict, cache),
            "device_alloc_fn": rows.alloc,
            "device_free_fn": rows.free,
        }
    return assembler.build_pool_entry(
        name=name,
        host_pool=pool,
        device_pool=pool.device_pool,
        layer_mapping={layer: band for band, layer in enumerate(pool.rows.bands())},
        transfer_layer_id_max=layer_count,
        is_anchor=name == PoolName.KV,
        **options,
    )


class _Strategy(assembler.StackStrategy):
    def __init__(self, settings: Settings, identity: Identity) -> None:
        self._settings, self._identity = settings, identity

    def matches(self, kvcache: Any, components: set[Any]) -> bool:
        """This strategy always matches, so that none of SGLang's gets to build a plaintext pool."""
        return True

    def build(self, *, cache: Any, kvcache: Any, params: Any, server_args: Any, **rest: Any) -> Any:
        has_state = ComponentType.MAMBA in cache.components
        kinds = kinds_of(params, has_state)
        if unknown := set(cache.components) ^ {_COMPONENTS[kind.name] for kind in kinds}:
            raise UnsupportedError(f"flashstore does not support a cache of {unknown.pop().name}")
        allocator, memory = params.token_to_kv_pool_allocator, get_memory()
        layer_count = 1 + max(layer for kind in kinds for layer, _ in kind.tensors)
        if has_state:
            last = max(allocator.state.pool.mamba_layer_ids)
            layer_count = max(layer_count, 1 + last - kvcache.start_layer)
        pools = HostPools(kinds, self._settings, self._identity).pools
        group = HostPoolGroup([_entry(pool, cache, allocator, layer_count) for pool in pools])
        controller = Controller(
            allocator,
            group,
            params.page_size,
            params.tp_cache_group,
            attn_cp_group=params.attn_cp_cache_group,
            attn_tp_group=params.attn_tp_cache_group,
            pp_group=params.pp_cache_group,
            write_policy=memory.hicache_write_policy,
            io_backend=memory.hicache_io_backend,
            host_memory_mode=memory.hicache_host_memory_mode,
            transfer_layer_id_max=layer_count,
            **rest,
        )
        return assembler.StackBuildResult(
            host_pool_group=group,
            cache_controller=controller,
            component_host_pools={_COMPONENTS[pool.kind.name]: pool for pool in pools},
            loads_state_layer_wise=has_state,
            pools_desc=f"{' + '.join(group.entry_map).upper()}, sealed by flashstore",
        )
