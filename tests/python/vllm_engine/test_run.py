"""`vllm serve` on the CPU under `flashstore run`, with the real CRIU."""

import sys
from pathlib import Path

import pytest
from serving import connector

BENCH = Path(__file__).parents[3] / "bench/run"
sys.path.append(str(BENCH))

import model  # noqa: E402
import resuming  # noqa: E402

SHAPES = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 512,
}


def test_answers_after_a_resume_with_its_prefix_cache_warm(tmp_path):
    if problem := resuming.flashstore("doctor")["run_problem"]:
        pytest.skip(problem)
    options = {
        "dtype": "float32",
        "enforce_eager": True,
        "block_size": 32,
        "max_model_len": 256,
        "kv_cache_memory_bytes": 32 << 20,
        "kv_transfer_config": connector(
            pool_bytes="64MiB", weights="random", store=str(tmp_path / "tier"), tier_bytes="1GiB"
        ),
    }
    config = model.write_config(tmp_path / "model", SHAPES)
    found = resuming.serve_and_resume(config, tmp_path, options, 200, 4)
    print(found)
    assert found["clients_that_saw_no_error"] == 4
    assert found["same_tokens"] and found["distinct_tokens"] > 1
    assert found["cached_tokens"] == [192, 192]
    assert found["second_checkpoint"]["stored_bytes"] < found["checkpoint"]["stored_bytes"] / 2
