"""Refuses, by name, the models and settings under which blocks could not be offloaded safely."""

from collections.abc import Iterator
from typing import Any

from vllm.config import VllmConfig
from vllm.v1.kv_cache_interface import KVCacheConfig

from flashstore._errors import UnsupportedError

# Their blocks never change once they are full, and depend only on the tokens up to their end. For
# recurrent state that holds of the blocks that vLLM has given a hash.
KINDS = {
    *("AttentionSpec", "MLAAttentionSpec", "SlidingWindowMLASpec", "MambaSpec", "MambaManager"),
    *("FullAttentionSpec", "SlidingWindowSpec", "ChunkedLocalAttentionSpec"),
    *("FullAttentionManager", "SlidingWindowManager", "ChunkedLocalAttentionManager"),
    "CircularBufferSpec",
}


def specs_of(group: Any) -> dict[str, Any]:
    """Returns each layer's spec. Older releases have one spec for a group, which may wrap those of
    its layers."""
    whole = getattr(group, "kv_cache_spec", group)
    return getattr(whole, "kv_cache_specs", None) or dict.fromkeys(group.layer_names, whole)


def holds_state(group: Any) -> bool:
    return any(type(spec).__name__ == "MambaSpec" for spec in specs_of(group).values())


def is_rebuilt(group: Any) -> bool:
    """Whether vLLM does without the group's blocks after a hit. A ring of keys that wait to be
    compressed is empty where a block ends, and DeepSeek-V4.1 computes its window again."""
    return all(
        type(spec).__name__ == "CircularBufferSpec" or getattr(spec, "prefix_replay_tokens", 0)
        for spec in specs_of(group).values()
    )


def holds_checkpoints(group: Any) -> bool:
    """Whether the group is stored only at the few places where vLLM's own cache keeps it. The
    windows of DeepSeek-V4 are, since they take hundreds of times the bytes of its attention."""
    kinds = {type(spec).__name__ for spec in specs_of(group).values()}
    return bool(kinds & {"MambaSpec", "SlidingWindowMLASpec"}) and not is_rebuilt(group)


def _obstacles_to_state(config: VllmConfig, group: Any) -> Iterator[str]:
    layer = f"the recurrent state of layer {group.layer_names[0]!r}"
    mode = getattr(config.cache_config, "mamba_cache_mode", "align")
    if mode != "align":
        yield f"{layer} and --mamba-cache-mode {mode}: use align"
    for option in ("use_replayssm", "use_kda_recoverssm"):
        if getattr(config.cache_config, option, False):
            yield f"{layer} and --{option.replace('_', '-')}"


def _obstacles(config: VllmConfig, cache: KVCacheConfig) -> Iterator[str]:
    algorithm = config.cache_config.prefix_caching_hash_algo
    if not algorithm.startswith("sha256"):
        yield f"--prefix-caching-hash-algo {algorithm}, whose hashes can collide: use sha256"
    if config.parallel_config.prefill_context_parallel_size > 1:
        yield "--prefill-context-parallel-size"
    if config.parallel_config.distributed_executor_backend == "external_launcher":
        yield "--distributed-executor-backend external_launcher, whose schedulers would disagree"
    if config.model_config.is_diffusion:
        yield "a diffusion model"
    if config.model_config.pooler_config and not config.model_config.is_prefix_caching_supported:
        yield "a way of pooling that needs every token's hidden state"
    if not cache.kv_cache_groups:
        yield "a model that has no KV cache"
    layers = config.compilation_config.static_forward_context  # a rank has its own here
    for group in cache.kv_cache_groups:
        if not group.layer_names:
            yield "a stage of the pipeline that lacks one of the model's kinds of attention"
        for name, spec in specs_of(group).items():
            kinds = type(spec), getattr(group, "manager_cls", type(spec))
            if unknown := [kind.__name__ for kind in kinds if kind.__name__ not in KINDS]:
                yield f"layer {name!r}, which has a {unknown[0]}"
            elif getattr(spec, "non_causal", False):
                yield f"layer {name!r}, which attends to later tokens"
            elif hasattr(group, "manager_cls") and getattr(spec, "model_version", None):
                yield f"layer {name!r} of DeepSeek-V4, whose caches are known only from vLLM 0.32"
            elif name in layers and layers[name].get_attn_backend().get_name() == "CPU_MLA":
                yield "the attention backend CPU_MLA, which cannot go on from a cached prefix"
        if holds_checkpoints(group) and not config.cache_config.enable_prefix_caching:
            name = group.layer_names[0]
            yield f"layer {name!r}, of which vLLM keeps no copies: add --enable-prefix-caching"
        if holds_state(group):
            yield from _obstacles_to_state(config, group)
    for number, group in enumerate(cache.kv_cache_groups):
        is_reused = number in cache.prefix_cacheable_group_ids
        if group.host_resident or not (is_reused or is_rebuilt(group)):
            yield f"layer {group.layer_names[0]!r}, whose blocks vLLM does not let anyone reuse"


def require_offloadable(config: VllmConfig, cache: KVCacheConfig) -> None:
    if obstacle := next(_obstacles(config, cache), None):
        raise UnsupportedError(f"flashstore cannot offload the KV cache with {obstacle}")
