"""One arm of vllm_offload.py."""

import time
from collections.abc import Callable
from typing import Any

import torch
from offload_arm import Arm, draw_weights
from vllm import LLM, SamplingParams
from vllm_server import ON_GPU, connector

MODES: dict[str, dict[str, Any]] = {
    "compiled": {},
    "graphs": {"compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}},
    "eager": {"enforce_eager": True},
}


class RandomWeights:
    """An extension of vLLM's worker."""

    get_model: Callable[[], torch.nn.Module]

    def draw_weights(self) -> None:
        draw_weights(self.get_model())


class VllmArm(Arm):
    def __init__(self) -> None:
        super().__init__()
        self.llm = LLM(**self._options() | MODES[self.plan.mode] | self.plan.engine)
        self.llm.collective_rpc("draw_weights")

    def _options(self) -> dict[str, Any]:
        sizes, pool_bytes = self.sizes, self.pool_bytes
        transfers = {
            "none": None,
            "native": {
                "kv_connector": "OffloadingConnector",
                "kv_role": "kv_both",
                "kv_connector_extra_config": {"cpu_bytes_to_use": pool_bytes},
            },
        }
        ours = connector(**{"pool_bytes": pool_bytes} | self.tier | self.plan.settings)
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
            "kv_cache_memory_bytes": sizes.cache * self.token_bytes,
            "kv_transfer_config": transfers.get(self.plan.arm, ours),
        }

    def generate(self, prompts: list[list[int]], count: int, **more: Any) -> Any:
        greedily = SamplingParams(
            temperature=0, max_tokens=count, ignore_eos=True, detokenize=False, **more
        )
        given = [{"prompt_token_ids": each} for each in prompts]
        return self.llm.generate(given, greedily, use_tqdm=False)

    def first_token(self, prompt: list[int], count: int) -> tuple[float, list[Any]]:
        (output,) = self.generate([prompt], count, logprobs=0)
        steps = output.outputs[0].logprobs
        chosen = [[token, each.logprob] for step in steps for token, each in step.items()]
        return output.metrics.first_token_latency, [output.num_cached_tokens, chosen]

    def empty_the_gpu_s_cache(self) -> None:
        if not self.llm.reset_prefix_cache():
            raise SystemExit("vLLM did not empty its own cache")
        self.settle(0.2)  # the connector looks at the weights again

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
        super().measure()
        if "sleep" in self.plan.only and self.plan.arm in ("none", "flashstore"):
            self.sleep()


def main() -> None:
    arm = VllmArm()
    try:
        arm.run()
    finally:
        arm.llm.llm_engine.engine_core.shutdown()


if __name__ == "__main__":
    main()
