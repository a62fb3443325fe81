"""The same tokens must miss whenever their KV would be different."""

import os
from types import SimpleNamespace

import pytest
from small import BLOCK, TIER, engine, make_model, tokens
from vllm.multimodal.inputs import PlaceholderRange

from flashstore import InvalidError, UnsupportedError
from flashstore.vllm._identity import first_weights, hashed_tokens
from flashstore.vllm._settings import Settings

PROMPT, HELD = tokens(1, 3 * BLOCK + 1), 3 * BLOCK


def after_a_restart(model, settings=TIER, **options):
    with engine(settings, **options) as running:
        return running.cached_tokens(model, PROMPT)


def test_other_weights_settings_and_tenants_miss():
    model = make_model()
    assert after_a_restart(model) == 0
    assert after_a_restart(model, kv_cache_memory_bytes=3 << 20, max_num_seqs=2) == HELD
    assert after_a_restart(model, TIER | {"tenant": "another"}) == 0

    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}
    assert after_a_restart(make_model(folder="elsewhere", **rope), hf_overrides=rope) == 0
    assert after_a_restart(make_model(seed=2)) == 0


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
        model_config=SimpleNamespace(is_moe=True, model="model"),
        parallel_config=SimpleNamespace(data_parallel_size=2),
        load_config=SimpleNamespace(load_format="dummy"),
    )
    assert first_weights(config, Settings(1, store="store", weights="v1")) == "v1"
    with pytest.raises(InvalidError, match=r"load format 'dummy'.* \"weights\""):
        first_weights(config, Settings(1, store="store"))


def test_hashes_that_can_collide_are_refused():
    make_model()
    with pytest.raises(UnsupportedError, match="hash-algo xxhash"):
        after_a_restart(None, prefix_caching_hash_algo="xxhash")


def test_a_model_with_recurrent_state_is_refused_by_its_layer():
    make_model("lfm2", layer_types=["full_attention", "conv"], block_dim=128, conv_dim=128)
    with pytest.raises(UnsupportedError, match=r"layer 'model\.layers\.1\..*MambaSpec"):
        after_a_restart(None)
