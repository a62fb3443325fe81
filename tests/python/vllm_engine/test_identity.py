"""The same tokens must miss whenever their KV would be different."""

import copy
import json
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from safetensors.torch import save_file
from small import BLOCK, TIER, engine, make_model, tokens
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import PlaceholderRange

from flashstore import InvalidError, UnsupportedError
from flashstore.vllm._identity import hashed_tokens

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


def test_weights_that_change_in_place_share_nothing_with_those_of_the_files():
    def change(model):
        with torch.no_grad():
            model.model.layers[0].input_layernorm.weight.mul_(2)

    original, other = make_model(), tokens(2, 3 * BLOCK + 1)
    change(changed := copy.deepcopy(original))
    with engine() as running:
        assert running.cached_tokens(original, PROMPT) == 0
        running.llm.apply_model(change)
        assert running.llm.reset_prefix_cache(reset_connector=True)
        assert [running.cached_tokens(changed, p) for p in (PROMPT, other, other)] == [0, 0, HELD]
    with engine() as running:
        assert [running.cached_tokens(original, p) for p in (PROMPT, other)] == [HELD, 0]


def make_adapter(seed):
    draw, layer = torch.Generator().manual_seed(seed), "base_model.model.model.layers.0.self_attn"
    shapes = {"lora_A": (8, 128), "lora_B": (128, 8)}
    factors = {
        f"{layer}.v_proj.{name}.weight": torch.randn(shape, generator=draw) / 4
        for name, shape in shapes.items()
    }
    Path("adapter").mkdir(exist_ok=True)
    save_file(factors, "adapter/adapter_model.safetensors")
    config = {"r": 8, "lora_alpha": 8, "target_modules": ["v_proj"]}
    Path("adapter/adapter_config.json").write_text(json.dumps(config))


def test_an_adapter_is_known_by_its_contents(monkeypatch):
    def ask(adapters):
        # Each of these servers stands for a process that starts now.
        now = time.time()
        monkeypatch.setattr(psutil.Process, "create_time", lambda _: now)
        outputs = []
        with engine(dtype="bfloat16", enable_lora=True, max_lora_rank=8) as running:
            for adapter in adapters:
                running.add(PROMPT, 1, lora_request=adapter)
                outputs += running.drain()
        return [output.num_cached_tokens for output in outputs]

    make_model()
    make_adapter(1)
    adapter = LoRARequest("tuned", 1, str(Path("adapter").absolute()))
    assert ask([None, adapter]) == [0, 0]
    assert ask([adapter]) == [HELD]
    make_adapter(2)
    assert ask([adapter, None]) == [0, HELD]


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


def test_weights_of_no_known_version_must_be_named():
    make_model()
    with pytest.raises(InvalidError, match=r"load format 'dummy'.* \"weights\""):
        after_a_restart(None, load_format="dummy")


def test_hashes_that_can_collide_are_refused():
    make_model()
    with pytest.raises(UnsupportedError, match="hash-algo xxhash"):
        after_a_restart(None, prefix_caching_hash_algo="xxhash")


def test_a_model_with_recurrent_state_is_refused_by_its_layer():
    make_model("lfm2", layer_types=["full_attention", "conv"], block_dim=128, conv_dim=128)
    with pytest.raises(UnsupportedError, match=r"layer 'model\.layers\.1\..*MambaSpec"):
        after_a_restart(None)
