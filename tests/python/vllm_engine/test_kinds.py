"""Recurrent state, drafters, latent and sparse attention, against the same engine without us."""

import dataclasses
import random
from pathlib import Path

import deepseek
import pytest
import torch
import vllm
from deepseek import indices_in_order  # noqa: F401
from safetensors.torch import load_file, save_file
from serving import ON_GPU
from small import BLOCK, TIER, engine, make_model, tokens
from test_pressure import damage, until_every_mishap
from vllm.model_executor.layers.mamba.mamba_mixer2 import MambaMixer2
from vllm.triton_utils import HAS_TRITON
from vllm.v1.core.kv_cache_utils import get_group_id

from flashstore import UnsupportedError

DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"],
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 128),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 1),
    "max_position_embeddings": 2048,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2}
EXPERTS |= dict.fromkeys(("moe_intermediate_size", "shared_expert_intermediate_size"), 128)
MAMBA = {"mamba_num_heads": 4, "mamba_head_dim": 32, "ssm_state_size": 16, "n_groups": 1}
LATENT = {"kv_lora_rank": 512, "q_lora_rank": None, "qk_rope_head_dim": 64, "v_head_dim": 128}
# vLLM makes a block of attention as large as this state.
LONG = {"dtype": "bfloat16", "max_model_len": 2048, "max_num_batched_tokens": 3 * 128 + 7}
DRAFTS = {"num_speculative_tokens": 2}


def convolutions():
    make_model("lfm2", layer_types=["full_attention", "conv"], block_dim=128, conv_dim=128)
    return {}


def nemotron_h():
    make_model("nemotron_h", hybrid_override_pattern="M*M", num_hidden_layers=3, **MAMBA)
    return {}


def qwen3_next():
    make_model("qwen3_next", **DELTA_NET | EXPERTS)
    return LONG


def qwen3_5():
    make_model("qwen3_5_text", **DELTA_NET)
    return LONG


def qwen3_5_with_mtp():
    if not HAS_TRITON:
        pytest.skip("vLLM needs Triton for recurrent state beside a drafter")
    make_model("qwen3_5_text", **DELTA_NET, mtp_num_hidden_layers=1)
    weights = load_file(file := "model/model.safetensors")
    head = {
        f"mtp.layers.0.{name.partition('layers.1.')[2]}": tensor.flip(0)
        for name, tensor in weights.items()
        if "layers.1." in name
    }
    norms = ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")
    head |= {f"mtp.{name}.weight": torch.zeros(128) for name in norms}
    save_file(weights | head | {"mtp.fc.weight": torch.randn(128, 256) / 16}, file)
    return LONG | {"speculative_config": DRAFTS | {"method": "mtp"}}


def eagle():
    make_model(seed=2, folder="draft", num_hidden_layers=1)
    weights = load_file(file := "draft/model.safetensors")
    own = {n.removeprefix("model."): t for n, t in weights.items() if "layers" in n}
    del own["layers.0.input_layernorm.weight"]
    save_file(own | {"fc.weight": torch.randn(128, 256) / 16}, file)
    make_model()
    return {"speculative_config": DRAFTS | {"method": "eagle", "model": "draft"}}


@pytest.fixture(autouse=True)
def mamba_without_inner_checkpoints(monkeypatch):
    """vLLM 0.32 asks its CPU's kernel for a state from within a step, which that cannot give."""
    if ON_GPU or not vllm.__version__.startswith("0.32."):
        return
    get_spec = MambaMixer2.get_kv_cache_spec

    def without(layer, config):
        return dataclasses.replace(get_spec(layer, config), num_prefill_checkpoint_blocks=0)

    monkeypatch.setattr(MambaMixer2, "get_kv_cache_spec", without)


@dataclasses.dataclass
class Answer:
    tokens: list[int]
    logprobs: list[float]
    cached: int = dataclasses.field(compare=False)

    @staticmethod
    def of(output):
        answer = output.outputs[0]
        pairs = zip(answer.logprobs, answer.token_ids, strict=True)
        logprobs = [each[token].logprob for each, token in pairs]
        return Answer(list(answer.token_ids), logprobs, output.num_cached_tokens)

    def is_near(self, other):
        return self.tokens == other.tokens and self.logprobs == pytest.approx(
            other.logprobs, abs=2e-3
        )


