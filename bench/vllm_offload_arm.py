"""One arm of vllm_offload.py, which starts it with a plan in JSON."""

import itertools
import json
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from vllm import LLM, SamplingParams
from vllm_server import ON_GPU, connector

QWEN = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "dtype": "bfloat16",
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": False,
}
TINY = {"vocab_size": 512, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 2, "num_key_value_heads": 1}
MODES: dict[str, dict[str, Any]] = {
    "compiled": {},
    "graphs": {"compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}},
    "eager": {"enforce_eager": True},
}
FITTING_PREFIXES, OUTGROWING_PREFIXES = 12, 56


@dataclass(frozen=True)
class Sizes:
    """In tokens, but for the number of requests that run at once."""

    first_token: int = 8192
    prefix: int = 6000
    question: int = 200
    answer: int = 64
    new_prompt: int = 2048
    requests: int = 64

    @property
    def cache(self) -> int:
        return round(OUTGROWING_PREFIXES * self.prefix / 2.4)


class RandomWeights:
    """An extension of vLLM's worker. vLLM's dummy weights are too small for the KV to matter."""

    get_model: Callable[[], torch.nn.Module]

    def draw_weights(self) -> None:
        torch.manual_seed(1)
        with torch.no_grad():
            for name, tensor in self.get_model().named_parameters():
                if tensor.dim() == 2 and tensor.numel():
                    torch.nn.init.normal_(tensor, std=tensor.size(1) ** -0.5)
                else:
                    torch.nn.init.constant_(tensor, float("norm" in name))


class Arm:
    def __init__(self, plan: Any) -> None:
        self.plan, self.folder = plan, Path(plan.dir)
        self.sizes = Sizes(256, 192, 8, 4, 64, 4) if plan.tiny else Sizes()
        self.model: dict[str, Any] = QWEN | (TINY if plan.tiny else {})
        self.figures: dict[str, list[Any]] = defaultdict(list, faults=[])
        self._fresh = itertools.count()
        (self.folder / "model").mkdir(exist_ok=True)
        (self.folder / "model/config.json").write_text(json.dumps(self.model))
        self.llm = LLM(**self._options() | MODES[plan.mode] | plan.engine)
        self.llm.collective_rpc("draw_weights")
        self.generate([self.tokens(f"warm {plan.arm}", self.sizes.first_token)], 4, logprobs=0)

    def _options(self) -> dict[str, Any]:
        model, sizes = self.model, self.sizes
        head_bytes = 2 * model["hidden_size"] // model["num_attention_heads"]
        token_bytes = 2 * model["num_hidden_layers"] * model["num_key_value_heads"] * head_bytes
        pool_bytes = 3 * sizes.cache * token_bytes
        tier = {"store": str(self.folder / "store"), "tier_bytes": max(pool_bytes, 64 << 20)}
        transfers = {
            "none": None,
            "native": {
                "kv_connector": "OffloadingConnector",
                "kv_role": "kv_both",
                "kv_connector_extra_config": {"cpu_bytes_to_use": pool_bytes},
            },
        }
        ours = connector(**{"pool_bytes": pool_bytes} | tier | self.plan.settings)
        return ({"gpu_memory_utilization": 0.5} if ON_GPU else {"block_size": 32}) | {
            "model": str(self.folder / "model"),
            "load_format": "dummy",
            "worker_extension_cls": "vllm_offload_arm.RandomWeights",
            "skip_tokenizer_init": True,
            "disable_log_stats": False,
            "enable_prefix_caching": True,
            "enable_sleep_mode": "sleep" in self.plan.only,
            "max_model_len": sizes.first_token + 2 * sizes.answer + 32,
            "max_num_seqs": sizes.requests,
            "kv_cache_memory_bytes": sizes.cache * token_bytes,
            "kv_transfer_config": transfers.get(self.plan.arm, ours),
        }

    def tokens(self, seed: str, count: int) -> list[int]:
        return random.Random(seed).choices(range(self.model["vocab_size"]), k=count)

    def fresh(self, count: int) -> list[int]:
        return self.tokens(f"fresh {next(self._fresh)}", count)

    def generate(self, prompts: list[list[int]], count: int, **more: Any) -> Any:
        greedily = SamplingParams(
            temperature=0, max_tokens=count, ignore_eos=True, detokenize=False, **more
        )
        given = [{"prompt_token_ids": each} for each in prompts]
        return self.llm.generate(given, greedily, use_tqdm=False)

    def settle(self, seconds: float) -> None:
        """An engine in this process ends its transfers only while it takes steps."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.generate([self.fresh(2)], 2)
            time.sleep(0.05)

    def throughput(self, measure: str, prompts: Callable[[], list[list[int]]], count: int) -> None:
        for _ in range(self.plan.runs):
            given = prompts()
            self.settle(0.2)
            started = time.perf_counter()
            self.generate(given, count)
            seconds = time.perf_counter() - started
            self.figures[measure].append(sum(len(each) + count for each in given) / seconds)

    def shared_prefixes(self, measure: str, prefix_count: int, request_count: int) -> None:
        sizes, draw = self.sizes, random.Random(1)
        prefixes = [self.tokens(f"prefix {i}", sizes.prefix) for i in range(prefix_count)]

        def prompts() -> list[list[int]]:
            return [
                draw.choice(prefixes) + self.fresh(sizes.question) for _ in range(request_count)
            ]

        self.generate([each + self.fresh(sizes.question) for each in prefixes], 2)
        self.throughput(measure, prompts, sizes.answer)

    def first_tokens(self, measure: str) -> list[Any]:
        """Returns how much of each prompt was cached, and the answer."""
        answers = []
        for number in range(2 * self.plan.runs + 1):
            prompt = self.tokens(f"first token {number}", self.sizes.first_token + 5)
            (output,) = self.generate([prompt], 8, logprobs=0)
            self.figures[measure].append(1000 * output.metrics.first_token_latency)
            steps = output.outputs[0].logprobs
            chosen = [[token, each.logprob] for step in steps for token, each in step.items()]
            answers.append([output.num_cached_tokens, chosen])
        return answers

    def compare_with_the_gpu_s_cache(self) -> None:
        expected = self.folder / "answers.json"
        if self.plan.arm != "tier":
            self.first_tokens("recomputed")
            expected.write_text(json.dumps(self.first_tokens("in_gpu")))
            self.settle(2)  # until the tier has them
            if not self.llm.reset_prefix_cache():
                raise SystemExit("vLLM did not empty its own cache")
            self.settle(0.2)  # the connector looks at the weights again
        if self.plan.arm == "none":
            return
        if self.first_tokens("offloaded") != json.loads(expected.read_text()):
            self.figures["faults"].append("its answers differ from those of the GPU's cache")

    def sleep(self) -> None:
        prompt = [self.fresh(8)]
        before = self.generate(prompt, 8)[0].outputs[0].token_ids
        for measure in ["first_sleep"] + ["sleep"] * self.plan.runs:
            for name, call in ((measure, self.llm.sleep), ("wake", self.llm.wake_up)):
                started = time.perf_counter()
                call()
                self.figures[name].append(1000 * (time.perf_counter() - started))
        if self.generate(prompt, 8)[0].outputs[0].token_ids != before:
            self.figures["faults"].append("it answers otherwise after a sleep")

    def measure(self) -> None:
        """The pool is pinned during the first load's filling. The first tokens come last, so that
        the tier still has their prompts after a restart."""
        sizes, only = self.sizes, ["first-token"] if self.plan.arm == "tier" else self.plan.only
        if "outgrowing" in only:
            self.shared_prefixes("outgrowing", OUTGROWING_PREFIXES, sizes.requests * 7 // 2)
        if "fitting" in only:
            self.shared_prefixes("fitting", FITTING_PREFIXES, 2 * sizes.requests)
        if "new" in only:

            def prompts() -> list[list[int]]:
                return [self.fresh(sizes.new_prompt) for _ in range(sizes.requests)]

            self.throughput("new", prompts, 2 * sizes.answer)
        if "first-token" in only:
            self.compare_with_the_gpu_s_cache()
        if "sleep" in only and self.plan.arm != "native":
            self.sleep()


def main() -> None:
    arm = Arm(SimpleNamespace(**json.loads(sys.argv[1])))
    try:
        arm.measure()
        print(arm.plan.arm, json.dumps(arm.figures), flush=True)
        (arm.folder / f"{arm.plan.arm}.json").write_text(json.dumps(arm.figures))
    finally:
        arm.llm.llm_engine.engine_core.shutdown()


if __name__ == "__main__":
    main()
