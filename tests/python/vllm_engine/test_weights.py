"""Weights and adapters that change while vLLM runs, and pauses in which they do not."""

import copy
import json
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from small import BLOCK, Worker, check, engine, make_model, tokens
from vllm.distributed.kv_transfer import get_kv_transfer_group
from vllm.distributed.weight_transfer import WeightTransferEngineFactory
from vllm.exceptions import VLLMValidationError
from vllm.lora.request import LoRARequest
from vllm.model_executor.model_loader.reload import (
    finalize_layerwise_reload,
    initialize_layerwise_reload,
)

from flashstore.kv import Pool

HELD = 3 * BLOCK
FIRST, SECOND = tokens(1, HELD + 1), tokens(2, HELD + 1)
NORM = "model.layers.0.input_layernorm.weight"
MATRIX = "model.layers.0.self_attn.v_proj.weight"


def changed(model, name, folder="new"):
    new = copy.deepcopy(model)
    new.get_parameter(name).data.neg_()
    new.save_pretrained(folder)
    return new


def weights_in(folder):
    return list(load_file(f"{folder}/model.safetensors").items())


def own_model(running):
    return running.core.model_executor.driver_worker.get_model()


class FromFolders:
    """A weight transfer engine whose trainer names a folder."""

    def __init__(self, config, vllm_config, device, model):
        self.model, self.config = model, vllm_config.model_config

    def start_weight_update(self):
        initialize_layerwise_reload(self.model)

    def update_weights(self, info):
        # Past the model's own load_weights, as a transfer of shards goes.
        type(self.model).load_weights(self.model, weights_in(info["folder"]))

    def finish_weight_update(self):
        finalize_layerwise_reload(self.model, self.config)

    def reset_weight_update_target(self):
        pass

    shutdown = reset_weight_update_target


WeightTransferEngineFactory.register_engine("folders", FromFolders)


def by_reload(running, folder):
    running.llm.collective_rpc("reload_weights", kwargs={"weights_path": folder})


def by_transfer(running, folder):
    running.llm.collective_rpc("start_weight_update")
    running.llm.collective_rpc("update_weights", args=({"folder": folder},))
    running.llm.collective_rpc("finish_weight_update")


def by_deep_sleep(running, folder):
    """On a CPU a sleep unmaps nothing, so the loss of the weights is simulated."""
    running.llm.sleep(level=2)
    own_model(running).get_parameter(NORM).data.zero_()
    running.llm.wake_up(["weights"])
    by_reload(running, folder)
    running.llm.wake_up()


def norm_in(folder):
    return dict(weights_in(folder))[NORM]


def by_apply_model(running, folder):
    running.llm.apply_model(lambda model: model.get_parameter(NORM).data.copy_(norm_in(folder)))


def by_a_function(running, folder):
    def write(worker):
        worker.get_model().get_parameter(NORM).data.copy_(norm_in(folder))

    running.llm.collective_rpc(write)


def by_the_caller(running, folder):
    with torch.no_grad():
        own_model(running).get_parameter(NORM).copy_(norm_in(folder))


def by_load_weights(running, folder):
    own_model(running).load_weights([(NORM, norm_in(folder))])


def unseen_but_for_a_reset(running, folder):
    own_model(running).get_parameter(NORM).data.copy_(norm_in(folder))
    assert running.llm.reset_prefix_cache()


WAYS = {
    **dict.fromkeys((by_reload, by_transfer, by_deep_sleep), MATRIX),
    **dict.fromkeys((by_apply_model, by_a_function, by_the_caller, by_load_weights), NORM),
    unseen_but_for_a_reset: NORM,
}


def ask(running, model, prompt, count=4, **more):
    """Leaves vLLM's own cache as it is."""
    output = running.ask(prompt, count, **more)
    if model:
        check(model, output)
    return output


def test_pages_go_by_the_weights_however_those_change():
    old = make_model()
    news = {name: changed(old, name, folder=name) for name in (NORM, MATRIX)}
    prompts = {
        way: (tokens(f"{n}a", HELD + 1), tokens(f"{n}b", HELD + 1)) for n, way in enumerate(WAYS)
    }
    # Without a cache of vLLM's own, nothing needs a reset, and every hit is the connector's.
    with engine(
        enable_prefix_caching=False, weight_transfer_config={"backend": "folders"}
    ) as running:

        def hits(model, *asked):
            return [ask(running, model, prompt).num_cached_tokens for prompt in asked]

        for way, name in WAYS.items():
            before, after = prompts[way]
            assert hits(old, before) == [0], way
            way(running, name)
            assert hits(news[name], before, after, after) == [0, 0, HELD], way
            way(running, "model")
            assert hits(old, before) == [HELD], way
    with engine() as running:
        for before, after in prompts.values():
            assert [running.cached_tokens(old, each) for each in (before, after)] == [HELD, 0]
    news[MATRIX].save_pretrained("model")
    with engine() as running:
        assert running.cached_tokens(news[MATRIX], prompts[by_reload][1]) == HELD


def test_pauses_resets_and_sleeps_keep_their_hits_and_store_what_others_can_read():
    model = make_model()
    with engine() as running:
        llm, core = running.llm, running.core
        breaks = [
            lambda: llm.reset_prefix_cache(reset_connector=True),
            lambda: (core.pause_scheduler(clear_cache=True), core.resume_scheduler()),
            lambda: (llm.sleep(level=1), llm.wake_up()),
            lambda: by_deep_sleep(running, "model"),
            lambda: llm.apply_model(repr),
        ]
        prompts = [tokens(seed, HELD + 1) for seed in range(10, 10 + len(breaks))]
        assert running.cached_tokens(model, FIRST) == 0
        for take_a_break, prompt in zip(breaks, prompts, strict=True):
            take_a_break()
            assert [running.cached_tokens(model, each) for each in (FIRST, prompt)] == [HELD, 0]
    with engine() as running:
        assert {running.cached_tokens(model, each) for each in prompts} == {HELD}


