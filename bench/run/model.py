"""A model with the shapes of Qwen2.5-7B and random weights, and prompts for it."""

import json
import random
from pathlib import Path
from typing import Any

SHAPES = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
}
KV_BYTES_PER_TOKEN = 28 * 2 * 4 * 128 * 2


def write_config(folder: Path, shapes: dict[str, int]) -> Path:
    folder.mkdir(exist_ok=True)
    kind = {"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2", "torch_dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(kind | shapes))
    return folder


def gpu_options(kv_bytes: int, prompt_tokens: int) -> dict[str, Any]:
    return {
        "kv_cache_memory_bytes": kv_bytes,
        "gpu_memory_utilization": 0.3,  # only what vLLM wants to find free at its start
        "max_model_len": prompt_tokens + 512,
        "max_num_seqs": 64,
        "attention_backend": "FLASH_ATTN",
        "compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"},
    }


def prompt(seed: int, tokens: int) -> list[int]:
    return random.Random(seed).choices(range(3, 500), k=tokens)


class Lively:
    """A worker extension. vLLM's dummy weights are so small that no token depends on the cache."""

    def draw_weights(self: Any) -> None:
        import torch

        generator = torch.Generator(self.device).manual_seed(0)
        for name, weight in self.get_model().named_parameters():
            if weight.dim() > 1:
                weight.data.normal_(std=weight.shape[-1] ** -0.5, generator=generator)
            elif "norm" in name:
                weight.data.fill_(1)


OPTIONS = {
    "load_format": "dummy",
    "skip_tokenizer_init": True,
    "worker_extension_cls": "model.Lively",
}
