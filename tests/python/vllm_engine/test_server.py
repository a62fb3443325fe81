"""`vllm serve` with real models."""

import shutil
from pathlib import Path

import pytest
from helpers import flip_a_bit_in_the_largest_file
from huggingface_hub import snapshot_download
from serving import FRUGAL, Server, assert_same, connector, require_ranks, story
from transformers import AutoTokenizer

BLOCK = 32
PROMPT = 6 * BLOCK + 10
HELD = 6 * BLOCK


def local_copy(name):
    files = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    return shutil.copytree(files, Path("model").absolute())


def options(block_bytes, ranks):
    """vLLM has room for one prompt, and the pool for two."""
    return FRUGAL | {
        "dtype": "float32",
        "enforce_eager": True,
        "block_size": BLOCK,
        "max_model_len": 7 * BLOCK,
        "num_gpu_blocks_override": 8,
        "kv_cache_memory_bytes": 100 << 20,
        "max_num_batched_tokens": 4 * BLOCK,
        "max_num_seqs": 2,
        "tensor_parallel_size": ranks,
        "load_format": "flashstore",
        "model_loader_extra_config": {"store": "store", "weights": "first"},
        "kv_transfer_config": connector(
            pool_bytes=12 * block_bytes // ranks,
            store="store",
            tier_bytes="1GiB",
            tier_delay_ms=50,
            tier_refresh_ms=50,
            tier_timeout_ms=60_000,
        ),
    }


@pytest.mark.parametrize(
    ("name", "block_bytes", "ranks"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 30 * 2 * 192 * 4 * BLOCK, 1),
        # SmolLM2's nine heads cannot be halved.
        ("distilbert/distilgpt2", 6 * 2 * 768 * 4 * BLOCK, 2),
    ],
    ids=["one rank", "two ranks"],
)
def test_prefixes_outlast_eviction_tampering_and_a_kill(name, block_bytes, ranks, tmp_path):
    require_ranks(ranks)
    model = local_copy(name)
    tokenizer = AutoTokenizer.from_pretrained(model)
    prompts = [story(tokenizer, seed, PROMPT) for seed in range(4)]

    def ask(number, **more):
        answer = server.complete(prompts[number], 6, **more)
        server.wait_for_tier()
        return answer

    def counted(*names):
        return [server.counter(f"flashstore_{name}") for name in names]

    with Server(model, tmp_path, options(block_bytes, ranks)) as server:
        assert server.log.count("weights loaded from their files") == ranks
        first = [ask(0)]
        flip_a_bit_in_the_largest_file("store/kv")
        first.append(ask(1))
        assert [answer.cached_tokens for answer in first] == [0, 0]

        # Evicted from vLLM, and back from the pool.
        assert_same(ask(0), first[0], HELD)
        assert counted("get_bytes", "tier_read_bytes") == [6 * block_bytes, 0]

        # Evicted from the pool too, and back from the tier.
        first += [ask(2), ask(3)]
        assert_same(ask(1), first[1], HELD)
        assert counted("tier_read_bytes")[0] >= 6 * block_bytes

        # One rank's page of the first prompt was changed there.
        assert_same(ask(0), first[0], HELD)  # vLLM counts them before they are loaded
        assert counted("failed_tags") == [1]
        assert "Recovered from KV load failure" in server.log
        assert "1 KV blocks could not be loaded" in server.log

    (model / "model.safetensors").unlink()
    with Server(model, tmp_path, options(block_bytes, ranks)) as server:
        assert server.log.count("weights restored from") == ranks
        for number in (3, 0, 1):
            assert_same(ask(number), first[number], HELD)
        assert counted("put_bytes", "failed_tags") == [0, 0]
        assert_same(ask(3, cache_salt="another tenant"), first[3], 0)
