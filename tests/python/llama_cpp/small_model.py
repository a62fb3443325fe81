"""Downloads SmolLM2-135M-Instruct, and writes it as llama.cpp reads it."""

import json
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import snapshot_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config, tokenizer):
    numbers, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(numbers, key=numbers.get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template("chatml")


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_a_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        assert tensor["dtype"] == "BF16"
        bits = numpy.frombuffer(tensor["data"], numpy.uint16).astype(numpy.uint32) << 16
        values = bits.view(numpy.float32).reshape(tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring channels together, and transformers a head's halves.
            halves = values.reshape(-1, 2, half_a_head, values.shape[1])
            values = halves.transpose(0, 2, 1, 3).reshape(values.shape)
        values = values.astype(numpy.float16) if values.ndim == 2 else values
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)


def write(path, name, sliding_window=None, split_max_tensors=0):
    folder = Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())
    # Cohere's second architecture has the same tensors but one, and two caches.
    architecture = "cohere2" if sliding_window else "llama"
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split_max_tensors)
    writer.add_name(name)
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_text()))
    add_weights(writer, config, folder / "model.safetensors")
    if sliding_window:
        writer.add_sliding_window(sliding_window)
        writer.add_logit_scale(1.0)
        writer.add_layer_norm_eps(config["rms_norm_eps"])
        writer.tensors[0] = {
            key: t for key, t in writer.tensors[0].items() if "ffn_norm" not in key
        }
    finish(writer)
    return path


def write_adapter(path, seed):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 2)
    for half, shape in ("a", (2, 576)), ("b", (192, 2)):
        values = numpy.random.default_rng(seed).normal(0, 0.01, shape).astype(numpy.float32)
        writer.add_tensor(f"blk.0.attn_k.weight.lora_{half}", values)
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
