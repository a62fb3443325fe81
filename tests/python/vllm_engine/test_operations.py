"""What routers and monitoring see of `vllm serve`, in its default compiled mode on a GPU."""

import socket
import time

import msgspec
import pytest
import zmq
from serving import FRUGAL, ON_GPU, Server, connector
from small import BLOCK, make_model, tokens

PAGE_BYTES = 2 * 2 * 128 * 2 * BLOCK  # two layers' keys and values, in bfloat16
SLOTS, HELD = 6, 3 * BLOCK
PROMPTS = [tokens(seed, HELD + 5) for seed in range(3)]


class Router:
    """Keeps what a router does: which blocks a server has, and where."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        self.socket = zmq.Context.instance().socket(zmq.SUB)
        self.socket.subscribe(b"")
        self.socket.bind(self.endpoint)  # vLLM connects to an endpoint that has no "*"
        self.pool, self.on_gpu = {}, {}

    def take(self, event):
        blocks = self.pool if event.get("medium") == "CPU" else self.on_gpu
        if event["type"] == "BlockStored":
            hashes, size = event["block_hashes"], event["block_size"]
            for i, parent in enumerate([event["parent_block_hash"], *hashes[:-1]]):
                assert blocks is self.on_gpu or hashes[i] not in blocks
                own = event["token_ids"][i * size : (i + 1) * size]
                blocks[hashes[i]] = parent, own, event["extra_keys"][i], event["kv_cache_spec_kind"]
        elif event["type"] == "BlockRemoved" and blocks is self.pool:
            for each in event["block_hashes"]:
                del blocks[each]

    def wait_for_pool(self, *prompts):
        expected = sorted(p[i : i + BLOCK] for p in prompts for i in range(0, HELD, BLOCK))
        while sorted(own for _, own, *_ in self.pool.values()) != expected:
            assert self.socket.poll(60_000), self.pool
            _, events, *_ = msgspec.msgpack.decode(self.socket.recv_multipart()[2])
            for event in events:
                self.take(event)
        assert all(self.on_gpu[name] == block for name, block in self.pool.items())


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_subscriber_and_the_metrics_follow_the_pool(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")
    make_model()
    router = Router()
    tier = {"store": "store", "tier_bytes": "64MiB", "tier_delay_ms": 20, "tier_refresh_ms": 20}
    transfer = connector(pool_bytes=SLOTS * PAGE_BYTES, tier_timeout_ms=60_000, **tier)
    del transfer["kv_connector_module_path"]  # the plug-in has registered its name
    options = (FRUGAL if ON_GPU else {"enforce_eager": True}) | {
        "dtype": "bfloat16",
        "skip_tokenizer_init": True,
        "block_size": BLOCK,
        "kv_cache_memory_bytes": 4 << 20,
        "kv_transfer_config": transfer,
        "kv_events_config": {"enable_kv_cache_events": True, "endpoint": router.endpoint},
    }

    def ask(number):
        salt = {"cache_salt": "salt"} if number == 1 else {}
        answer = server.complete(PROMPTS[number], 4, return_tokens_as_token_ids=True, **salt)
        return answer.tokens, answer.logprobs, answer.cached_tokens

    def ours(name):
        return server.metric(f"flashstore_{name}")

    with router.socket, Server("model", tmp_path, options) as server:
        assert "flashstore: KV namespace" in server.log
        router.socket.poll(2000)  # a socket that listens subscribes only while it is in use
        ask(0)
        from_gpu = ask(0)
        router.wait_for_pool(PROMPTS[0])
        until(lambda: ours("pool_pages") == 3)
        server.call("/reset_prefix_cache", {})
        assert ask(0) == from_gpu

        for written, pooled in ((2, PROMPTS[:2]), (3, PROMPTS[1:])):
            ask(written - 1)
            router.wait_for_pool(*pooled)
            until(lambda pages=3 * written: ours("tier_pages") == pages)
            until(lambda: ours("tier_unwritten_pages") == 0)
        time.sleep(1)  # the scheduler lists the tier
        server.call("/reset_prefix_cache", {})
        assert ask(0) == from_gpu
        router.wait_for_pool(PROMPTS[0], PROMPTS[2])

        assert [ours(each) for each in ("pool_slots", "pool_pages")] == [SLOTS, SLOTS]
        assert ours("tier_bytes") == pytest.approx(9 * PAGE_BYTES, rel=0.1)
        counts = [ours(f"{each}_seconds_count") for each in ("put", "get", "tier_read")]
        assert counts == [3, 2, 1]
        assert 1e-4 < ours("tier_write_seconds_sum") / ours("tier_write_seconds_count") < 60
