"""What the tests in a running vLLM share."""

import random
import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).parents[3] / "bench"))

from vllm_server import ENVIRONMENT, ON_GPU, Server, connector

__all__ = ["ENVIRONMENT", "ON_GPU", "Server", "assert_same", "connector", "story"]

# vLLM would want nearly all of a GPU to be free, however small its cache.
FRUGAL = {"gpu_memory_utilization": 0.02} if ON_GPU else {}


def require_ranks(count):
    if ON_GPU and torch.cuda.device_count() < count:
        pytest.skip(f"it needs {count} GPUs")


def story(tokenizer, seed, length):
    """Its continuation depends on what was said near its start."""
    draw = random.Random(seed)
    places = ["Paris", "Oslo", "Lima", "Cairo", "Tokyo", "Quito", "Delhi", "Rome"]
    facts = [f"Box {draw.randrange(1000)} went to {draw.choice(places)}." for _ in range(length)]
    ending = tokenizer.encode(" To repeat: " + facts[1].partition(" went")[0])
    return tokenizer.encode(" ".join(facts))[: length - len(ending)] + ending


def assert_same(answer, first, cached_tokens):
    assert answer.cached_tokens == cached_tokens
    assert answer.tokens == first.tokens
    assert answer.logprobs == pytest.approx(first.logprobs, abs=2e-3)
