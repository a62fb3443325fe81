"""Conversations that share prefixes, in too few blocks: seeded, with every answer checked."""

import random
from pathlib import Path

import pytest
from helpers import flip_a_bit_in_the_largest_file
from small import BLOCK, TIER, check, engine, make_model, tokens

WINDOW = {"sliding_window": 2 * BLOCK + 5}
CASES = {
    "full attention": ("llama", {}, {}),
    "without vLLM's prefix cache": ("llama", {}, {"enable_prefix_caching": False}),
    "sliding window": ("mistral", WINDOW, {"num_gpu_blocks_override": 12}),
    "both kinds": (
        "gemma2",
        WINDOW | {"attn_logit_softcapping": None},
        {"num_gpu_blocks_override": 24},
    ),
    "drafts": (
        "llama",
        {},
        {
            "speculative_config": {
                "method": "ngram",
                "num_speculative_tokens": 3,
                "prompt_lookup_min": 1,
                "prompt_lookup_max": 2,
            }
        },
    ),
}
MISHAPS = ("num_preemptions", "flashstore_tier_read_bytes", "flashstore_failed_tags")


def until_every_mishap(running, at_least):
    """Numbers for requests. Which pages are in the tier when it is damaged depends on timing."""
    yield from range(at_least)
    for number in range(at_least, 10 * at_least):
        missing = [name for name in MISHAPS if running.counter(name) == 0]
        if not missing:
            return
        yield number
    pytest.fail(f"still zero: {missing}")


def damage(draw):
    packs = sorted(each for each in Path("store/kv").rglob("*") if each.is_file())
    for pack in draw.sample(packs, len(packs) // 3):
        try:
            if draw.random() < 0.3:
                pack.unlink()
                continue
            with pack.open("r+b") as file:
                file.seek(1000)
                file.write(b"damage")
        except FileNotFoundError:
            pass  # rewritten meanwhile


@pytest.mark.parametrize("case", ["full attention", "both kinds"])
def test_a_request_that_fills_the_cache_outlives_a_failed_load(case):
    kind, config, options = CASES[case]
    # Its window covers the prompt, so that the load needs every page.
    config = config and config | {"sliding_window": 10 * BLOCK - 1}
    model, prompt = make_model(kind, **config), tokens(1, 9 * BLOCK + 1)
    options = {"num_gpu_blocks_override": 11} | options
    with engine(**options) as running:
        running.cached_tokens(model, prompt)
    flip_a_bit_in_the_largest_file("store/kv")
    with engine(**options) as running:
        running.cached_tokens(model, prompt)
        assert running.cached_tokens(model, prompt) == 9 * BLOCK
        assert running.counter("flashstore_failed_tags") == 1


@pytest.mark.parametrize("case", CASES)
def test_every_answer_is_right_under_preemption_aborts_and_damage(case):
    kind, config, options = CASES[case]
    model, draw = make_model(kind, **config), random.Random(7)
    histories = [tokens(seed, 4 * BLOCK) for seed in range(6)]
    waiting, answered = set(), 0

    def take(outputs):
        for output in outputs:
            check(model, output)
            waiting.remove(output.request_id)
            histories.append([*output.prompt_token_ids, *output.outputs[0].token_ids])
        return len(outputs)

    pool = {"pool_bytes": "1MiB"}  # 16 blocks of both layers
    with engine(TIER | pool, **{"num_gpu_blocks_override": 14} | options) as running:
        for number in until_every_mishap(running, at_least=60):
            history = draw.choice(histories)
            prompt = history[: draw.randrange(2 * BLOCK, 7 * BLOCK)]
            waiting.add(
                running.add(prompt + tokens(number, draw.randrange(3)), draw.randint(1, 70))
            )
            answered += take(running.step())
            if draw.random() < 0.15 and waiting:
                waiting.remove(aborted := max(waiting, key=int))
                running.llm.llm_engine.abort_request([aborted])
            while len(waiting) > 4:
                answered += take(running.step())
            if number % 15 == 14:
                damage(draw)
        answered += take(running.drain())

        assert not waiting
        assert answered > 40
        # No block is held, and no slot is left pinned.
        fresh = tokens("fresh", 9 * BLOCK + 1)
        assert [running.cached_tokens(model, fresh) for _ in range(2)] == [0, 9 * BLOCK]
