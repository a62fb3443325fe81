"""Small random models. Each function saves one in the folder "model", and returns the options that
SGLang needs for it here."""

from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

TINY = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,
}
LATENT = {
    **{"kv_lora_rank": 32, "q_lora_rank": None, "v_head_dim": 32, "num_key_value_heads": 4},
    **{"qk_nope_head_dim": 32, "qk_rope_head_dim": 16},
    **{"first_k_dense_replace": 2, "moe_layer_freq": 1},
    "rope_parameters": {
        "rope_type": "yarn",
        "factor": 2.0,
        "original_max_position_embeddings": 256,
    },
}
# Triton's interpreter takes its time for each head.
ONE_HEAD = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
TRITON = ["--attention-backend", "triton", "--triton-attention-num-kv-splits", 1]
WINDOW = 32


def save(kind="llama", seed=1, folder="model", **more):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **TINY | more)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return Path(folder).resolve()


def windows():
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW}
    save("olmo3", **ONE_HEAD | layers, hidden_size=32)
    return [*TRITON, "--swa-full-tokens-ratio", 1]


def convolutions():
    save("lfm2", layer_types=["full_attention", "conv"], block_dim=128, conv_dim=128)
    return ["--max-mamba-cache-size", 12, "--page-size", 1]


def delta_net(**more):
    layers = {
        "layer_types": ["linear_attention", "full_attention"],
        "full_attention_interval": 2,
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 32),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 1),
    }
    save("qwen3_5_text", **ONE_HEAD | layers | more)
    # Its kernels refuse float32, and the interpreter has no bfloat16.
    return ["--max-mamba-cache-size", 24, "--dtype", "float16"]


def delta_net_with_mtp():
    options = delta_net(mtp_num_hidden_layers=1)
    weights = load_file(file := "model/model.safetensors")
    head = {
        f"mtp.layers.0.{name.partition('layers.1.')[2]}": tensor.flip(0)
        for name, tensor in weights.items()
        if "layers.1." in name
    }
    norms = ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")
    head |= {f"mtp.{name}.weight": torch.zeros(128) for name in norms}
    save_file(weights | head | {"mtp.fc.weight": torch.randn(128, 256) / 16}, file)
    return [*options, *TRITON, *drafts("NEXTN")]


def sparse():
    index = {"index_topk": 16, "index_n_heads": 1, "index_head_dim": 128, "q_lora_rank": 32}
    save("deepseek_v32", **LATENT | index)
    return ["--attention-backend", "dsa", "--max-total-tokens", 384]


def eagle(seed=2):
    save(seed=seed, folder="draft", num_hidden_layers=1, **ONE_HEAD)
    weights = load_file(file := "draft/model.safetensors")
    own = {n.removeprefix("model."): t for n, t in weights.items() if "layers" in n}
    del own["layers.0.input_layernorm.weight"]
    save_file(own | {"fc.weight": torch.randn(128, 256) / 16, "fc.bias": torch.zeros(128)}, file)
    config = Path("draft/config.json")
    config.write_text(config.read_text().replace("ForCausalLM", "ForCausalLMEagle"))
    save(**ONE_HEAD)
    return [*TRITON, *drafts("EAGLE"), "--speculative-draft-model-path", "draft"]


def drafts(algorithm):
    return [
        *("--speculative-algorithm", algorithm, "--speculative-num-steps", 2),
        *("--speculative-eagle-topk", 1, "--speculative-num-draft-tokens", 3),
    ]
