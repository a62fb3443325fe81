"""The same tokens must miss whenever their KV would be different."""

import os
import re
import shutil
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from small import BLOCK, TIER, engine, make_model, tokens
from vllm import EngineArgs
from vllm.config import PoolerConfig
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.multimodal.inputs import PlaceholderRange
from vllm.v1 import kv_cache_interface

from flashstore import InvalidError, UnsupportedError
from flashstore.vllm import FlashstoreConnector, _identity
from flashstore.vllm._identity import first_weights, hashed_tokens
from flashstore.vllm._settings import Settings
from flashstore.vllm._support import require_offloadable

PROMPT, HELD = tokens(1, 3 * BLOCK + 1), 3 * BLOCK


def after_a_restart(model, /, settings=TIER, **options):
    with engine(settings, **options) as running:
        return running.cached_tokens(model, PROMPT)


def test_other_weights_settings_and_tenants_miss():
    model = make_model()
    assert after_a_restart(model) == 0
    idle = {"kv_cache_memory_bytes": 3 << 20, "max_num_seqs": 2, "max_model_len": 5 * BLOCK}
    idle |= {"max_logprobs": 3, "override_generation_config": {"temperature": 0.5}}
    shutil.copytree("model", "moved")
    assert after_a_restart(model, model="./moved", **idle) == HELD
    assert after_a_restart(model, TIER | {"tenant": "another"}) == 0

    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}
    assert after_a_restart(make_model(folder="elsewhere", **rope), hf_overrides=rope) == 0
    assert after_a_restart(make_model(seed=2)) == 0


def test_a_length_that_chooses_the_rotations_counts():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 32, "long_factor": [4.0] * 32}
    rope |= {"original_max_position_embeddings": 4 * BLOCK, "rope_theta": 1e4, "factor": 4.0}
    make_model(rope_parameters=rope)
    cached = []
    for blocks in (4, 10, 4):
        with engine(max_model_len=blocks * BLOCK) as running:
            cached.append(running.ask(PROMPT).num_cached_tokens)
    assert cached == [0, 0, HELD]


def test_two_models_whose_weights_were_given_one_name_miss():
    named = TIER | {"weights": "v1"}
    assert after_a_restart(make_model(), named) == 0
    assert after_a_restart(make_model(seed=2), named) == 0
    assert after_a_restart(make_model(folder="moved"), named, model="moved") == HELD


def test_two_models_that_differ_only_where_no_fingerprint_sees_miss(monkeypatch):
    def load_and_hide(loader, model, config):
        load(loader, model, config)
        model.model.w13_weight = object()  # as vLLM leaves experts in MXFP4

    load = DefaultModelLoader.load_weights
    monkeypatch.setattr(DefaultModelLoader, "load_weights", load_and_hide)
    same, _ = make_model(), make_model(folder="other")
    assert [after_a_restart(same, model=each) for each in ("model", "other", "model")] == [
        0,
        0,
        HELD,
    ]


def test_the_namespace_is_logged_by_its_parts(monkeypatch):
    lines = []
    monkeypatch.setattr(_identity.logger, "info", lambda text, *rest: lines.append(text % rest))
    after_a_restart(make_model(), {"tenant": "blue"})
    parts = (
        r"config=\w{8}, settings=\w{8}, max_model_len=any, vllm=.*, shard=0/1 0/1, tenant='blue'"
    )
    assert re.fullmatch(rf"flashstore: KV namespace \w{{16}}: {parts}", lines[0])
    assert re.fullmatch(r"flashstore: KV goes by the weights' name \w{8}", lines[1])


def test_a_release_that_skips_a_hook_stops_at_its_first_step(monkeypatch):
    monkeypatch.setattr(FlashstoreConnector, "handle_preemptions", lambda *_: None)
    with pytest.raises(UnsupportedError, match=r"without calling .* handle_preemptions"):
        after_a_restart(make_model())


def test_another_dtype_of_the_same_size_misses():
    make_model()
    cached = []
    for dtype in ("bfloat16", "float16", "bfloat16"):
        with engine(dtype=dtype) as running:
            running.add(PROMPT, 1)
            cached += [output.num_cached_tokens for output in running.drain()]
    assert cached == [0, 0, HELD]


def test_weights_go_by_their_contents_and_not_by_their_files():
    model, file = make_model(), "model/model.safetensors"
    assert after_a_restart(model) == 0
    os.utime(file, (0, 0))
    assert after_a_restart(model) == HELD
    model.model.layers[0].self_attn.v_proj.weight.data[3, 5] += 1
    model.save_pretrained("model")
    os.utime(file, (0, 0))
    assert after_a_restart(model) == 0


