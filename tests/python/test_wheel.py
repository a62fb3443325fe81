"""Installs the package from source as a user would, and uses it with the sources gone."""

import shutil
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from helpers import noise, run

PROGRAM = """
import importlib.metadata, importlib.util, pathlib, sys
import flashstore, flashstore.kv

assert flashstore.__file__.startswith(sys.prefix)
assert flashstore.__version__ == importlib.metadata.version("flashstore")
assert pathlib.Path(flashstore.__file__).with_name("py.typed").exists()
assert not importlib.util.find_spec("torch")
saved, restored = pathlib.Path("data").read_bytes(), bytearray(300_000)
for memory, step in ((saved, flashstore.Lineage.save), (restored, flashstore.Lineage.restore)):
    with flashstore.Store("store") as store, store.lineage("run") as lineage:
        lineage.add("data", memory)
        assert step(lineage) == 1
assert restored == saved
"""


@pytest.fixture
def checkout(monkeypatch):
    """A repository of the sources as they are now, committed or not."""
    monkeypatch.delenv("PYTHONPATH")
    ours = shutil.ignore_patterns(".*", "build", "build-*", "__pycache__")
    folder = shutil.copytree(ROOT, Path("checkout").resolve(), ignore=ours)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", "-C", folder, *step)
    run(sys.executable, "-m", "venv", "venv")
    return folder


def test_from_a_git_url(checkout, monkeypatch):
    # This is about the packaging. The kernels and the optimiser would only add minutes.
    monkeypatch.setenv("CMAKE_ARGS", "-DFLASHSTORE_CUDA=OFF -DCMAKE_C_FLAGS_RELEASE=-O0")
    run("venv/bin/pip", "install", f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    Path("data").write_bytes(noise(300_000))
    run("venv/bin/python", "-c", PROGRAM)
    run("venv/bin/flashstore", "restore", "store", "run", "out")
    assert Path("out/data").read_bytes() == Path("data").read_bytes()
    run("venv/bin/flashstore", "run", "store", "job", "--", "touch", "ran")
    assert Path("ran").exists()
    run("venv/bin/python", "-m", "flashstore", "no-such-command", status=2)