def test_nothing_that_rests_on_the_old_weights_is_stored():
    old = make_model()
    new = changed(old, MATRIX)
    longer, unrelated = FIRST + tokens(3, 2 * BLOCK), tokens(4, HELD + 1)
    with engine() as running:
        ask(running, old, FIRST)
        running.add(SECOND, 2 * BLOCK + 2)
        for _ in range(4):
            running.step()
        by_reload(running, "new")
        (mixed,) = running.drain()
        continued = [*SECOND, *mixed.outputs[0].token_ids, *tokens(5, BLOCK)]
        # vLLM itself goes on from its old blocks.
        assert ask(running, None, longer).num_cached_tokens == HELD
        assert ask(running, None, continued).num_cached_tokens == HELD + 2 * BLOCK
        ask(running, new, unrelated)
        ask(running, new, unrelated + tokens(6, BLOCK))

        asked = (longer, continued, unrelated + tokens(6, BLOCK))
        assert [running.cached_tokens(new, each) for each in asked] == [0, 0, HELD + BLOCK]
    with engine() as running:
        assert [running.cached_tokens(old, each) for each in asked] == [HELD, HELD, 0]


def test_puts_end_before_a_sleep(monkeypatch):
    puts, pending, put = [], [], Pool.put
    monkeypatch.setattr(Pool, "put", lambda *given: puts.append(put(*given)) or puts[-1])
    monkeypatch.setattr(Worker, "sleep", lambda *_, **__: pending.append(puts[-1].poll()))
    make_model(num_hidden_layers=24, num_attention_heads=16, num_key_value_heads=16)
    settings = {"pool_bytes": "64MiB", "threads": 1}
    options = {"kv_cache_memory_bytes": 80 << 20, "max_num_batched_tokens": 512}
    with engine(settings, **options) as running:
        mover, flushes = get_kv_transfer_group()._mover, []
        finish = mover.finish_with_blocks
        monkeypatch.setattr(mover, "finish_with_blocks", lambda: flushes.append(finish()))
        monkeypatch.setattr(mover, "poll", lambda: None)  # the scheduler has yet to hear of them
        running.add(tokens(1, 9 * BLOCK + 1), 1)
        running.step()
        running.llm.sleep(level=1)
        assert flushes
        assert pending == [0]


def make_adapter(seed, folder="adapter"):
    draw, layer = torch.Generator().manual_seed(seed), "base_model.model.model.layers.0.self_attn"
    shapes = {"lora_A": (8, 128), "lora_B": (128, 8)}
    factors = {
        f"{layer}.v_proj.{name}.weight": torch.randn(shape, generator=draw) / 4
        for name, shape in shapes.items()
    }
    Path(folder).mkdir(exist_ok=True)
    save_file(factors, "written")
    Path("written").replace(f"{folder}/adapter_model.safetensors")
    config = {"r": 8, "lora_alpha": 8, "target_modules": ["v_proj"]}
    Path(folder, "adapter_config.json").write_text(json.dumps(config))


def tuned(number=1, folder="adapter", **more):
    return LoRARequest("tuned", number, str(Path(folder).absolute()), **more)


def with_adapters():
    return engine(dtype="bfloat16", enable_lora=True, max_lora_rank=8)


def answer(running, adapter, prompt=FIRST):
    """How much was loaded, and the first token's log-probability."""
    assert running.llm.reset_prefix_cache()
    output = ask(running, None, prompt, 1, lora_request=adapter)
    (chosen,) = output.outputs[0].logprobs[0].values()
    return output.num_cached_tokens, chosen.logprob


def hit(miss):
    assert miss[0] == 0
    return HELD, pytest.approx(miss[1], abs=0.03)


def test_an_adapter_goes_by_what_the_ranks_hold():
    make_model()
    with with_adapters() as running:
        front = running.llm.llm_engine
        plain = answer(running, None)
        make_adapter(1)
        one = answer(running, tuned())
        assert answer(running, tuned()) == hit(one)

        # The ranks keep the old one until they are told otherwise.
        make_adapter(2)
        assert answer(running, tuned()) == one
        front.add_lora(tuned(load_inplace=True))
        two = answer(running, tuned())
        assert two[1] != hit(one)[1]
        assert answer(running, tuned()) == hit(two)

        make_adapter(1)
        assert answer(running, tuned(load_inplace=True)) == hit(one)
        make_adapter(2)
        front.remove_lora(1)
        assert answer(running, tuned()) == hit(two)

        # Under a number that is taken, the ranks do not read these files.
        make_adapter(3, "third")
        with suppress(VLLMValidationError):  # vLLM 0.36 refuses the request itself
            assert answer(running, tuned(folder="third")) == two
        assert answer(running, tuned(2, "third"))[0] == 0
    with with_adapters() as running:
        assert [answer(running, each) for each in (tuned(), None)] == [hit(two), hit(plain)]


def test_nothing_that_rests_on_an_old_adapter_is_stored():
    make_model()
    make_adapter(1)
    longer = FIRST + tokens(3, BLOCK)
    with with_adapters() as running:
        for adapter in (None, tuned()):
            ask(running, None, FIRST, lora_request=adapter)
        make_adapter(2)
        running.llm.llm_engine.add_lora(tuned(load_inplace=True))
        for adapter in (None, tuned()):
            assert ask(running, None, longer, lora_request=adapter).num_cached_tokens == HELD
        assert [answer(running, each, longer)[0] for each in (None, tuned())] == [HELD + BLOCK, 0]
