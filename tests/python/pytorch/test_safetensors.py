"""The command line, on files from the safetensors library."""

import json
import sys
from pathlib import Path

import torch
from helpers import run
from safetensors.torch import save_file

from flashstore.torch import save


def added_by_saving(path):
    report = run(sys.executable, "-m", "flashstore", "--json", "save", "store", path, path)
    return json.loads(report)["added_bytes"]


def test_a_fine_tune_and_a_model_in_memory_share_the_bases_tensors(store):
    base = {f"layer.{i}": torch.randn(301, 333).to(torch.bfloat16) for i in range(8)}
    tuned = base | {"adapter": torch.randn(7), "layer.5": base["layer.5"] * 2}
    save_file(base, "base.safetensors")
    save_file(tuned, "tuned.safetensors", {"trained": "yes"})
    layer_bytes = base["layer.0"].nbytes
    assert added_by_saving("base.safetensors") > 8 * layer_bytes
    assert layer_bytes < added_by_saving("tuned.safetensors") < 1.1 * layer_bytes
    save(tuned, store, "in memory")
    assert store.snapshot("in memory").info.added_bytes < 0.1 * layer_bytes
    run(sys.executable, "-m", "flashstore", "restore", "store", "tuned.safetensors", "out")
    assert Path("out/tuned.safetensors").read_bytes() == Path("tuned.safetensors").read_bytes()
