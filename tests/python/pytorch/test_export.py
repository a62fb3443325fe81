"""`flashstore export` and the loads that read what others saved, against safetensors and
transformers."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from helpers import flip_a_bit_in_the_largest_file
from safetensors.torch import load_file, save_file
from states import frozen

from flashstore import InvalidError, MismatchError, NotFoundError
from flashstore.torch import from_pretrained, load, save
from flashstore.torch._sources import Source
from flashstore.torch.distributed import Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

AUTO = transformers.AutoModelForCausalLM
DTYPES = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64"
DTYPES += " complex64 float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz"


def program(*arguments, status=0):
    command = [sys.executable, "-m", "flashstore", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stderr
    return done.stderr


def exported(*options):
    program("export", "store", "run", "out", "--force", *options)
    return load_file("out/model.safetensors")


def tiny_model(kind="qwen2", **settings):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 99}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "tie_word_embeddings": True}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, **settings)
    model = AUTO.from_config(config, dtype=torch.bfloat16).eval()
    model.generation_config.max_new_tokens = 7
    return model


def assert_is_same_model(loaded, model):
    assert type(loaded) is type(model) and loaded.generation_config.max_new_tokens == 7
    assert frozen(loaded.state_dict()) == frozen(model.state_dict())
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    tokens = torch.arange(9)[None]
    assert torch.equal(loaded(tokens).logits, model(tokens).logits)


def of_every_dtype():
    noise = torch.randint(2, (3, 40), dtype=torch.uint8)
    made = {name: noise.clone().view(getattr(torch, name)) for name in DTYPES.split()}
    return made | {
        "scalar": torch.tensor(3.0),
        "empty": torch.ones(0, 2),
        "zeros": torch.zeros(99_999),
    }


def save_in_training(model):
    optimizer = torch.optim.AdamW(model.parameters())
    wrapped = torch.nn.ModuleDict({"module": torch.nn.ModuleDict({"_orig_mod": model})})
    save({"net": wrapped, "optimizer": optimizer, "other": torch.ones(2)}, "store", "run")


def save_distributed(model):
    state = {"app": {"net": model.state_dict(), "step": 3}}
    dcp.save(state, storage_writer=Writer("store", "run", model=model))


def save_folder(model):
    model.save_pretrained("folder", max_shard_size="20KB")
    save_file({"another copy": torch.ones(1)}, "folder/consolidated.safetensors")
    os.mkdir("folder/original")
    save_file({"another copy": torch.ones(1)}, "folder/original/model.safetensors")
    program("init", "store")
    program("save", "store", "run", "folder")


@pytest.mark.parametrize("kind", ["qwen2", "mixtral"])
@pytest.mark.parametrize("saving", [save_in_training, save_distributed])
def test_transformers_loads_an_export_with_its_ties(saving, kind):
    saving(model := tiny_model(kind))
    program("export", "store", "run", "out")
    assert sorted(os.listdir("out")) == [
        "config.json",
        "generation_config.json",
        "model.safetensors",
    ]
    assert_is_same_model(AUTO.from_pretrained("out"), model)
    assert "config.json" in program("export", "store", "run", "out", status=1)


@pytest.mark.parametrize("kind", ["qwen2", "mixtral"])
@pytest.mark.parametrize("saving", [save_in_training, save_distributed, save_folder])
def test_a_model_takes_the_tensors_that_were_decrypted(saving, kind, monkeypatch):
    saving(model := tiny_model(kind))
    tensors, read = [], Source.read
    monkeypatch.setattr(Source, "read", lambda *all: tensors.append(read(*all)) or tensors[-1])
    loaded = from_pretrained(AUTO, "store", "run")
    assert_is_same_model(loaded, model)
    assert loaded.model.norm.weight.data_ptr() == tensors[0]["model.norm.weight"].data_ptr()
    assert all(name.startswith(("model.", "lm_head.")) for name in tensors[0])


@pytest.mark.gpu
def test_a_model_loads_straight_to_the_gpu():
    pytest.importorskip("accelerate")
    save_folder(model := tiny_model())
    loaded = from_pretrained(AUTO, "store", "run", device="cuda")
    assert all(each.is_cuda for each in [*loaded.parameters(), *loaded.buffers()])
    assert frozen(loaded.state_dict()) == frozen(model.state_dict())


def test_a_model_that_the_snapshot_does_not_settle_is_asked_for(store):
    policy, reference = tiny_model(), tiny_model()
    save({"policy": policy, "reference": reference}, store, "run")
    with pytest.raises(InvalidError, match="several models"):
        from_pretrained(AUTO, store, "run")
    assert_is_same_model(from_pretrained(type(policy), store, "run", key="reference"), reference)
    save({"model": policy.state_dict()}, store, "run")
    with pytest.raises(NotFoundError, match="give `config`"):
        from_pretrained(AUTO, store, "run")
    assert "has no config.json" in program("export", "store", "run", "out")
    assert frozen(from_pretrained(AUTO, store, "run", config=policy.config)) == frozen(policy)
    save({"unrelated": torch.ones(1)}, store, "run")
    with pytest.raises(MismatchError, match="none of the weights"):
        from_pretrained(AUTO, store, "run", config=policy.config)


def test_each_snapshot_has_the_settings_of_its_time(store):
    save(model := tiny_model(), store, "run")
    model.generation_config.max_new_tokens = 8
    save(model, store, "run")
    model.config.eos_token_id = 5
    save(model, store, "run")
    assert from_pretrained(AUTO, store, "run", 2).generation_config.max_new_tokens == 8
    assert from_pretrained(AUTO, store, "run", 3).config.eos_token_id == 5


def test_a_config_may_hold_infinity(store):
    sizes = {"hidden_size": 32, "num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 8}
    config = transformers.Mamba2Config(vocab_size=64, num_hidden_layers=1, **sizes)
    save(model := AUTO.from_config(config), store, "run")
    loaded = from_pretrained(AUTO, store, "run")
    assert list(loaded.config.time_step_limit) == [0, float("inf")]
    assert frozen(loaded.state_dict()) == frozen(model.state_dict())


def test_options_mean_what_they_do_in_transformers(store):
    save(model := tiny_model(), store, "run")
    options = {"use_cache": False, "dtype": torch.float32, "attn_implementation": "eager"}
    loaded = from_pretrained(AUTO, store, "run", **options)
    assert not loaded.config.use_cache and loaded.config._attn_implementation == "eager"
    assert loaded.dtype == torch.float32
    classifier = transformers.AutoModelForSequenceClassification
    assert from_pretrained(classifier, store, "run", num_labels=5).score.out_features == 5
    model.config.save_pretrained("settings")
    for path in ("settings", Path("settings/config.json")):
        assert_is_same_model(from_pretrained(AUTO, store, "run", config=path), model)
    with pytest.raises(MismatchError, match="no model of type 'qwen2'"):
        from_pretrained(transformers.AutoModelForSeq2SeqLM, store, "run")


@pytest.mark.parametrize(
    "rival",
    ["adapter_config.json", "model.safetensors.index.json", "model-00001-of-00002.safetensors"],
)
def test_an_export_is_not_put_beside_weights_that_a_loader_would_use(store, rival):
    save({"weight": torch.ones(2)}, store, "run")
    os.mkdir("out")
    Path("out/tokenizer.json").touch()
    Path("out", rival).touch()
    assert rival in program("export", "store", "run", "out", "--force", status=1)
    assert set(os.listdir("out")) == {rival, "tokenizer.json"}
    Path("out", rival).unlink()
    assert exported().keys() == {"weight"}


def test_a_snapshots_config_chooses_no_code():
    tiny_model().save_pretrained("folder")
    config = Path("folder/config.json")
    settings = json.loads(config.read_text()) | {"auto_map": {"AutoConfig": "absent.Config"}}
    config.write_text(json.dumps(settings | {"attn_implementation": "eager"}))
    program("init", "store")
    program("save", "store", "run", "folder")
    loaded = from_pretrained(AUTO, "store", "run").config
    assert loaded._attn_implementation == "sdpa" and not hasattr(loaded, "auto_map")
    call = {"_type": "quantize_", "_data": {}}
    quantized = {
        "quantization_config": {"quant_method": "torchao", "quant_type": {"default": call}}
    }
    for more in (quantized, {"text_config": quantized}):
        config.write_text(json.dumps(settings | more))
        program("save", "store", "run", "folder")
        with pytest.raises(InvalidError, match="can name code to run"):
            from_pretrained(AUTO, "store", "run")
    assert from_pretrained(AUTO, "store", "run", config=loaded).config.vocab_size
    config.write_text(json.dumps(settings | {"model_type": "absent"}))
    program("save", "store", "run", "folder")
    with pytest.raises(InvalidError, match="no model of type 'absent'"):
        from_pretrained(AUTO, "store", "run")


def test_every_dtype_goes_out_and_comes_in(store, device):
    tensors = of_every_dtype() | {'"é\n😀': torch.arange(6.0).view(2, 3).T}
    save(tensors | {"odd values": [2**200, "\udcff\0", float("nan")]}, store, "run")
    assert frozen(exported()) == frozen(tensors)
    save_file(of_every_dtype(), "theirs.safetensors")
    program("save", "store", "files", "theirs.safetensors")
    assert frozen(load(store, "files", device=device)) == frozen(load_file("theirs.safetensors"))


def test_the_outermost_model_is_exported_unless_another_part_is_selected(store):
    one = torch.ones(1)
    state = {"a": {"model": {"x": one}}, "model": {"module.w": one}, 3: [numpy.ones(1), (one,)]}
    save(state, store, "run")
    assert exported().keys() == {"w"}
    assert exported("--select", "a/model/").keys() == {"x"}
    assert exported("--select", "/").keys() == {"a.model.x", "model.module.w", "3.0", "3.1.0"}
    for selection, words in (("mod", 'no tensors under "mod"'), ("a/\udcff", "not UTF-8")):
        assert words in program("export", "store", "run", "no", "--select", selection, status=1)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"a": {"b": torch.ones(1)}, "a.b": torch.ones(1)}, '"a.b" would stand for two'),
        ({"a": torch.ones(1, dtype=torch.complex128)}, '"a" is complex128'),
        ({"step": 1}, "no tensors"),
    ],
)
def test_what_safetensors_cannot_hold_is_named(store, state, words):
    save(state, store, "run")
    assert words in program("export", "store", "run", "out", status=1)
    assert not Path("out").exists()


def test_damage_and_other_snapshots_leave_no_file(store):
    save(torch.rand(500_000), store, "run")
    flip_a_bit_in_the_largest_file("store")
    program("export", "store", "run", "out", status=3)
    assert not list(Path("out").glob("**/*"))
    Path("model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    program("save", "store", "files", "model.safetensors")
    assert "use flashstore restore" in program("export", "store", "files", "out", status=1)
    with pytest.raises(InvalidError, match=r"model\.safetensors.*Git LFS"):
        load(store, "files")


def test_keys_select_what_is_fetched(store):
    one = torch.ones(1)
    model = {"layers.1.w": one, "layers.10.w": one * 2}
    save({"model": model, "big": torch.rand(500_000), "list": [1, {"a": 2, "b": 3}]}, store, "run")
    selected = load(store, "run", keys=["model/layers.1", "list/1/b"])
    assert selected == {"model": {"layers.1.w": one}, "list": [None, {"b": 3}]}
    assert load(store, "run", keys="model") == {"model": model}
    with pytest.raises(NotFoundError, match=r"run@1 has nothing under 'model/layer'$"):
        load(store, "run", keys=["model", "model/layer", "model.layers.1.w"])


def test_a_distributed_snapshot_is_labelled_and_unpickles_no_class(store):
    state = {"model": of_every_dtype(), "groups": [{"lr": 0.1}], "args": argparse.Namespace()}
    writer = Writer(store, "run")
    writer.label({"step": 3}, pinned=True)
    dcp.async_save(state, storage_writer=writer).result()
    dcp.save(state, storage_writer=writer)
    labels = [(each.labels, each.is_pinned) for each in store.snapshots()]
    assert labels == [({"step": "3"}, True), ({}, False)]
    with pytest.raises(InvalidError, match="'args' of run@2 is a pickle that names a class"):
        load(store, "run")
    del state["args"]
    assert frozen(load(store, "run", keys=state)) == frozen(state)
    assert frozen(exported()) == frozen(state["model"])
