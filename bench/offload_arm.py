"""The model and the loads of one arm of offload.py, in any engine."""

import itertools
import json
import random
import sys
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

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


def draw_weights(model: torch.nn.Module) -> None:
    """An engine's dummy weights are too small for the KV to matter."""
    torch.manual_seed(1)
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            if tensor.dim() == 2 and tensor.numel():
                torch.nn.init.normal_(tensor, std=tensor.size(1) ** -0.5)
            else:
                torch.nn.init.constant_(tensor, float("norm" in name))


class Arm(ABC):
    def __init__(self) -> None:
        """Takes the plan from the command line, where it is JSON."""
        plan = SimpleNamespace(**json.loads(sys.argv[1]))
        self.plan, self.folder = plan, Path(plan.dir)
        self.sizes = Sizes(256, 192, 8, 4, 64, 4) if plan.tiny else Sizes()
        self.model: dict[str, Any] = QWEN | (TINY if plan.tiny else {})
        self.figures: dict[str, list[Any]] = defaultdict(list, faults=[])
        self._fresh = itertools.count()
        (self.folder / "model").mkdir(exist_ok=True)
        (self.folder / "model/config.json").write_text(json.dumps(self.model))
        model: dict[str, Any] = self.model
        head_bytes = 2 * model["hidden_size"] // model["num_attention_heads"]
        self.token_bytes = (
            2 * model["num_hidden_layers"] * model["num_key_value_heads"] * head_bytes
        )
        self.pool_bytes = 3 * self.sizes.cache * self.token_bytes
        self.tier = {
            "store": str(self.folder / "store"),
            "tier_bytes": max(self.pool_bytes, 64 << 20),
        }

    @abstractmethod
    def generate(self, prompts: list[list[int]], count: int) -> Any:
        """Has each prompt continued greedily, by `count` tokens."""

    @abstractmethod
    def first_token(self, prompt: list[int], count: int) -> tuple[float, list[Any]]:
        """Returns the seconds until it, and how much was cached with the whole answer."""

    @abstractmethod
    def empty_the_gpu_s_cache(self) -> None:
        """What was offloaded stays."""

    def tokens(self, seed: str, count: int) -> list[int]:
        return random.Random(seed).choices(range(self.model["vocab_size"]), k=count)

    def fresh(self, count: int) -> list[int]:
        return self.tokens(f"fresh {next(self._fresh)}", count)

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
        answers = []
        for number in range(2 * self.plan.runs + 1):
            prompt = self.tokens(f"first token {number}", self.sizes.first_token + 5)
            seconds, answer = self.first_token(prompt, 8)
            self.figures[measure].append(1000 * seconds)
            answers.append(answer)
        return answers

    def compare_with_the_gpu_s_cache(self) -> None:
        expected = self.folder / "answers.json"
        if self.plan.arm != "tier":
            self.first_tokens("recomputed")
            expected.write_text(json.dumps(self.first_tokens("in_gpu")))
            self.settle(2)  # until the tier has them
            self.empty_the_gpu_s_cache()
        if self.plan.arm == "none":
            return
        if self.first_tokens("offloaded") != json.loads(expected.read_text()):
            self.figures["faults"].append("its answers differ from those of the GPU's cache")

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

    def run(self) -> None:
        self.first_token(self.tokens(f"warm {self.plan.arm}", self.sizes.first_token), 4)
        try:
            self.measure()
        finally:
            print(self.plan.arm, json.dumps(self.figures), flush=True)
        (self.folder / f"{self.plan.arm}.json").write_text(json.dumps(self.figures))
