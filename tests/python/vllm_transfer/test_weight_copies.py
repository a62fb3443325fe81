"""The copies of a lineage's tensors that vLLM's weight transfer keeps."""

import shutil

import torch

import flashstore.torch
from flashstore.vllm import _weight_copies


def test_a_sealed_copy_takes_only_deltas_and_holds_one_generation(store, device, monkeypatch):
    monkeypatch.setattr(_weight_copies, "PART_BYTES", 1 << 20)
    weights = {f"w{i}": torch.randn(512, 1024, device=device).bfloat16() for i in range(3)}
    weights["tied"] = weights["w0"]
    held = _weight_copies.SealedCopy(store, "policy", torch.device(device))
    history = {}

    def assert_holds(generation):
        parts = list(held.parts())
        assert [list(part) for part in parts] == [[name] for name in weights]
        for part in parts:
            assert all(torch.equal(part[name], history[generation][name]) for name in part)

    with flashstore.torch.Checkpointer(weights, store, "policy", deltas=True) as publisher:
        for step in range(26):
            for name in ("w0", "w1", "w2"):
                weights[name].view(-1)[step::200] *= -1
            generation = publisher.save(pinned=step == 1)
            history[generation] = {name: tensor.clone() for name, tensor in weights.items()}
            held.fetch(generation)
            (listed,) = held._replica.snapshots("policy")
            assert (listed.added_bytes > 1 << 20) == (generation in (1, 25))
            assert held._replica.stat().stored_bytes < 1.45 * (3 << 20)
    assert_holds(26)
    held.fetch(3)
    shutil.rmtree("store/packs")
    assert_holds(3)
    held.close()
