"""What the vLLM plug-ins make of their settings, tensors and files, without vLLM."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from helpers import noise
from vllm_layouts import SHAPES

from flashstore import InvalidError, MismatchError, UnsupportedError
from flashstore.vllm import _release
from flashstore.vllm._layout import Layout
from flashstore.vllm._settings import Settings
from flashstore.vllm._versions import version_of_files


def pretend_vllm(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(__version__=version, __path__=[]))
    monkeypatch.setitem(sys.modules, "vllm.core", SimpleNamespace(Pool=SimpleNamespace(take=1)))


@pytest.mark.parametrize("version", ["0.10.2", "0.31.1"])
def test_an_old_release_of_vllm_is_named(version, monkeypatch):
    pretend_vllm(monkeypatch, version)
    with pytest.raises(UnsupportedError, match=f"0.32 or later, and this is {version}"):
        _release.require({})


@pytest.mark.parametrize("version", ["0.32.0", "0.36.0rc1", "1.2.0", "dev", "0.1.dev7+g1234"])
def test_a_later_release_is_judged_by_what_it_offers(version, monkeypatch):
    pretend_vllm(monkeypatch, version)
    _release.require({"core": "Pool", "core:Pool": "take"})
    with pytest.raises(UnsupportedError, match=r"needs Pool.give, vllm.core.Heap, vllm.gone, wh"):
        _release.require({"core:Pool": "take give", "core:Heap": "take", "gone": "Pool"})


@pytest.mark.parametrize(
    ("written", "size"),
    [(65536, 65536), ("64k", 65536), ("64 KiB", 65536), ("1.5G", 3 << 29), (2e9, 2 * 10**9)],
)
def test_sizes_are_read_as_people_write_them(written, size):
    assert Settings.parse({"pool_bytes": written, "store": None}).pool_bytes == size


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pool_bytes": None}, "needs pool_bytes"),
        ({"pool_byte": 1}, "no setting 'pool_byte': try pool_bytes$"),
        ({"pool_bytes": "lots"}, "pool_bytes .* must be a size .* not 'lots'"),
        ({"pool_bytes": -1}, "pool_bytes .* must be a size"),
        ({"pool_bytes": True}, "pool_bytes .* must be a size"),
        ({"threads": "4"}, "threads .* must be a whole number"),
        ({"require_confidential": "false"}, "must be true or false"),
        ({"tier_bytes": "1G"}, "tier_bytes, which needs a store"),
        ({"store": "here"}, "needs tier_bytes or tier_is_read_only"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InvalidError, match=message):
        Settings.parse({"pool_bytes": "1G"} | settings)


@pytest.mark.parametrize(
    ("cache", "message"),
    [
        ([torch.zeros(8, 4), torch.zeros(8, 4)], "is a list"),
        (torch.zeros(2, 8, 16, 4, 64), r"has the shape \[2, 8, 16, 4, 64\]"),
        (torch.zeros(4096), r"has the shape \[4096\]"),
        (torch.zeros(8, 64, device="meta"), "is on the device meta"),
        (torch.zeros(1, 64).expand(8, 64), "overlaps itself"),
    ],
)
def test_an_unknown_layout_is_named(cache, message):
    with pytest.raises(UnsupportedError, match=f"layer 'odd'.* {message}"):
        Layout.of({"odd": cache}, [["odd"]], 8)


def test_missing_and_extra_layers_are_named_and_shared_ones_are_stored_once():
    own = torch.zeros(8, 64)
    with pytest.raises(MismatchError, match=r"no KV cache for the layers \['b'\]"):
        Layout.of({"a": own}, [["a", "b"]], 8)
    with pytest.raises(MismatchError, match=r"\['b'\] have a KV cache, but are in no group"):
        Layout.of({"a": own, "b": own.clone()}, [["a"]], 8)
    assert Layout.of({"a": own, "b": own}, [["a"]], 8).groups[0].page_bytes == 256


@pytest.mark.parametrize("name", SHAPES)
def test_a_page_is_the_same_however_many_blocks_there_are(name):
    def page(blocks):
        layers = SHAPES[name].allocate(3, blocks, "cpu")[1]
        layout = Layout.of(layers, [list(layers)], blocks)
        return layout.description, [fragment.bytes for fragment in layout.groups[0].fragments]

    assert page(2) == page(9)
    assert sum(page(2)[1]) == 3 * SHAPES[name].layer_bytes
    if SHAPES[name].order.startswith("BL"):
        assert len(page(2)[1]) == 1


def write(path, data, mtime_ns=0):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    os.utime(path, ns=(mtime_ns, mtime_ns))


def test_other_weights_of_the_same_size_have_another_version():
    file, weights = Path("model/model.safetensors"), noise(1 << 20)
    write(file.with_name("config.json"), b"{}")
    assert version_of_files(file.parent) is None
    write(file, weights)
    first = version_of_files(file.parent)
    assert version_of_files(shutil.copytree(file.parent, Path("copy"))) == first
    write(file, weights[: 1 << 19] + noise(1 << 19, seed=2))
    assert version_of_files(file.parent) != first
    write(file, weights[:-1] + b"x", mtime_ns=10**9)
    assert version_of_files(file.parent) != first
