"""A running SGLang, whose device pool is so small that prefixes must come back from us."""

import json
import random
import re
import shutil
import socket
import urllib.error
from pathlib import Path

import huggingface_hub
import msgspec
import pytest
import safetensors.torch
import tokenizers
import torch
import zmq
from helpers import flip_a_bit_in_the_largest_file
from models import LATENT, save
from prometheus_client.parser import text_string_to_metric_families
from servers import (
    ADMIN_KEY,
    SEALED,
    TWO_RANKS,
    Server,
    flush,
    packs,
    plug_ins,  # noqa: F401
    refusal,
    stops_after_tampering,
    tier,
    wait_for,
)

HELD = 144  # of a prompt's tokens, in whole pages
NOTHING = {"device": 0, "host": 0, "storage": 0}
FROM_HOST, FROM_STORAGE = NOTHING | {"host": HELD}, NOTHING | {"storage": HELD}


def random_model(kind="mha", seed=1):
    """Always in the same folder."""
    return save("llama", seed) if kind == "mha" else save("deepseek_v2", seed, **LATENT)


def prompt(seed=0):
    return random.Random(seed).choices(range(3, 500), k=HELD + 6)


def evict(server):
    for seed in (101, 102):
        server.generate(prompt(seed))


def first_answer(server, text=None, **more):
    """Returns once what it computed is in the tier."""
    answer = server.generate(text or prompt(), **more)
    assert answer.cached == NOTHING
    flush(server)
    return answer


@pytest.mark.parametrize("kind", ["mha", "mla"])
def test_a_prefix_outlasts_eviction_and_a_kill(kind):
    model = random_model(kind)
    with Server(model, *tier()) as server:
        first = first_answer(server)
        assert server.generate(prompt()).cached == FROM_STORAGE
        evict(server)
        again = server.generate(prompt())
        assert again.cached == FROM_HOST
        assert again.agrees_with(first)
    with Server(model, *tier()) as server:
        again = server.generate(prompt())
        assert again.cached == FROM_STORAGE
        assert again.agrees_with(first)


def test_a_real_model_started_as_users_start_it():
    model = huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    tokenizer = tokenizers.Tokenizer.from_file(f"{model}/tokenizer.json")
    story = "The password is marmalade. " + "Nothing else happened that day. " * 40
    ending = tokenizer.encode(" The password is").ids
    text = tokenizer.encode(story).ids[: HELD + 6 - len(ending)] + ending
    with Server(model, *tier(), is_forked=False) as server:
        first = first_answer(server, text)
        assert "marmalade" in tokenizer.decode(first.tokens)
        from_storage = server.generate(text)
        evict(server)
        from_host = server.generate(text)
    assert (from_storage.cached, from_host.cached) == (FROM_STORAGE, FROM_HOST)
    assert from_storage.agrees_with(first)
    assert from_host.agrees_with(first)


@pytest.mark.parametrize(
    "options",
    [
        "--page-size 1",
        "--hicache-write-policy write_back",
        "--hicache-io-backend direct --hicache-mem-layout layer_first",
        "--hicache-ratio 1.5",
    ],
)
def test_the_pool_alone_under_churn(options):
    chance, first, from_host = random.Random(1), {}, 0
    with Server(random_model(), *SEALED, *options.split()) as server:
        for seed in [0, 1, 0, *chance.choices(range(4), k=14)]:
            answer = server.generate(prompt(seed))
            assert answer.agrees_with(first.setdefault(seed, answer))
            from_host += answer.cached["host"]
    assert from_host >= HELD


def test_a_pool_that_only_stages_for_a_tier_with_a_random_key():
    options = tier(store=None, tier_location="store")
    with Server(random_model(), *options, "--hicache-host-memory-mode", "buffer_only") as server:
        first = first_answer(server)
        again = server.generate(prompt())
        assert again.cached == FROM_STORAGE
        assert again.agrees_with(first)
    assert not Path("authority").exists()


@pytest.mark.parametrize(("kind", "split"), [("mha", "tp"), ("mla", "tp"), ("mha", "pp")])
def test_two_ranks(kind, split):
    model = random_model(kind)
    with Server(model, *tier(), f"--{split}-size", 2, environment=TWO_RANKS) as server:
        first = first_answer(server)
        # Under MLA the second rank sees the first one's pages only at its next refresh.
        wait_for(lambda: flush(server) or server.generate(prompt()).cached == FROM_STORAGE)
        evict(server)
        again = server.generate(prompt())
        assert again.cached == FROM_HOST
        assert again.agrees_with(first)


