"""What the tests in a running vLLM share."""

import random
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[3] / "bench"))

from vllm_server import ENVIRONMENT, Server, connector

__all__ = ["ENVIRONMENT", "Server", "assert_same", "connector", "story"]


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
