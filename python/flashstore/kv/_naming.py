"""The parts of a namespace that every engine has."""

import json
import platform
import re
from collections.abc import Mapping
from typing import Any

import torch

from flashstore.kv._batch import Namespace

# Of a model's config.json. SGLang adds the last.
_IDLE_KEYS = ("_name_or_path", "transformers_version", "context_len")


def _without_idle_keys(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {str(k): _without_idle_keys(v) for k, v in value.items() if k not in _IDLE_KEYS}


def architecture(model: Any) -> str:
    """Takes an engine's configuration of a model, and returns transformers' part of it as JSON."""
    both = [_without_idle_keys(each.to_dict()) for each in (model.hf_config, model.hf_text_config)]
    return json.dumps(both, sort_keys=True, default=str)


def scales_with_length(model: Any) -> bool:
    """Whether the longest allowed context can change the KV of a given token. It chooses LongRoPE's
    factors, scales dynamic RoPE, turns on Llama 4's temperature, and may stand for the length that
    YaRN started from."""
    text = architecture(model)
    kinds = r'"(rope_)?type": "(longrope|su|dynamic)"|"model_type": "llama4'
    is_open = '"yarn"' in text and '"original_max_position_embeddings"' not in text
    return is_open or bool(re.search(kinds, text))


def hardware(device: torch.device) -> object:
    """Describes the hardware, since kernels pack a block's contents to suit it."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)
    has_amx = torch.cpu._is_amx_tile_supported()
    return platform.machine(), torch.backends.cpu.get_cpu_capability(), has_amx


def describe(space: Namespace, parts: Mapping[str, object]) -> str:
    """Returns a line for the log, so that the logs of two servers show why they share no pages."""
    shown = ", ".join(f"{name}={value}" for name, value in parts.items() if value)
    shortened = re.sub(r"\b([0-9a-f]{8})[0-9a-f]{56}\b", r"\1", shown)
    return f"flashstore: KV namespace {space.id:016x}: {shortened}, tenant={space.tenant!r}"
