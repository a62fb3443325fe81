"""All that decides a block's bytes and that vLLM's block hashes leave out."""

import copy
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import huggingface_hub
import vllm.config.utils
from vllm.config import LoadConfig, ModelConfig, VllmConfig
from vllm.logger import init_logger
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.request import Request

from flashstore._errors import InvalidError
from flashstore.kv import Namespace
from flashstore.kv._naming import architecture, describe, hardware, scales_with_length
from flashstore.kv._weight_files import files_at, outline
from flashstore.vllm._layout import Layout
from flashstore.vllm._settings import Settings
from flashstore.vllm._support import holds_state, specs_of
from flashstore.vllm._versions import Adapter, digest, version_of_files

logger = init_logger("vllm.flashstore")

# Other loaders make weights up, or take them from elsewhere than the model's own files.
FILE_FORMATS = {
    *("auto", "hf", "safetensors", "fastsafetensors", "instanttensor", "mistral", "pt", "npcache"),
    *("bitsandbytes", "gguf", "sharded_state", "runai_streamer", "flashstore"),
}
MEDIA_SETTINGS = (
    *("mm_processor_kwargs", "media_io_kwargs", "mm_encoder_attn_dtype"),
    *("video_pruning_rate", "video_pruning_method"),
)
# vLLM compiles by these too, but they decide no KV, or only through the weights, which have a name
# of their own. A setting that is not listed counts, so one that a later release adds does too.
IDLE_MODEL_SETTINGS = (
    *("model", "model_weights", "revision", "trust_remote_code", "allow_deprecated_quantization"),
    *("max_logprobs", "generation_config", "override_generation_config", "renderer_num_workers"),
    *("enable_sleep_mode", "sleep_mode_backend", "sleep_preserve_parameter_names"),
    *("sleep_mode_offload_cudagraph", "enable_nccl_comm_suspend", "enable_cumem_allocator"),
    *("enable_prompt_embeds", "max_model_len", "hf_config", "hf_text_config"),
)
IDLE_LORA_SETTINGS = ("max_loras", "max_cpu_loras", "max_lora_rank")
# What a page's bytes mean, where its tensor's shape does not say.
SPEC_FIELDS = (
    *("block_size", "shapes", "dtypes", "cache_dtype_str", "kv_quant_mode"),
    "bounded_replay",
)


def config_hash(config: Any) -> str:
    """Hashes everything in one of vLLM's configurations that decides what the model computes."""
    if hasattr(config, "compute_hash"):
        return str(config.compute_hash())
    return str(vllm.config.utils.hash_config(config))


def weights_version(model: ModelConfig, load: LoadConfig, setting: str) -> str:
    """Returns a Hub's commit, or a summary of the local files. If neither is known, the error tells
    the user to name the weights in `setting`."""
    version = None
    if load.load_format in FILE_FORMATS and not model.model_weights:
        path = Path(model.model)
        commit = getattr(model.revision, "resolved", model.revision) or ""
        if path.exists():
            version = version_of_files(path)
        elif re.fullmatch("[0-9a-f]{40}", commit):
            version = str(commit)
    if not version:
        raise InvalidError(
            f"flashstore cannot tell which version of the weights of {model.model!r} the load "
            f'format {load.load_format!r} gives: name it, with "weights" in {setting}'
        )
    return version


def ranks_hold_all_weights(config: VllmConfig) -> bool:
    """Whether the tensors of the ranks' models hold all the weights. They do not if other engines'
    ranks have some of the experts, or if layers that are prefetched from the host share their
    tensors."""
    shares_experts = config.model_config.is_moe and config.parallel_config.data_parallel_size > 1
    return not shares_experts and not config.offload_config.prefetch.offload_group_size


def _source(model: ModelConfig) -> str:
    return f"{os.path.normpath(model.model)}@{getattr(model.revision, 'resolved', model.revision)}"


def first_weights(config: VllmConfig, settings: Settings, sees_all: bool) -> str:
    """Returns what names the weights that the server starts with, beside their fingerprint."""
    name, load = settings.weights, config.load_config
    if not name and settings.store and not sees_all:
        extra = load.model_loader_extra_config if load.load_format == "flashstore" else {}
        setting = "kv_connector_extra_config"
        name = extra.get("weights") or weights_version(config.model_config, load, setting)
    if not name or sees_all:
        return name or ""
    # Two models may both be a "v1", and differ only where no fingerprint sees.
    draft = _draft(config)
    models = (config.model_config, draft) if draft else (config.model_config,)
    outlines = [outline(file) for each in models for file in files_at(Path(each.model))]
    return digest(name, *map(_source, models), outlines)


