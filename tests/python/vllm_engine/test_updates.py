"""Weights that reach vLLM through a lineage."""

import itertools
import os
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from serving import FRUGAL, Server, require_ranks
from small import BLOCK, check, engine, make_model, tokens

import flashstore.torch
from flashstore.vllm import _weight_copies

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


def update_from(running, tensors, lineage="policy"):
    generation = flashstore.torch.save(dict(tensors), "weights", lineage)
    running.llm.start_weight_update()
    running.llm.update_weights({"update_info": {"generation": generation}})
    running.llm.finish_weight_update()


def follow(running, **more):
    flashstore.Store("weights").close()
    running.llm.init_weight_transfer_engine({"init_info": SOURCE | more})


def without(word, model):
    return {name: each for name, each in model.state_dict().items() if word not in name}


def random_model(kind, seed, folder="other", **config):
    """Its biases are random too."""
    model = make_model(kind, seed, folder, **config)
    for each in model.parameters():
        each.data += torch.randn_like(each) / 10
    model.save_pretrained(folder)
    return model


def test_tensors_that_do_not_fit_are_refused_before_any_is_written():
    def other(**config):
        return random_model("qwen2", 2, **tied | config)

    tied = {"tie_word_embeddings": True}
    model, new = random_model("qwen2", 1, "model", **tied), other()
    extra_bias = {"model.layers.1.mlp.down_proj.bias": torch.ones(128)}
    misfits = [
        ("not fill model.layers.1.", other(num_hidden_layers=1).state_dict()),
        ("layers.2", other(num_hidden_layers=3).state_dict()),
        ("gate_proj.weight is too large", other(intermediate_size=256).state_dict()),
        ("at model.layers.0.mlp.gate_proj", other(intermediate_size=64).state_dict()),
        ("at model.embed_tokens", other(vocab_size=300).state_dict()),
        ("at transformer.wte", make_model("gpt2", folder="other").state_dict()),
        ("not fill model.layers.1.self_attn.qkv_proj.weight", without("1.self_attn.k_proj.w", new)),
        ("not fill model.layers.0.self_attn.qkv_proj.bias", without("v_proj.bias", new)),
        ("not fill model.norm.weight", without("model.norm", new)),
        ("has no model.layers.1.mlp.down_proj.bias", new.state_dict() | extra_bias),
        ("lm_head.weight differs", other(tie_word_embeddings=False).state_dict()),
        ("at value_head", new.state_dict() | {"value_head.weight": torch.ones(1, 128)}),
    ]
    with engine(weight_transfer_config=BACKEND) as running:
        follow(running, copy_on="gpu")
        assert running.cached_tokens(model, PROMPT) == 0
        for message, tensors in misfits:
            with pytest.raises(flashstore.InvalidError, match=f"does not fit.*{message}"):
                update_from(running, tensors)
            assert running.cached_tokens(model, PROMPT) == 3 * BLOCK

        update_from(running, without("lm_head", new))  # as in the model's files
        assert running.cached_tokens(new, PROMPT) == 0
        follow(running)  # and after an update has changed vLLM's loaders
        with pytest.raises(flashstore.InvalidError, match="not fill"):
            update_from(running, without("k_proj", model))
        assert running.cached_tokens(new, PROMPT) == 3 * BLOCK
        update_from(running, {name: each.clone() for name, each in model.state_dict().items()})
        assert running.cached_tokens(model, PROMPT) == 3 * BLOCK


def test_experts_are_updated_under_either_of_their_names():
    def answer():
        output = running.ask_afresh(PROMPT, 1).outputs[0]
        return output.logprobs[0][output.token_ids[0]].logprob

    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    make_model("qwen3_moe", **experts)
    files, new = load_file("model/model.safetensors"), make_model("qwen3_moe", 2, "new", **experts)
    with engine(None, dtype="bfloat16", weight_transfer_config=BACKEND) as running:
        follow(running)
        first = answer()
        with pytest.raises(flashstore.InvalidError, match=r"not fill.*w13_weight"):
            update_from(running, {n: each for n, each in files.items() if "3.up_proj" not in n})
        update_from(running, new.state_dict())  # it has one tensor for all of a layer's experts
        assert answer() != pytest.approx(first, abs=2e-3)
        update_from(running, files)
        assert answer() == pytest.approx(first, abs=2e-3)


def test_a_half_loaded_model_computes_nothing_until_an_update_succeeds(monkeypatch):
    def failing_parts(copy):
        yield from itertools.islice(parts(copy), 9)
        raise torch.OutOfMemoryError("simulated")

    def assert_fails(output):
        assert (output.outputs[0].finish_reason, len(output.outputs[0].token_ids)) == ("error", 0)

    model, new = random_model("qwen2", 1, "model"), random_model("qwen2", 2)
    parts = _weight_copies.SealedCopy.parts
    monkeypatch.setattr(_weight_copies, "PART_BYTES", 64 << 10)
    with engine(weight_transfer_config=BACKEND) as running:
        follow(running)
        assert running.cached_tokens(model, PROMPT) == 0
        stored_bytes = running.counter("flashstore_put_bytes")
        running.add(tokens(2, 5), 50)
        running.step()
        with (
            mock.patch.object(_weight_copies.SealedCopy, "parts", failing_parts),
            pytest.raises(flashstore.Error, match=r"half loaded.*simulated"),
        ):
            update_from(running, new.state_dict())
        assert [each.outputs[0].finish_reason for each in running.drain()] == ["error"]
        running.llm.start_weight_update()
        with pytest.raises(flashstore.Error, match="half loaded"):
            running.llm.finish_weight_update()
        with pytest.raises(flashstore.InvalidError, match="does not fit"):
            update_from(running, without("layers.0", new))
        assert_fails(*running.llm.generate({"prompt_token_ids": tokens(3, 3 * BLOCK + 1)}))
        with pytest.raises(flashstore.Error, match="other engines"):
            running.core.execute_dummy_batch()
        assert running.counter("flashstore_put_bytes") == stored_bytes > 0

        update_from(running, new.state_dict())
        assert running.cached_tokens(new, PROMPT) == 0
        update_from(running, model.state_dict())
        assert running.cached_tokens(model, PROMPT) == 3 * BLOCK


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
        for each_rank_s in ([{"generation": 9}, {"generation": 2}], [{"generation": 2}]):
            with pytest.raises(OSError, match="500"):
                update(each_rank_s)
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
        for rank, number in ((1, 1), (0, 2), (1, 2)):
            server.call("/start_weight_update", {})
            fetch({"generation": 3})
            with pytest.raises(OSError, match="500"):
                server.call("/start_weight_update", {})
            refuse_allocation(rank, number)
            with pytest.raises(OSError, match="500"):
                finish()
            assert_serves(model)
        update({"generation": 3})
        take_step(model)
        assert_serves(model)

        # In a later part, a failure leaves no rank waiting, and the resumed server answers nothing.
        server.call("/start_weight_update", {})
        fetch({"generation": 2})
        refuse_allocation(1, 8)
        for refused in (finish, finish, partial(assert_serves, model)):
            with pytest.raises(OSError, match="500"):
                refused()
        update({"generation": 2})
        take_step(model)
        assert_serves(model)

        # Only the last rank sees that these go on beyond its shard.
        wider = make_model(folder="other", tie_word_embeddings=True, intermediate_size=256)
        generation = flashstore.torch.save(wider, "weights", "wider")
        server.call("/init_weight_transfer_engine", {"init_info": SOURCE | {"lineage": "wider"}})
        with pytest.raises(OSError, match="500"):
            update({"generation": generation})
        assert_serves(model)
