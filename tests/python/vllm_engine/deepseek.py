"""Small random models of DeepSeek-V3.2, V4 and V4.1. The sizes of their heads are those that
vLLM's kernels take, and their prompts are longer than what the indices select."""

import json
import zlib
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from serving import ON_GPU
from small import VOCABULARY
from vllm import _custom_ops
from vllm.model_executor.layers.indexer_topk import SparseIndexerTopk
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.v1 import kv_cache_interface

COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 1024,
    "hidden_act": "silu",
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "num_attention_heads": 16,
    "q_lora_rank": 256,
    "qk_rope_head_dim": 64,
    "index_n_heads": 64,
    "index_head_dim": 128,
    "index_topk": 128,
    "moe_intermediate_size": 128,
    "n_routed_experts": 16,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "norm_topk_prob": True,
    "topk_method": "noaux_tc",
    "num_nextn_predict_layers": 1,
}
V3_2 = {
    "architectures": ["DeepseekV32ForCausalLM"],
    "model_type": "deepseek_v32",
    "num_hidden_layers": 2,
    "first_k_dense_replace": 3,
    "intermediate_size": 128,
    "num_key_value_heads": 16,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
}
V4 = {
    "architectures": ["DeepseekV4ForCausalLM"],
    "model_type": "deepseek_v4",
    "num_hidden_layers": 4,
    "compress_ratios": [0, 4, 128, 4],
    "sliding_window": 128,
    "num_key_value_heads": 1,
    "head_dim": 512,
    "o_groups": 2,
    "o_lora_rank": 128,
    "rope_parameters": {"rope_type": "default"},
    "compress_rope_theta": 160_000.0,
    "num_hash_layers": 0,
    "scoring_func": "sqrtsoftplus",
    "swiglu_limit": 10.0,
    "hc_mult": 4,
    "hc_sinkhorn_iters": 3,
    "hc_eps": 1e-6,
}
V4_1 = V4 | {
    "architectures": ["DeepseekV41ForCausalLM"],
    "model_type": "deepseek_v41",
    "compress_ratios": [0, 2, 1, 1],
    "text_config": {"rope_theta": 10_000.0},
    "kv_source_layer_ids": [1, 2],
    "index_source_layer_ids": [1, 2],
}
MTP = {"speculative_config": {"method": "mtp", "num_speculative_tokens": 1}}


@register_model_loader("seeded")
class Seeded(DummyModelLoader):
    """vLLM's own dummy weights are so small that no answer would depend on the cache."""

    def load_weights(self, model, model_config):
        for name, parameter in model.named_parameters():
            draw = torch.Generator().manual_seed(zlib.crc32(name.encode()))
            noise = torch.randn(parameter.shape, generator=draw, device="cpu", dtype=torch.float32)
            if parameter.dim() > 1:
                parameter.data.copy_(noise / (1 if "embed" in name else noise.shape[-1] ** 0.5))
            else:
                parameter.data.copy_(noise / 10 + name.endswith("norm.weight"))


@pytest.fixture(autouse=True)
def indices_in_order(monkeypatch):
    """vLLM's kernels list the tokens that they select in any order. That changes how attention
    rounds, and so two engines' answers."""

    def sort_after(owner, name, place):
        def select(*arguments):
            unsorted(*arguments)
            arguments[place].copy_(arguments[place].sort(descending=True).values)

        unsorted = getattr(owner, name)
        monkeypatch.setattr(owner, name, select)

    sort_after(_custom_ops, "top_k_per_row_prefill", 3)
    sort_after(SparseIndexerTopk, "forward", 4)


def write(config, block):
    if not ON_GPU or torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("vLLM's sparse attention needs a GPU, from Hopper on")
    if "compress_ratios" in config and not hasattr(kv_cache_interface, "SlidingWindowMLASpec"):
        pytest.skip("flashstore refuses DeepSeek-V4's caches as this release of vLLM has them")
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(COMMON | config))
    return {
        "load_format": "seeded",
        "dtype": "bfloat16",
        "block_size": block,
        "max_model_len": 10 * block,
        "max_num_batched_tokens": 3 * block - 9,  # a step may end within a checkpoint's window
        "kv_cache_memory_bytes": 256 << 20,
    }


def deepseek_v3_2():
    return write(V3_2, 64)


def deepseek_v3_2_in_fp8_with_mtp():
    return deepseek_v3_2() | MTP | {"kv_cache_dtype": "fp8_ds_mla"}


def deepseek_v4():
    return write(V4, 256) | {"kv_cache_dtype": "fp8"}


def deepseek_v4_with_mtp():
    return deepseek_v4() | MTP


def deepseek_v4_1():
    options = write(V4_1, 64) | {"kv_cache_dtype": "fp8", "language_model_only": True}
    # vLLM does not start this model without a tokenizer.
    words = tokenizers.models.WordLevel({str(each): each for each in range(VOCABULARY)}, "0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained("model")
    return options | {"skip_tokenizer_init": False, "tokenizer_mode": "hf"}


def deepseek_v4_1_without_replay():
    return deepseek_v4_1() | {"swa_bounded_replay": False}


KINDS = [deepseek_v3_2, deepseek_v3_2_in_fp8_with_mtp, deepseek_v4, deepseek_v4_with_mtp]
KINDS += [deepseek_v4_1, deepseek_v4_1_without_replay]
