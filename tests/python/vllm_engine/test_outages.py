"""`vllm serve` with no more than the required settings, beside a tier that fails it."""

import shutil
import time

import psutil
import pytest
import stalling_s3
from helpers import flip_a_bit_in_the_largest_file
from serving import FRUGAL, Server, assert_same, connector, require_ranks
from small import BLOCK, make_model, tokens

HELD = 3 * BLOCK
PROMPTS = [tokens(seed, HELD + 1) for seed in range(5)]


@pytest.fixture(autouse=True)
def development_routes(monkeypatch):
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")


def serve(tmp_path, store, **more):
    """The pool has room for two prompts."""
    options = FRUGAL | {
        "dtype": "float32",
        "enforce_eager": True,
        "skip_tokenizer_init": True,
        "block_size": BLOCK,
        "kv_cache_memory_bytes": 4 << 20,
        "kv_transfer_config": connector(pool_bytes="384KiB", store=store, tier_bytes="64MiB"),
    }
    return Server("model", tmp_path, options | more)


def ask(server, number):
    server.call("/reset_prefix_cache", {})
    return server.complete(PROMPTS[number], 4, return_tokens_as_token_ids=True)


def until_it_hits(server, number):
    """Other prompts push it out of the pool."""
    deadline, read = time.monotonic() + 120, server.counter("flashstore_tier_read_bytes")
    while server.counter("flashstore_tier_read_bytes") == read:
        assert time.monotonic() < deadline
        for other in (3, 4):
            ask(server, other)
        read = server.counter("flashstore_tier_read_bytes")
        answer = ask(server, number)
    return answer


def share_of_a_core(server):
    processes = psutil.Process(server.pid).children(recursive=True)
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    time.sleep(3)
    return (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / 3


def test_a_stalled_tier_holds_up_no_start_request_pause_or_stop(tmp_path, monkeypatch):
    make_model()
    with stalling_s3.serving(monkeypatch) as s3:
        s3.is_answering.clear()
        # The storage itself would wait for an hour.
        with serve(
            tmp_path, f"{stalling_s3.LOCATION}?timeout=3600", shutdown_timeout=600
        ) as server:
            first = [ask(server, number) for number in range(2)]
            assert_same(ask(server, 0), first[0], HELD)
            s3.is_answering.set()
            assert_same(until_it_hits(server, 0), first[0], HELD)
            for other in (3, 4):
                ask(server, other)
            time.sleep(3)

            with s3.stalled():
                assert_same(ask(server, 0), first[0], 0)
                assert "could not be read from the tier" in server.log
                assert_same(ask(server, 1), first[1], 0)
                assert any(share_of_a_core(server) < 0.05 for _ in range(8))
                server.call("/pause", {})
                server.call("/resume", {})
                assert_same(ask(server, 1), first[1], HELD)
                server.stop()


def test_damage_a_wipe_and_new_weights_on_two_ranks(tmp_path):
    require_ranks(2)
    make_model(seed=2, folder="new")
    make_model()

    def reload(folder):
        server.call(
            "/collective_rpc", {"method": "reload_weights", "kwargs": {"weights_path": folder}}
        )

    with serve(tmp_path, "store", tensor_parallel_size=2) as server:
        old = ask(server, 0)
        reload("new")
        new = ask(server, 0)
        assert (new.cached_tokens, new.logprobs == old.logprobs) == (0, False)
        assert_same(ask(server, 0), new, HELD)
        reload("model")
        assert_same(ask(server, 0), old, HELD)
        server.wait_for_tier()

        shutil.rmtree("store")
        old = ask(server, 1)
        server.wait_for_tier()
    flip_a_bit_in_the_largest_file("store/kv")
    with serve(tmp_path, "store", tensor_parallel_size=2) as server:
        assert_same(ask(server, 1), old, HELD)
        assert server.counter("flashstore_failed_tags") == 1
