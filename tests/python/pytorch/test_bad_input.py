import collections
import threading

import numpy
import pytest
import torch
from helpers import flip_a_bit_in_the_largest_file
from states import Network, frozen, refusal, train, training_state

import flashstore
from flashstore import InvalidError
from flashstore.torch import load, load_into, save


def test_every_mismatch_is_named_before_anything_is_written(store):
    saved = {name: torch.ones(2, 3) for name in ("good", "extra", "shape", "dtype", "kind")}
    save(saved | {"list": [torch.ones(1)], "step": 5}, store, "run")
    state = {
        "good": torch.zeros(2, 3),
        "shape": torch.zeros(3, 2),
        "dtype": torch.zeros(2, 3, dtype=torch.int32),
        "kind": 7,
        "list": [],
        "step": 0,
        "missing": torch.zeros(1),
    }
    assert refusal(state, store) == [
        "run@1 does not fit, so nothing was loaded:",
        "'extra' is in the snapshot, but not in the state",
        "'shape' is float32[3, 2], but was saved as float32[2, 3]",
        "'dtype' is int32[2, 3], but was saved as float32[2, 3]",
        "'kind' is of type int, but was saved as float32[2, 3]",
        "'list' is a list of 0, but was saved as a list of 1",
        "'missing' is in the state, but not in the snapshot",
    ]


def test_containers_nest_100_deep(store):
    state = torch.ones(1)
    for _ in range(100):
        state = {"in": state}
    save(state, store, "run")
    assert frozen(load(store, "run")) == frozen(state)
    with pytest.raises(InvalidError, match="nested too deeply"):
        save({"in": state}, store, "run")


def test_without_strict_only_keys_may_differ(store):
    saved, model = train(training_state(1)), Network(2)
    del model.mix
    model.added = torch.nn.Parameter(torch.ones(3))
    save(saved, store, "run")
    assert "'model/added' is in the state, but not in the snapshot" in refusal(
        {"model": model}, store
    )
    load_into({"model": model}, store, "run", strict=False)
    assert frozen(model.norm) == frozen(saved["model"].norm) and model.added.sum() == 3
    assert len(refusal({"model": Network(2, width=8)}, store, strict=False)) == 8


def test_a_new_optimizer_of_other_parameters_is_refused(store):
    save(train(training_state(1))["optimizer"], store, "run")
    narrow = torch.optim.AdamW(Network(1, width=8).parameters())
    assert "parameter 0 of 'state' is [8, 8], but was [256, 256]" in refusal(narrow, store)
    few = torch.optim.AdamW([torch.ones(1)])
    assert "'state' has groups of [1] parameters, but was saved with [4]" in refusal(few, store)


def test_a_long_list_of_mismatches_is_cut_short(store):
    save({i: torch.ones(1) for i in range(1000)}, store, "run")
    assert refusal({}, store)[-1] == "and 980 more"


def test_an_expanded_tensor_is_saved_but_not_loaded_into(store):
    state = {"wide": torch.arange(3.0).expand(4, 3)}
    save(state, store, "run")
    assert frozen(load(store, "run")) == frozen(state)
    assert "'wide' is expanded, so it cannot be written to" in refusal(state, store)


def freed():
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(0)
    return tensor


def endless():
    values = []
    values.append(values)
    return values


class Tagged(torch.Tensor):
    pass


def with_a_cursor(base, *contents):
    value = type("Cursor", (base,), {})(*contents)
    value.position = 3
    return value


def with_a_slot():
    value = type("Cursor", (list,), {"__slots__": ("position",)})()
    value.position = 3
    return value


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (threading.Thread, "'a/b' is a Thread, which would need pickle"),
        (lambda: torch.ones(2, device="meta"), "'a/b' is on the device meta"),
        (lambda: torch.eye(2).to_sparse(), "'a/b' is sparse"),
        (lambda: torch.nn.LazyLinear(2), "'a/b/weight' is not initialised"),
        (freed, "'a/b' has had its storage freed"),
        (endless, "'a/b/0/0/0' holds itself"),
        (lambda: torch.nn.Linear, "'a/b' is a type"),
        (lambda: numpy.ma.array([1, 2], mask=[0, 1]), "'a/b' is a MaskedArray, of which only"),
        (lambda: numpy.ones(2).view(numpy.recarray), "'a/b' is a recarray"),
        (lambda: numpy.datetime64(1, "ns"), "'a/b' is a datetime64"),
        (lambda: torch.ones(2).as_subclass(Tagged), "'a/b' is a Tagged"),
        (lambda: with_a_cursor(list, [1]), "'a/b' is a Cursor, whose attribute 'position'"),
        (lambda: with_a_cursor(dict), "attribute 'position'"),
        (lambda: with_a_cursor(collections.OrderedDict), "attribute 'position'"),
        (lambda: with_a_cursor(collections.UserDict), "attribute 'position'"),
        (lambda: with_a_cursor(float, 1), "attribute 'position'"),
        (with_a_slot, "attribute 'position'"),
    ],
)
def test_what_cannot_be_saved_is_named(store, make, words):
    with pytest.raises(InvalidError, match=words):
        save({"a": {"b": make()}}, store, "run")
    assert store.snapshots() == []


def test_a_snapshot_of_another_kind_or_version_is_named(store):
    lineage = store.lineage("run")
    lineage.save()
    with pytest.raises(flashstore.NotFoundError, match="saved in some other way"):
        load(store, "run")
    lineage.set_blob("/flashstore/torch", b'{"version": 2}')
    lineage.save()
    with pytest.raises(flashstore.UnsupportedError, match=r"run@2 .* version 2"):
        load(store, "run")


def test_damage_names_its_tensor(device):
    save({"layer": {"weight": torch.rand(500_000, device=device)}}, "store", "run")
    flip_a_bit_in_the_largest_file("store")
    with pytest.raises(flashstore.DamagedError, match="layer/weight"):
        load("store", "run", device=device)


@pytest.mark.parametrize(
    "move",
    [lambda layer: layer.double(), lambda layer: layer.weight.requires_grad_(False).resize_(9)],
)
def test_a_region_whose_tensor_has_moved_is_neither_saved_nor_restored(store, move):
    layer = torch.nn.Linear(2, 2).requires_grad_(False)
    with store.lineage("run") as lineage:
        lineage.add("weight", layer.weight)
        lineage.save()
        with lineage.checkpoint() as checkpoint:
            while not checkpoint.ready:
                pass
            move(layer)
            with pytest.raises(InvalidError, match="'weight' was moved"):
                checkpoint.cut()
        for call in (lineage.save, lineage.save_part, lineage.checkpoint, lineage.restore):
            with pytest.raises(InvalidError, match="'weight' was moved"):
                call()
        lineage.remove("weight")
        lineage.add("weight", layer.weight)
        assert lineage.save() == 2