def forget_the_pool(running):
    running.core.scheduler.connector._planner.directory.clear()
    for opener in running.core.scheduler.connector._planner._openers.values():
        opener.tier.flush(60)  # lists what the rank has written


def record_drafts(running):
    """The drafter's own KV shows only in its drafts."""
    scheduler, drafts = running.core.scheduler, []
    runner = running.core.model_executor.driver_worker.model_runner
    if speculator := getattr(runner, "speculator", None):  # its drafts stay on the GPU
        propose = speculator.propose

        def record(*arguments, **options):
            proposed = propose(*arguments, **options)
            has_sampled = arguments[5].bool()  # not so before the prompt's last step
            drafts.extend(proposed[has_sampled].tolist())
            return proposed

        speculator.propose = record
        return drafts
    update = scheduler.update_draft_token_ids
    scheduler.update_draft_token_ids = lambda new: (drafts.extend(new.draft_token_ids), update(new))
    return drafts


KINDS = [convolutions, nemotron_h, qwen3_next, qwen3_5, qwen3_5_with_mtp, eagle]


@pytest.mark.parametrize("make", KINDS + deepseek.KINDS)
def test_the_pool_and_the_tier_answer_as_vllm_s_own_cache_does(make):
    options = {"enable_prefix_caching": True, "kv_cache_memory_bytes": 16 << 20} | make()

    def ask(prompt, afresh=True):
        drafts.clear()
        output = (running.ask_afresh if afresh else running.ask)(prompt, 8)
        return Answer.of(output), list(drafts)

    with engine(None, **options) as running:
        block, drafts = running.core.scheduler.block_size, record_drafts(running)
        prompt = tokens(1, 7 * block + 9)
        # They part from it and from each other after three blocks and a quarter, and a bit.
        siblings = [prompt[: 13 * block // 4 + 5] + tokens(seed, 3 * block) for seed in (2, 3)]
        cold, hit = ask(prompt), ask(prompt, afresh=False)
        of_siblings = [ask(each, afresh=False) for each in siblings]
        assert hit[0].cached >= 6 * block
        assert bool(hit[1]) == ("speculative_config" in options)
        assert of_siblings[1][0].cached >= 2 * block

    def assert_same(ours, theirs):
        assert (ours, ours[0].cached) == (theirs, theirs[0].cached)

    with engine(TIER | {"pool_bytes": "32MiB"}, **options) as running:
        drafts = record_drafts(running)
        assert_same(ask(prompt), cold)
        assert_same(ask(prompt), hit)
        assert running.counter("flashstore_tier_read_bytes") == 0
        for sibling, expected in zip(siblings, of_siblings, strict=True):
            assert_same(ask(sibling), expected)
    with engine(TIER | {"pool_bytes": "32MiB"}, **options) as running:
        drafts = record_drafts(running)
        assert_same(ask(prompt), hit)
        assert running.counter("flashstore_tier_read_bytes") > 0

        for harm in (flip_bits, swap_halves, Path.unlink):
            forget_the_pool(running)
            for pack in Path("store/kv").iterdir():
                harm(pack)
            before = running.counter("flashstore_put_bytes")
            assert ask(prompt) == cold
            assert running.counter("flashstore_put_bytes") > before
            assert_same(ask(prompt), hit)
        assert running.counter("flashstore_failed_tags") > 0


@pytest.mark.parametrize(
    ("make", "caches"),
    [
        (deepseek.deepseek_v3_2, ["indexer.k_cache", "self_attn.attn"]),
        (deepseek.deepseek_v4, ["indexer.k_cache", ".attn", "swa_cache", "state_cache"]),
        (deepseek.deepseek_v4_1, ["indexer.k_cache", ".attn"]),
    ],
)
def test_the_answers_of_sparse_attention_would_show_a_cache_that_was_not_loaded(make, caches):
    with engine(None, **make()) as running:
        prompt = tokens(1, 7 * running.core.scheduler.block_size + 9)
        layers = running.core.vllm_config.compilation_config.static_forward_context
        manager = running.core.scheduler.kv_cache_manager

        def erase(ending):
            """The groups lie over each other, so only a group's own blocks are erased."""
            kept = [block for block in manager.block_pool.blocks if block.block_hash]
            for number, group in enumerate(manager.kv_cache_config.kv_cache_groups):
                own = [each.block_id for each in kept if get_group_id(each.block_hash) == number]
                for name in (name for name in group.layer_names if name.endswith(ending)):
                    layers[name].kv_cache[own] = 0

        def hit_without(ending):
            running.ask_afresh(prompt)
            with torch.inference_mode():
                erase(ending)
            return Answer.of(running.ask(prompt, 8))

        whole = hit_without("nothing")
        assert hit_without("nothing") == whole
        assert [each for each in caches if hit_without(each) == whole] == []


def rewrite(pack, data):
    pack.chmod(0o600)
    pack.write_bytes(data)


def flip_bits(pack):
    data = bytearray(pack.read_bytes())
    data[::500] = bytes(each ^ 1 for each in data[::500])
    rewrite(pack, data)


def swap_halves(pack):
    data = pack.read_bytes()
    rewrite(pack, data[len(data) // 2 :] + data[: len(data) // 2])


def test_latent_attention_comes_back_from_the_tier_or_is_refused():
    make_model("deepseek_v2", **LATENT, first_k_dense_replace=2)
    options = {"dtype": "bfloat16", "block_size": 64}
    if not ON_GPU and not torch.cpu._is_amx_tile_supported():
        with pytest.raises(UnsupportedError, match="backend CPU_MLA"), engine(**options):
            pass
        return
    with engine(**options) as running:
        running.ask(prompt := tokens(1, 2 * 64 + 9))
        expected = Answer.of(running.ask(prompt))
    with engine(**options) as running:
        answer = Answer.of(running.ask(prompt))
    assert (answer, answer.cached) == (expected, 2 * 64)


@pytest.mark.parametrize(
    ("make", "more"),
    [
        (nemotron_h, {}),
        (nemotron_h, {"prefix_cache_retention_interval": None}),
        (nemotron_h, {"prefix_match_unit": 8}),
        (eagle, {"num_gpu_blocks_override": 14}),
    ],
)
def test_every_answer_is_right_under_preemption_aborts_and_damage(make, more):
    options = make() | {"enable_prefix_caching": True}
    draw, outputs, waiting = random.Random(7), [], set()
    histories = [tokens(seed, 4 * BLOCK) for seed in range(6)]

    def take(finished):
        for output in finished:
            waiting.remove(output.request_id)
            outputs.append(output)
            histories.append([*output.prompt_token_ids, *output.outputs[0].token_ids])

    crowded = {"num_gpu_blocks_override": 22} | options | more
    with engine(TIER | {"pool_bytes": "1MiB"}, **crowded) as running:
        for number in until_every_mishap(running, at_least=60):
            prompt = draw.choice(histories)[: draw.randrange(2 * BLOCK, 7 * BLOCK)]
            waiting.add(running.add(prompt + tokens(number, 2), draw.randint(1, 70)))
            take(running.step())
            if draw.random() < 0.15 and waiting:
                waiting.remove(aborted := max(waiting, key=int))
                running.llm.llm_engine.abort_request([aborted])
            while len(waiting) > 4:
                take(running.step())
            if number % 15 == 14:
                damage(draw)
        take(running.drain())
        assert not running.core.scheduler.connector._planner._pending

    with engine(None, **options | {"enable_prefix_caching": False}) as running:
        for output in outputs:
            running.add(output.prompt_token_ids, len(output.outputs[0].token_ids))
        expected = sorted(running.drain(), key=lambda each: int(each.request_id))
    for ours, theirs in zip(outputs, expected, strict=True):
        assert Answer.of(ours).is_near(Answer.of(theirs))
