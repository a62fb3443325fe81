"""One arm of sglang_offload.py."""

import json
import time
from typing import Any

from offload_arm import Arm, draw_weights
from sglang.srt.entrypoints.engine import Engine
from sglang.srt.model_loader import loader

# SGLang's processes import this file too.
loader.initialize_dummy_weights = lambda model, *_, **__: draw_weights(model)


class SglangArm(Arm):
    def __init__(self) -> None:
        super().__init__()
        self.engine = Engine(**self._options() | self.plan.engine)

    def _options(self) -> dict[str, Any]:
        sizes = self.sizes
        native = {
            "enable_hierarchical_cache": True,
            "hicache_ratio": self.pool_bytes / self.token_bytes / sizes.cache,
        }
        settings = self.tier | {"prefetch_threshold": sizes.first_token // 32} | self.plan.settings
        ours = native | {
            "radix_cache_backend": "flashstore",
            "hicache_storage_backend": "dynamic",
            "hicache_storage_backend_extra_config": json.dumps(settings),
            "hicache_storage_prefetch_policy": "wait_complete",
        }
        offloads: dict[str, dict[str, Any]] = {"none": {}, "native": native}
        return offloads.get(self.plan.arm, ours) | {
            "model_path": str(self.folder / "model"),
            "load_format": "dummy",
            "skip_tokenizer_init": True,
            "page_size": 64,
            "context_length": sizes.first_token + 2 * sizes.answer + 32,
            "max_running_requests": sizes.requests,
            "max_total_tokens": sizes.cache,
            "log_level": "info",
        }

    def generate(self, prompts: Any, count: int, **more: Any) -> Any:
        greedily = {"temperature": 0, "max_new_tokens": count, "ignore_eos": True}
        return self.engine.generate(input_ids=prompts, sampling_params=greedily, **more)

    def first_token(self, prompt: list[int], count: int) -> tuple[float, list[Any]]:
        started = time.perf_counter()
        parts = self.generate(prompt, count, stream=True, return_logprob=True)
        first = next(parts)
        seconds = time.perf_counter() - started
        last = [first, *parts][-1]["meta_info"]
        chosen = [[token, logprob] for logprob, token, _ in last["output_token_logprobs"]]
        return seconds, [last["cached_tokens"], chosen]

    def empty_the_gpu_s_cache(self) -> None:
        """SGLang's flush would empty the host pool too, so new prompts push the old ones out."""
        length = self.sizes.first_token
        self.generate([self.fresh(length) for _ in range(self.sizes.cache // length + 2)], 1)
        self.settle(0.2)


def main() -> None:
    arm = SglangArm()
    try:
        arm.run()
    finally:
        arm.engine.shutdown()


if __name__ == "__main__":
    main()
