import collections
import enum
import json
import pickle
import random

import numpy
import pytest
import torch
from helpers import PAGE
from states import Network, frozen, train, training_state

import flashstore
from flashstore.torch import Checkpointer, load, load_into, save

DTYPES = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e5m2 int64 int8 uint16 complex64"


def odd_tensors(device, seed):
    torch.manual_seed(seed)
    bits = torch.randint(256, (300, 400), dtype=torch.uint8, device=device)
    return {
        **{name: bits.clone().view(getattr(torch, name)) for name in DTYPES.split()},
        "bool": bits > 100,
        "scalar": torch.rand((), device=device),
        "empty": torch.zeros(0, 3, device=device),
        "unaligned": bits.flatten().clone()[3:-2],
        "transposed": bits.clone().T,
        "strided": bits.clone().view(torch.float8_e5m2)[::2, 1::3],
        "channels_last": torch.rand(2, 3, 4, 5, device=device).to(
            memory_format=torch.channels_last
        ),
        "conjugate": torch.rand(5, dtype=torch.complex64, device=device).conj(),
        "parameter": torch.nn.Parameter(torch.rand(9, device=device)),
        "on the host": torch.rand(7),
    }


def test_every_kind_of_tensor_loads_anew_and_in_place(store, device):
    saved, other = odd_tensors(device, 1), odd_tensors(device, 2)
    places = {name: (each.data_ptr(), each.stride()) for name, each in other.items()}
    assert save(saved, store, "run") == load_into(other, store, "run") == 1
    assert frozen(other) == frozen(saved)
    assert places == {name: (each.data_ptr(), each.stride()) for name, each in other.items()}
    for wanted, expected in (("cpu", {"cpu"}), (device, {device}), (None, {device, "cpu"})):
        loaded = load(store, "run", device=wanted)
        assert frozen(loaded) == frozen(saved)
        for name in ("transposed", "channels_last"):
            assert loaded[name].stride() == saved[name].stride()
        assert {each.device.type for each in loaded.values()} == expected


def test_plain_values_come_back_with_their_types_and_no_pickle(store, monkeypatch):
    for name in ("dumps", "loads", "Pickler", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    state = {
        "numbers": [0, True, 1 << 100, -0.0, 1e-320, float("inf"), float("nan"), 1 - 2j, None],
        "text": ('é\0\udcff"', b"\0\xff", {3}, frozenset({"a"})),
        "torch": [torch.bfloat16, torch.device("cuda:1"), torch.Size([2, 3])],
        "generators": [random.getstate(), numpy.random.get_state(), torch.get_rng_state()],
        "like a tag": {"tensor": {"list": []}},
        "counts": collections.Counter("aab"),
        (1, "key"): {None: {}, 2.5: ()},
    }
    save(state, store, "run")
    assert frozen(load(store, "run")) == frozen(state)
    assert json.loads(store.snapshot("run").read("/flashstore/torch"))["version"] == 1


def test_numpy_scalars_and_enums_come_back_as_their_values(store):
    Phase = enum.IntEnum("Phase", "WARM_UP")
    kinds = numpy.float16, numpy.float32, numpy.float64, numpy.int8, numpy.bool_
    save([kind(1) for kind in kinds] + [Phase.WARM_UP], store, "run")
    assert frozen(load(store, "run")) == frozen([1.0, 1.0, 1.0, 1, True, 1])


def test_keys_that_spell_the_same_name_stay_apart(store):
    keys = ["a/b", 1, "1", "", "\0", "/flashstore/torch", "é" * 5000, "é" * 5001, "\udcff"]
    state = {key: torch.rand(3) for key in keys} | {"a": {"b": torch.rand(3)}}
    save(state, store, "run")
    assert frozen(load(store, "run")) == frozen(state)


def test_training_resumes_bit_for_bit_in_a_new_optimizer(device):
    original = train(training_state(1, device), 3)
    save(original, "store", "run")
    resumed = training_state(2, device)
    load_into(resumed, "store", "run")
    assert frozen(resumed) == frozen(original)
    assert frozen(train(resumed, 3)) == frozen(train(original, 3))


def test_loading_takes_a_used_optimizer_back_in_place(store, device):
    state = training_state(1, device)
    checkpointer, history = Checkpointer(state, store, "run"), {}
    for _ in range(3):
        history[checkpointer.save()] = frozen(state)
        train(state)
    moment = state["optimizer"].state[state["model"].embedding.weight]["exp_avg"]
    assert checkpointer.load(2) == 2
    assert frozen(state) == history[2]
    after = state["optimizer"].state[state["model"].embedding.weight]["exp_avg"]
    assert after.data_ptr() == moment.data_ptr()
    checkpointer.load(1)
    assert frozen(state) == history[1] and not state["optimizer"].state


def test_a_module_and_its_state_dict_stand_for_each_other(store):
    model, other = Network(1), Network(2)
    save(model, store, "module")
    other.load_state_dict(load(store, "module"))
    assert frozen(other) == frozen(model)
    save(Network(3).state_dict(), store, "dict")
    load_into(other, store, "dict")
    assert frozen(other) == frozen(Network(3))
    assert load(store, "module")._metadata == model.state_dict()._metadata


def test_tied_tensors_are_one_region_and_stay_tied(store):
    save(Network(1), store, "run")
    assert "head.weight" not in store.snapshot("run").regions
    loaded = load(store, "run")
    assert loaded["head.weight"] is loaded["embedding.weight"]


def test_only_what_changed_is_stored_or_fetched(store, device):
    state = {"big": torch.rand(40, PAGE // 4, device=device)}
    checkpointer = Checkpointer(state, store, "run")
    checkpointer.prepare()
    checkpointer.save()
    state["big"][7] += 1
    checkpointer.save()
    assert checkpointer.lineage.stats.moved_bytes == PAGE
    checkpointer.load(1)
    assert checkpointer.lineage.stats.moved_bytes == PAGE


def test_keeps_the_last_few(store):
    for step in range(4):
        save({"step": step}, store, "run", keep_last=2)
    assert [load(store, "run", each.generation)["step"] for each in store.snapshots()] == [2, 3]


def test_none_is_a_place_for_whatever_was_saved(store):
    save({"weights": torch.ones(2), "more": {"a": torch.ones(3)}}, store, "run")
    state = {"weights": torch.zeros(2), "more": None}
    load_into(state, store, "run")
    assert frozen(state) == frozen(load(store, "run"))


def test_autograd_refuses_a_graph_from_before_a_load(store):
    weight = torch.ones(3, requires_grad=True)
    save(weight, store, "run")
    loss = (weight * weight).sum()
    load_into(weight, store, "run")
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_loading_never_creates_a_store(tmp_path):
    for call in (lambda: load("typo", "run"), lambda: load_into({}, "typo", "run")):
        with pytest.raises(flashstore.NotFoundError):
            call()
    assert not (tmp_path / "typo").exists()