def test_a_page_tampered_in_storage_is_computed_again():
    with Server(random_model(), *tier()) as server:
        first = first_answer(server)
        flip_a_bit_in_the_largest_file("store/kv")
        again = server.generate(prompt())
        assert again.cached["storage"] < HELD
        assert again.agrees_with(first)
        assert "1 pages of the KV tier are dropped" in server.log
        flush(server)
        assert server.generate(prompt()).cached == FROM_STORAGE


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_page_tampered_in_the_pool_stops_the_server_before_a_token_leaves(ranks):
    # With this option the first rank sends a batch's tokens before it next meets the others.
    split = ["--tp-size", 2, "--disable-overlap-schedule"] if ranks == 2 else []
    with Server(random_model(), *tier(), *split, environment=TWO_RANKS) as server:
        first_answer(server)
        stored = packs()
        assert server.generate(prompt()).cached == FROM_STORAGE
        evict(server)
        stops_after_tampering(server, stored, prompt())


def adapter(seed):
    """Always in the same folder."""
    torch.manual_seed(seed)
    Path("adapter").mkdir(exist_ok=True)
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]}
    Path("adapter/adapter_config.json").write_text(json.dumps(config))
    tensors = {
        f"base_model.model.model.layers.{layer}.self_attn.o_proj.lora_{half}.weight": torch.randn(
            shape
        )
        / 8
        for layer in range(2)
        for half, shape in (("A", (8, 128)), ("B", (128, 8)))
    }
    safetensors.torch.save_file(tensors, "adapter/adapter_model.safetensors")
    return "--lora-paths", f"tuned={Path('adapter').resolve()}", "--lora-backend", "torch_native"


def test_nothing_else_hits():
    def held(*options):
        with Server("model", *options) as server:
            return server.generate(prompt()).cached["storage"]

    with Server(random_model(), *tier()) as server:
        first_answer(server)
        assert server.generate(prompt(), cache_salt="other").cached == NOTHING
    assert held(*tier(tenant="other")) == 0
    assert held(*tier(weights="other")) == 0
    assert held(*tier(), "--json-model-override-args", '{"rms_norm_eps": 0.1}') == 0
    assert held(*tier(), "--page-size", 8) == 0
    assert held(*tier(), "--kv-cache-dtype", "bf16") == 0
    shutil.copytree("model", "moved")
    idle = ("--model-path", "moved", "--served-model-name", "other", "--context-length", 300)
    assert held(*tier(tier_is_read_only=True), *idle, "--hicache-ratio", 3) == HELD
    random_model(seed=2)
    assert held(*tier()) == 0


def test_two_fine_tunes_with_one_name_and_path_share_nothing():
    for seed, cached in ((1, NOTHING), (2, NOTHING), (1, FROM_STORAGE)):
        with Server(random_model(seed=seed), *tier(weights="v1")) as server:
            assert server.generate(prompt()).cached == cached
            flush(server)


def test_a_rank_misses_when_only_the_other_ones_weights_differ():
    options = [*tier(), "--tp-size", 2]
    with Server(random_model(), *options, environment=TWO_RANKS) as server:
        old = first_answer(server)
    weights = safetensors.torch.load(Path("model/model.safetensors").read_bytes())
    weights["model.layers.0.self_attn.o_proj.weight"][:, 64:] *= -1
    safetensors.torch.save_file(weights, "model/model.safetensors")
    with Server("model", *options, environment=TWO_RANKS) as server:
        new, again = first_answer(server), server.generate(prompt())
    assert again.cached == FROM_STORAGE
    assert again.agrees_with(new)
    assert not again.agrees_with(old)


def test_another_dtype_of_the_same_size_misses():
    for dtype in ("bfloat16", "float16"):
        with Server(random_model(), *tier(weights="1"), "--dtype", dtype) as server:
            first_answer(server)
            assert server.generate(prompt()).cached == FROM_STORAGE


def test_another_adapter_of_the_same_name_misses():
    model = random_model()
    with Server(model, *tier(), *adapter(seed=1)) as server:
        plain, tuned = first_answer(server), first_answer(server, lora_path="tuned")
        assert not tuned.agrees_with(plain)
    with Server(model, *tier(), *adapter(seed=1)) as server:
        again = server.generate(prompt(), lora_path="tuned")
        assert again.cached == FROM_STORAGE
        assert again.agrees_with(tuned)
    with Server(model, *tier(), *adapter(seed=2)) as server:
        assert server.generate(prompt(), lora_path="tuned").cached == NOTHING


def update(server, seed, **more):
    body = {"model_path": str(random_model(seed=seed))} | more
    server.call("/update_weights_from_disk", body)


@pytest.mark.parametrize("ranks", [1, 2])
def test_pages_go_by_the_updated_weights(ranks):
    options = [*tier(), "--admin-api-key", ADMIN_KEY, "--tp-size", ranks]
    with Server(random_model(), *options, environment=TWO_RANKS) as server:
        old = first_answer(server)
        update(server, seed=2)
        new = first_answer(server)
        assert not new.agrees_with(old)
        update(server, seed=1)
        again = server.generate(prompt())
        assert again.cached == FROM_STORAGE
        assert again.agrees_with(old)

        # SGLang goes on from the old weights' KV, until it is flushed.
        stored = packs()
        update(server, seed=2, flush_cache=False)
        longer = prompt() + prompt(1)[:48]
        assert server.generate(longer).cached["device"] == HELD
        flush(server)
        assert packs() == stored
        assert server.generate(longer).cached == FROM_STORAGE
    with Server("model", *options, environment=TWO_RANKS) as server:
        again = server.generate(prompt())
        assert again.cached == FROM_STORAGE
        assert again.agrees_with(new)


