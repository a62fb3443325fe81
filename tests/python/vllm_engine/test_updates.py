"""Weights that reach vLLM through a lineage."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from serving import FRUGAL, Server, require_ranks
from small import BLOCK, check, engine, make_model, tokens

import flashstore.torch

BACKEND = {"backend": "flashstore"}
SOURCE = {"store": "weights", "lineage": "policy"}
PROMPT = tokens(1, 3 * BLOCK + 1)


def take_step(model):
    """Few elements change, but enough to change every answer."""
    for parameter in model.parameters():
        parameter.data.view(-1)[::50] *= -1


def test_a_server_follows_deltas_and_keeps_its_weights_when_it_cannot():
    model = make_model()
    publisher = flashstore.torch.Checkpointer(model, "weights", "policy", deltas=True)

    def call(method, *arguments):
        running.llm.collective_rpc(method, args=arguments)

    def update(generation):
        call("start_weight_update")
        call("update_weights", {"generation": generation})
        call("finish_weight_update")

    with publisher, engine(weight_transfer_config=BACKEND) as running:
        with pytest.raises(flashstore.InvalidError, match="init_weight_transfer_engine"):
            update(1)
        with pytest.raises(flashstore.InvalidError, match="copy_on"):
            call("init_weight_transfer_engine", SOURCE | {"copy_on": "disk"})
        call("init_weight_transfer_engine", SOURCE)
        update(publisher.save())
        assert [running.cached_tokens(model, PROMPT) for _ in range(2)] == [0, 3 * BLOCK]

        take_step(model)
        update(publisher.save())
        assert publisher.lineage.stats.storage_bytes < publisher.lineage.stats.logical_bytes / 8
        assert running.cached_tokens(model, PROMPT) == 0

        take_step(model)  # back to the first weights, whose blocks the connector still has
        update(1)
        assert running.cached_tokens(model, PROMPT) == 3 * BLOCK

        flashstore.torch.save({"model": model, "step": 1}, "weights", "trainer")
        shutil.move("weights/packs", "packs")
        for generation, error in ((2, "Damaged"), (9, "NotFound"), (0, "Invalid")):
            with pytest.raises(getattr(flashstore, f"{error}Error")):
                update(generation)
            check(model, running.ask_afresh(PROMPT))
        shutil.move("packs", "weights/packs")
        call("init_weight_transfer_engine", SOURCE | {"copy_on": "gpu"})
        for generation in (1, 2):
            update(generation)
        take_step(model)
        check(model, running.ask_afresh(PROMPT))
        call("init_weight_transfer_engine", SOURCE | {"lineage": "trainer"})
        with pytest.raises(flashstore.InvalidError, match="more than weights"):
            update(1)


def test_two_ranks_shard_the_trainers_tensors_and_fail_together(tmp_path, monkeypatch):
    require_ranks(2)
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")
    model = make_model(tie_word_embeddings=True)
    options = {"dtype": "float32", "enforce_eager": True, "skip_tokenizer_init": True}
    options |= {"kv_cache_memory_bytes": 4 << 20, "max_model_len": 4 * BLOCK}
    options |= {"tensor_parallel_size": 2, "weight_transfer_config": BACKEND}
    options |= {"worker_extension_cls": "shortage.Shortage"}
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)

    def fetch(info):
        server.call("/update_weights", {"update_info": info})

    def finish():
        server.call("/pause?mode=wait", {})
        try:
            server.call("/finish_weight_update", {})
        finally:
            server.call("/resume", {})

    def update(info):
        server.call("/start_weight_update", {})
        fetch(info)
        finish()

    def refuse_allocation(rank, number):
        server.call("/collective_rpc", {"method": "refuse_allocation", "args": [rank, number]})

    def assert_serves(model):
        with torch.inference_mode():
            expected = model(torch.tensor([PROMPT])).logits[0, -1].log_softmax(-1).max().item()
        answer = server.complete(PROMPT, 1, return_tokens_as_token_ids=True)
        assert answer.logprobs == pytest.approx([expected], abs=2e-3)

    with (
        flashstore.torch.Checkpointer(model, "weights", "policy", deltas=True) as publisher,
        Server("model", tmp_path, FRUGAL | options) as server,
    ):
        server.call("/collective_rpc", {"method": "use_small_parts"})
        server.call("/init_weight_transfer_engine", {"init_info": SOURCE})
        for _ in range(3):
            take_step(model)
            update({"generation": publisher.save()})
            assert_serves(model)
        with pytest.raises(OSError, match="500"):
            update([{"generation": 9}, {"generation": 2}])
        for refused in (partial(fetch, {"generation": 2}), finish):
            with pytest.raises(OSError, match="500"):
                refused()  # the failure has ended the update
        assert_serves(model)
        take_step(model)
        update({"generation": 2})
        assert_serves(model)

        # A rank's first allocation in either call reserves the memory, and its next is a tensor.
        refuse_allocation(0, 1)
        with pytest.raises(OSError, match="500"):
            update({"generation": 3})
        assert_serves(model)
        server.call("/start_weight_update", {})
        fetch({"generation": 3})
        for rank, number in ((1, 1), (0, 2), (1, 2)):
            refuse_allocation(rank, number)
            with pytest.raises(OSError, match="500"):
                finish()
            assert_serves(model)
        with pytest.raises(OSError, match="500"):
            server.call("/start_weight_update", {})
        finish()
        take_step(model)
        assert_serves(model)

        # In a later part, a failure leaves no rank waiting, and no retry claims success.
        server.call("/start_weight_update", {})
        fetch({"generation": 2})
        refuse_allocation(1, 8)
        for _ in range(2):
            with pytest.raises(OSError, match="500"):
                finish()
