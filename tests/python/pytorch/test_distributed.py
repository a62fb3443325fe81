import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from states import frozen

import flashstore.torch
from flashstore.torch.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def test_two_ranks_save_and_resume_and_one_loads_their_shards(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    script = Path(__file__).with_name("two_ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, str(rank)]) for rank in range(2)]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    expected = flashstore.torch.load("store", "expected")
    state = torch.utils._pytree.tree_map_only(torch.Tensor, torch.zeros_like, expected)
    state["step"] = None
    dcp.load(state, storage_reader=Reader("store", "run"))
    assert frozen(state) == frozen(expected)


def tensors(device, value, dtype=torch.float32):
    shapes = {"matrix": (300, 200), "scalar": (), "empty": (0, 2)}
    made = {
        name: torch.full(shape, value, dtype=dtype, device=device) for name, shape in shapes.items()
    }
    return made | {"transposed": (torch.arange(6.0, device=device) * value).view(2, 3).T}


def test_a_writer_is_used_again_and_may_go_to_another_process(device):
    writer = Writer("store", "run", keep_last=2)
    for value in (1, 2):
        dcp.save(tensors(device, value), storage_writer=writer)
    dcp.save(tensors(device, 3), storage_writer=pickle.loads(pickle.dumps(writer)))
    state = tensors(device, 0)
    dcp.load(state, storage_reader=Reader("store", "run", writer.generation))
    assert frozen(state) == frozen(tensors(device, 2))
    with pytest.raises(flashstore.NotFoundError):
        Reader("store", "run", 1)


def test_mismatches_are_named_before_anything_is_written(store, device):
    dcp.save(tensors(device, 1), storage_writer=Writer(store, "run"))
    halves, few = tensors(device, 0, torch.float16), tensors(device, 0)
    del few["scalar"]
    for state, words in [
        (halves, "'matrix' is float16, but was saved as float32"),
        (few, "'scalar' is in the snapshot, but not in the state"),
        (tensors(device, 0) | {"more": torch.zeros(1)}, "Missing key.*more"),
        (tensors(device, 0) | {"scalar": torch.zeros(2)}, "Size mismatch.*scalar"),
    ]:
        before = frozen(state)
        with pytest.raises(dcp.CheckpointException, match=words):
            dcp.load(state, storage_reader=Reader(store, "run"))
        assert frozen(state) == before
    dcp.load(halves, storage_reader=Reader(store, "run", strict=False))
    assert frozen(halves) == frozen(tensors(device, 1, torch.float16))
