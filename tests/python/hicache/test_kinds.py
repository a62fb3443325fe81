"""Windows, recurrent state, sparse attention and drafters, each against SGLang without us."""

import dataclasses
import random
import re

import models
import pytest
from servers import (
    TWO_RANKS,
    Server,
    flush,
    packs,
    plug_ins,  # noqa: F401
    stops_after_tampering,
    tier,
)

WITH_A_SECOND_POOL = [models.windows, models.convolutions, models.delta_net]
KINDS = [*WITH_A_SECOND_POOL, models.sparse, models.eagle, models.delta_net_with_mtp]


def tokens(seed, count=150):
    return random.Random(seed).choices(range(3, 500), k=count)


def start(options, *more):
    dtype = "float16" if "float16" in options else "float32"
    environment = {"SGLANG_MAMBA_CONV_DTYPE": dtype} | (TWO_RANKS if "--tp-size" in options else {})
    return Server("model", *options, *more, environment=environment)


@dataclasses.dataclass
class Reply:
    tokens: tuple
    logprobs: tuple
    drafts: list
    cached: int
    places: set = dataclasses.field(compare=False)

    def is_near(self, other):
        return self.tokens == other.tokens and self.logprobs == pytest.approx(
            other.logprobs, abs=0.02
        )


def ask(server, text):
    seen = len(server.log)
    answer = server.generate(text)
    drafts = re.findall("drafts .*", server.log[seen:])
    places = {place for place, count in answer.cached.items() if count}
    return Reply(answer.tokens, answer.logprobs, drafts, sum(answer.cached.values()), places)


def first_turn(server, seed=0):
    """Returns the conversation so far."""
    return tokens(seed) + list(ask(server, tokens(seed)).tokens)


def evict(server):
    for seed in (101, 102):
        server.generate(tokens(seed, 200), sampling_params={"max_new_tokens": 1})


@pytest.mark.parametrize("make", KINDS)
def test_the_pool_and_the_tier_answer_as_sglang_s_own_cache_does(make):
    options = make()
    with start(options) as server:
        so_far = first_turn(server)
        second, other = so_far + tokens(1, 9), so_far + tokens(2, 9)
        expected = [ask(server, each) for each in (second, other)]
    assert all(each.cached >= 128 for each in expected)
    assert bool(expected[0].drafts) == ("--speculative-algorithm" in options)

    with start(options, *tier()) as server:
        assert first_turn(server) == so_far
        evict(server)
        from_pool = ask(server, second)
        flush(server)
    with start(options, *tier()) as server:
        from_tier = ask(server, other)
    assert (from_pool.places, from_tier.places) == ({"host"}, {"storage"})
    assert [from_pool, from_tier] == expected


def overwrite(pack, change):
    """A third of the way into a pack lies a page, and not its table."""
    data = bytearray(pack.read_bytes())
    part = slice(len(data) // 3, len(data) // 3 + 64)
    data[part] = change(data[part], part)
    pack.write_bytes(data)


MISHAPS = {
    "changed": lambda pack, _: overwrite(pack, lambda old, _: bytes([old[0] ^ 1]) + old[1:]),
    "swapped": lambda pack, other: pack.write_bytes(other),
    "deleted": lambda pack, _: pack.unlink(),
}


def stored_by_a_first_turn(server, seed=0):
    flush(server)
    server.call("/hicache/storage-backend/clear")
    before = packs()
    so_far = first_turn(server, seed)
    flush(server)
    return so_far, [each for each in packs() if each not in before]


@pytest.mark.parametrize("make", WITH_A_SECOND_POOL)
def test_a_bad_or_misplaced_window_or_state_never_yields_another_token(make):
    """SGLang writes the window or the state before the KV, and each write is a pack."""
    with start(make(), *tier()) as server:
        # It parts from the conversation where there is KV, but no state that sums it up.
        branch = tokens(0)[:100] + tokens(3, 50)
        recomputed = ask(server, branch)
        _, (foreign, *_) = stored_by_a_first_turn(server, seed=4)
        foreign = foreign.read_bytes()
        so_far, (side, *_) = stored_by_a_first_turn(server)
        second = so_far + tokens(1, 9)
        expected = ask(server, second)
        assert expected.places == {"storage"}
        flush(server)
        from_the_branch = ask(server, branch)
        assert from_the_branch.is_near(recomputed)
        assert from_the_branch.cached <= (96 if make is models.windows else 0)

        for name, mishap in MISHAPS.items():
            _, (side, *_) = stored_by_a_first_turn(server)
            mishap(side, foreign)
            again = ask(server, second)
            assert again.cached < expected.cached, name
            assert again.is_near(expected), name

        _, (side, *_) = stored_by_a_first_turn(server)
        assert ask(server, second).places == {"storage"}
        evict(server)
        stops_after_tampering(server, [side], so_far + tokens(2, 9))


def test_two_ranks_each_keep_their_own_state_in_pools_of_a_given_size():
    options = [*models.convolutions(), *tier(), "--tp-size", 2, "--hicache-size", 1]
    with start(options) as server:
        so_far = first_turn(server)
        second = so_far + tokens(1, 9)
        expected = ask(server, second)
        flush(server)
        from_tier = ask(server, so_far + tokens(2, 9))
        evict(server)
        again = ask(server, second)
    assert (expected.places, from_tier.places, again.places) == ({"device"}, {"storage"}, {"host"})
    assert again == expected


def test_another_drafter_misses():
    for seed, held in ((2, 0), (3, 0), (2, 32)):
        with start(models.eagle(seed), *tier()) as server:
            answer = server.generate(tokens(0, 40), sampling_params={"max_new_tokens": 1})
            assert answer.cached["storage"] == held
            flush(server)