def _hash_without(config: Any, names: Iterable[str]) -> str:
    reduced = copy.copy(config)
    vars(reduced).update((name, None) for name in names if hasattr(config, name))
    return config_hash(reduced)


def _depends_on_length(model: ModelConfig) -> bool:
    """--max-model-len also limits how media are sampled."""
    media = model.multimodal_config and not model.multimodal_config.language_model_only
    return bool(media or scales_with_length(model))


def _draft(config: VllmConfig) -> ModelConfig | None:
    """Returns the drafter's model. Methods that look drafts up in the prompt have none."""
    draft = config.speculative_config and config.speculative_config.draft_model_config
    return None if draft is config.model_config else draft


def _model(config: VllmConfig) -> dict[str, object]:
    model, draft, lora = config.model_config, _draft(config), config.lora_config
    media = [getattr(model.multimodal_config, name, None) for name in MEDIA_SETTINGS]
    return {
        "config": digest(architecture(model)),
        "settings": _hash_without(model, IDLE_MODEL_SETTINGS),
        # Only transformers' implementation runs the code that comes with a model.
        "code": model.trust_remote_code and model.using_transformers_backend() and _source(model),
        "max_model_len": model.max_model_len if _depends_on_length(model) else "any",
        "media": model.multimodal_config and digest(json.dumps(media, sort_keys=True, default=str)),
        "draft": draft
        and digest(
            config.speculative_config.method,
            architecture(draft),
            _hash_without(draft, IDLE_MODEL_SETTINGS),
        ),
        "lora": lora and _hash_without(lora, IDLE_LORA_SETTINGS),
    }


def _layout(config: VllmConfig, cache: KVCacheConfig, layout: Layout) -> dict[str, object]:
    layers, parallel = config.compilation_config.static_forward_context, config.parallel_config
    specs = {n: s for group in cache.kv_cache_groups for n, s in specs_of(group).items()}
    backends = [layers[name].get_attn_backend().get_name() for name in specs if name in layers]
    has_state = any(map(holds_state, cache.kv_cache_groups))
    return {
        "vllm": vllm.__version__,
        "hardware": hardware(layout.device),
        "backend": "+".join(dict.fromkeys(backends)),
        "pages": digest(
            backends,
            layout.description,
            [[getattr(spec, name, None) for name in SPEC_FIELDS] for spec in specs.values()],
            has_state and os.environ.get("VLLM_SSM_CONV_STATE_LAYOUT"),
            parallel.decode_context_parallel_size,
            parallel.cp_kv_cache_interleave_size,
        ),
    }


def namespace(
    config: VllmConfig, cache: KVCacheConfig, settings: Settings, layout: Layout, shard: str
) -> Namespace:
    """Also logs its parts, so that the logs of two servers show why they share no pages."""
    of_model, of_layout = _model(config), _layout(config, cache, layout)
    dtype = f"{config.model_config.dtype} {config.cache_config.cache_dtype}"
    space = Namespace(
        model=digest(of_model),
        dtype=dtype,
        layout=digest(of_layout),
        shard=shard,
        tenant=settings.tenant,
    )
    logger.info("%s", describe(space, of_model | of_layout | {"dtypes": dtype, "shard": shard}))
    return space


def adapter(lora_path: str) -> Adapter | None:
    """Finds an adapter's files where the ranks will look for them, without asking a Hub."""
    folder = Path(lora_path).expanduser()
    if folder.exists():
        return Adapter.of(folder.absolute())
    try:
        found = huggingface_hub.try_to_load_from_cache(lora_path, "adapter_config.json")
    except ValueError:
        return None
    return Adapter.of(Path(found).parent) if isinstance(found, str) else None


def hashed_tokens(config: VllmConfig, request: Request) -> int:
    """Returns how many of the request's first tokens have hashes that cover their contents. With
    its own caches off, vLLM numbers media instead of hashing them, and a client may give media any
    name."""
    media = config.model_config.multimodal_config
    are_hashed = config.cache_config.enable_prefix_caching or (
        media and media.mm_processor_cache_gb
    )
    for feature in request.mm_features or ():
        if not are_hashed or not re.search("(^|:)[0-9a-f]{64,}$", feature.identifier):
            return int(feature.mm_position.offset)
    return int(request.num_tokens)