@pytest.mark.parametrize(
    ("has_cache", "names", "hashed"),
    [
        (True, ["a" * 64, "tuned:" + "b" * 64], 500),
        (True, ["a" * 64, "the client's picture"], 200),
        (False, ["a" * 64, "b" * 64], 100),
    ],
)
def test_media_count_only_if_their_contents_are_hashed(has_cache, names, hashed):
    config = SimpleNamespace(
        cache_config=SimpleNamespace(enable_prefix_caching=has_cache),
        model_config=SimpleNamespace(multimodal_config=SimpleNamespace(mm_processor_cache_gb=0)),
    )
    features = [
        SimpleNamespace(identifier=name, mm_position=PlaceholderRange(100 * number, 50))
        for number, name in enumerate(names, 1)
    ]
    assert hashed_tokens(config, SimpleNamespace(mm_features=features, num_tokens=500)) == hashed


def test_weights_that_are_not_all_in_sight_need_their_files_or_a_name():
    config = SimpleNamespace(
        model_config=SimpleNamespace(is_moe=True, model="model", revision=None),
        speculative_config=None,
        parallel_config=SimpleNamespace(data_parallel_size=2),
        load_config=SimpleNamespace(load_format="dummy"),
    )
    names = set()
    for seed in (1, 2, 1):
        make_model(seed=seed)
        names.add(first_weights(config, Settings(1, store="store", weights="v1"), sees_all=False))
    assert len(names) == 2
    with pytest.raises(InvalidError, match=r"load format 'dummy'.* \"weights\""):
        first_weights(config, Settings(1, store="store"), sees_all=False)


def test_hashes_that_can_collide_are_refused():
    make_model()
    with pytest.raises(UnsupportedError, match="hash-algo xxhash"):
        after_a_restart(None, prefix_caching_hash_algo="xxhash")


def test_recurrent_state_of_which_vllm_keeps_no_copies_is_refused_by_its_layer():
    make_model("lfm2", layer_types=["full_attention", "conv"], block_dim=128, conv_dim=128)
    with pytest.raises(UnsupportedError, match=r"layer 'model\.layers\.1\..*enable-prefix-caching"):
        after_a_restart(None, enable_prefix_caching=False)


def test_a_state_that_is_offered_for_another_place_is_not_stored():
    make_model("lfm2", layer_types=["full_attention", "conv"], block_dim=128, conv_dim=128)
    with engine(enable_prefix_caching=True) as running:
        manager = running.core.scheduler.kv_cache_manager
        take = manager.take_boundary_state_offloads

        def take_shifted():
            offers = take().items()
            return {name: [(g, b, end - BLOCK) for g, b, end in each] for name, each in offers}

        with mock.patch.object(manager, "take_boundary_state_offloads", take_shifted):
            running.ask(PROMPT)
        assert [running.ask_afresh(PROMPT).num_cached_tokens for _ in range(2)] == [0, HELD]


@pytest.mark.skipif(
    not hasattr(kv_cache_interface, "SlidingWindowMLASpec"), reason="V4.1 is refused in this vLLM"
)
def test_pages_beside_a_window_that_is_replayed_differ_from_those_beside_one_that_is_kept():
    def layout(**more):
        sizes = {"block_size": 64, "num_kv_heads": 1, "head_size": 512, "dtype": torch.uint8}
        spec = kv_cache_interface.SlidingWindowMLASpec(**sizes, sliding_window=128, **more)
        cache = SimpleNamespace(kv_cache_groups=[SimpleNamespace(kv_cache_specs={"first": spec})])
        pages = SimpleNamespace(device=torch.device("cpu"), description="")
        return _identity._layout(config, cache, pages)

    make_model()
    config = EngineArgs("model", skip_tokenizer_init=True).create_engine_config()
    assert layout() == layout() != layout(bounded_replay=True)


def test_unknown_kinds_of_cache_and_pooling_by_the_mean_are_refused():
    make_model()
    config = EngineArgs("model", skip_tokenizer_init=True).create_engine_config()
    sizes = {"block_size": 64, "num_kv_heads": 1, "head_size": 512, "dtype": torch.uint8}
    specs = {"first": kv_cache_interface.MLAAttentionSpec(**sizes, model_version="deepseek_v4")}
    reasons = {"NewManager": "which has a NewManager", "SlidingWindowManager": "of DeepSeek-V4"}
    for manager, reason in reasons.items():
        group = SimpleNamespace(kv_cache_specs=specs, layer_names=list(specs))
        group.manager_cls = type(manager, (), {})
        with pytest.raises(UnsupportedError, match=f"'first',? {reason}"):
            require_offloadable(config, SimpleNamespace(kv_cache_groups=[group]))

    config.model_config.pooler_config = PoolerConfig(seq_pooling_type="MEAN")
    with pytest.raises(UnsupportedError, match="a way of pooling"):
        require_offloadable(config, None)