def test_a_pipeline_neither_hits_nor_stores_after_an_update():
    options = [*tier(), "--admin-api-key", ADMIN_KEY, "--pp-size", 2]
    with Server(random_model(), *options, environment=TWO_RANKS) as server:
        old = first_answer(server)
        stored = packs()
        update(server, seed=2)
        assert not first_answer(server).agrees_with(old)
        assert packs() == stored


def test_checking_the_weights_keeps_the_hits_unless_it_overwrites_them():
    with Server(random_model(), *tier(), "--admin-api-key", ADMIN_KEY) as server:
        first_answer(server)
        server.call("/weights_checker", {"action": "snapshot"})
        assert server.generate(prompt()).cached == FROM_STORAGE
        flush(server)
        server.call("/weights_checker", {"action": "reset_tensors"})
        assert server.generate(prompt()).cached == NOTHING


def test_the_tier_is_attached_and_cleared_while_it_runs():
    def attach(backend, **settings):
        body = {
            "hicache_storage_backend": backend,
            "hicache_storage_backend_extra_config_json": json.dumps(settings),
            "hicache_storage_prefetch_policy": "wait_complete",
        }
        server.call("/hicache/storage-backend", body, "PUT")

    with Server(random_model(), *SEALED, "--admin-api-key", ADMIN_KEY) as server:
        with pytest.raises(urllib.error.HTTPError):
            attach("file")
        assert "'file' takes plaintext" in server.log
        attach("dynamic", store="store", tier_bytes=1 << 30, prefetch_threshold=16)
        first_answer(server)
        assert server.generate(prompt()).cached == FROM_STORAGE
        flush(server)
        server.call("/hicache/storage-backend/clear")
        assert server.generate(prompt()).cached == NOTHING


def test_metrics_events_and_the_namespace_s_parts():
    def figures():
        families = text_string_to_metric_families(server.call("/metrics", method="GET").decode())
        samples = (sample for family in families for sample in family.samples)
        return {each.name.removeprefix("sglang:flashstore_"): each.value for each in samples}

    with socket.create_server(("127.0.0.1", 0)) as probe:
        endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    events = json.dumps({"publisher": "zmq", "endpoint": endpoint})
    options = [*tier(tenant="blue"), "--enable-metrics", "--kv-events-config", events]
    with zmq.Context() as context, context.socket(zmq.SUB) as router:
        router.bind(endpoint)  # SGLang connects to an endpoint that has no wildcard
        router.subscribe(b"")
        with Server(random_model(), *options) as server:
            router.poll(1000)  # sends the subscription
            first_answer(server)
            assert server.generate(prompt()).cached == FROM_STORAGE
            page_bytes, pages = 16 * 2 * 2 * 64 * 4, HELD // 16
            # Each page from the tier is opened twice.
            wait_for(lambda: figures().get("get_bytes_total") == 2 * pages * page_bytes)
            found = figures()
            told = []
            while router.poll(1000):
                told += msgspec.msgpack.decode(router.recv_multipart()[-1])[1]
    assert found["put_bytes_total"] == pages * page_bytes
    assert (found["pool_pages"], found["pool_slots"], found["tier_pages"]) == (pages, 129, pages)
    counts = [found[f"{each}_seconds_count"] for each in ("put", "get", "tier_write", "tier_read")]
    assert counts == [1, 2, 1, 1]
    in_pool = [each for each in told if each.get("medium") == "CPU_PINNED"]
    assert [token for each in in_pool for token in each["token_ids"]] == prompt()[:HELD] * 2
    parts = r"config=\w{8}, code=LlamaForCausalLM, .*, kind=kv, .*, tenant='blue'"
    assert re.search(rf"flashstore: KV namespace \w{{16}}: {parts}", server.log)


def test_it_does_not_start_without_the_plug_in():
    log = refusal(random_model(), *tier(), environment={"SGLANG_PLUGINS": "plain_cpu"})
    assert "--radix-cache-backend='flashstore' is not registered" in log


REFUSALS = {
    "needs --enable-hierarchical-cache": ["--radix-cache-backend", "flashstore"],
    "'file' takes plaintext": [*SEALED, "--hicache-storage-backend", "file"],
    "has no setting 'tier_size'": tier(tier_size=1),
    "needs --hicache-storage-backend dynamic": [*SEALED, *tier()[5:]],
}


@pytest.mark.parametrize("message", REFUSALS)
def test_it_does_not_start_with(message):
    assert message in refusal(random_model(), *REFUSALS[message])
    assert not Path("store").exists()
