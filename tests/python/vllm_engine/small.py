"""vLLM in this process, with small random models whose answers transformers checks."""

import contextlib
import gc
import itertools
import random
import time

import pytest
import torch
import transformers
from serving import FRUGAL, ON_GPU, connector
from vllm import LLM, SamplingParams
from vllm.config import KVTransferConfig
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.distributed.kv_transfer import ensure_kv_transfer_shutdown

from flashstore.vllm import register

if ON_GPU:
    from vllm.v1.worker.gpu_worker import Worker
else:  # importing it disables PyTorch's streams and events
    from vllm.v1.worker.cpu_worker import CPUWorker as Worker  # noqa: F401

BLOCK, VOCABULARY = 32, 256
TIER = {"store": "store", "tier_bytes": "64MiB", "tier_delay_ms": 1, "tier_refresh_ms": 5}
TIER |= {"tier_timeout_ms": 60_000}  # a busy machine is no stalled tier
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
}
register()


def make_model(kind="llama", seed=1, folder="model", **more):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **SIZES | more)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    model.save_pretrained(folder)
    return model.eval()


def tokens(seed, count):
    return random.Random(seed).choices(range(VOCABULARY), k=count)


def greedily(count):
    return SamplingParams(temperature=0, max_tokens=count, ignore_eos=True, logprobs=0)


def check(model, output):
    """Each token must be the model's likeliest, with the model's probability."""
    prompt, answer = output.prompt_token_ids, output.outputs[0]
    with torch.inference_mode():
        logits = model(torch.tensor([[*prompt, *answer.token_ids]])).logits[0]
    expected = logits[len(prompt) - 1 : -1].log_softmax(-1)
    given = [each[t].logprob for each, t in zip(answer.logprobs, answer.token_ids, strict=True)]
    assert given == pytest.approx(expected.max(-1).values.tolist(), abs=2e-3)


class Engine:
    def __init__(self, llm):
        self.llm, self.core = llm, llm.llm_engine.engine_core.engine_core
        self._numbers = itertools.count()

    def add(self, prompt, count, **more):
        name = str(next(self._numbers))
        self.llm.llm_engine.add_request(name, {"prompt_token_ids": prompt}, greedily(count), **more)
        return name

    def step(self):
        return [output for output in self.llm.llm_engine.step() if output.finished]

    def drain(self):
        outputs, deadline = [], time.monotonic() + 300
        while self.core.scheduler.has_requests() or self.core.batch_queue:
            assert time.monotonic() < deadline
            outputs += self.step()
        return outputs

    def ask(self, prompt, count=4, **more):
        self.add(prompt, count, **more)
        (output,) = self.drain()
        return output

    def ask_afresh(self, prompt, count=4, **more):
        """With vLLM's own cache empty."""
        assert self.llm.reset_prefix_cache()
        return self.ask(prompt, count, **more)

    def cached_tokens(self, model, prompt, **more):
        """Asks afresh, checks the answer, and says how much was loaded."""
        check(model, output := self.ask_afresh(prompt, **more))
        return output.num_cached_tokens

    def counter(self, name):
        found = (each for each in self.llm.get_metrics() if each.name == f"vllm:{name}")
        return sum(each.value for each in found)


@contextlib.contextmanager
def engine(settings=TIER, **options):
    """With None for its `settings`, the engine has no connector."""
    transfer = settings is not None and connector(**{"pool_bytes": "4MiB"} | settings)
    defaults = FRUGAL | {
        "dtype": "float32",
        "enforce_eager": True,
        "skip_tokenizer_init": True,
        "disable_log_stats": False,
        "block_size": BLOCK,
        "max_model_len": 10 * BLOCK,
        "kv_cache_memory_bytes": 4 << 20,
        "max_num_batched_tokens": 3 * BLOCK + 7,
        "max_num_seqs": 6,
        "kv_transfer_config": KVTransferConfig(**transfer) if transfer else None,
    }
    gc.collect()  # what is left of one that failed to start must not go during this one
    try:
        running = Engine(LLM(**{"model": "model"} | defaults | options))
        try:
            yield running
        finally:
            # Through the client, whose finalizer would else take a later engine's groups down.
            running.llm.llm_engine.engine_core.shutdown()
    finally:
        ensure_kv_transfer_shutdown()
        cleanup_dist_env_and_memory()
