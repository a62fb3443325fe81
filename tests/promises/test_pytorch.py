"""The promises that take PyTorch to check."""

import numpy
import pytest
import torch
import torch_state
from baseline import broken_promises, describe
from conftest import BUILD
from kept import copy_here, open_store, run
from safetensors.torch import load_file
from torch.distributed import checkpoint

import flashstore.torch
from flashstore.torch.distributed import Reader


@pytest.fixture(params=["0.1", "0.2"])
def store(request):
    copy_here(request.param)
    with open_store() as opened:
        yield opened


def test_no_promise_is_broken():
    assert broken_promises("pytorch", describe("pytorch", BUILD)) == []


def test_the_kept_stores_state_comes_back(store):
    loaded, saved = flashstore.torch.load(store, "torch"), torch_state.state()
    module, saved_module = loaded.pop("module"), saved.pop("module")
    torch.testing.assert_close(module, saved_module, rtol=0, atol=0, check_stride=True)
    assert module["head"] is module["embedding"] and module._metadata == saved_module._metadata
    numpy.testing.assert_array_equal(loaded.pop("array"), saved.pop("array"), strict=True)
    assert repr(loaded) == repr(saved)


@pytest.mark.parametrize("store", ["0.2"], indirect=True)
def test_the_values_that_0_2_added_come_back(store):
    saved, wrapper = torch_state.values(), torch_state.Scaled(torch.zeros(2, 3, dtype=torch.uint8))
    loaded = flashstore.torch.load(store, "values", keys=["plain", "generator", "quantized"])
    assert repr(loaded["plain"]) == repr(saved["plain"])
    assert loaded["generator"].bytes(16) == saved["generator"].bytes(16)
    assert torch.equal(loaded["quantized"], saved["quantized"])
    flashstore.torch.load_into({"subclass": wrapper}, store, "values", strict=False)
    assert torch.equal(wrapper.integers, saved["subclass"].integers)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_the_kept_stores_sharded_state_comes_back(store):
    saved = torch_state.sharded_state()
    state = {"model": {"weight": torch.zeros_like(saved["model"]["weight"])}, "step": 0}
    checkpoint.load(state, storage_reader=Reader(store, "sharded"), no_dist=True)
    torch.testing.assert_close(state, saved, rtol=0, atol=0)


@pytest.mark.parametrize("lineage", ["torch", "sharded"])
def test_the_kept_stores_weights_are_exported(store, lineage):
    key = "module" if lineage == "torch" else "model"
    assert run(BUILD, "export", "store", lineage, "out", "--select", key).returncode == 0
    loaded = flashstore.torch.load(store, lineage, keys=[key])[key]
    torch.testing.assert_close(load_file("out/model.safetensors"), dict(loaded), rtol=0, atol=0)


def test_a_newer_description_is_refused(store):
    with store.lineage("torch") as lineage:
        lineage.set_blob("/flashstore/torch", b'{"version": 2}')
        lineage.save()
    with pytest.raises(flashstore.UnsupportedError, match="newer flashstore"):
        flashstore.torch.load(store, "torch")
