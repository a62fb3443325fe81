"""A vLLM that knows nothing of checkpoints, with a full KV cache.

Usage: engine.py FOLDER KV_BYTES PROMPT_TOKENS NEW_TOKENS

Each line of its input is a job. "round" answers the same 64 requests, and prints "step" for each
step and at last a digest of the tokens. "touch" changes one in a hundred of the GPU's 64 KiB pages.
"""

import hashlib
import itertools
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import model

REQUESTS = 64
PAGE_BYTES = 64 << 10


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", 1)
    os.dup2(2, 1)
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    import torch
    from vllm import LLM, SamplingParams

    def greedy(tokens: int) -> Any:
        return SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False)

    kv_bytes, prompt_tokens, new_tokens = map(int, sys.argv[2:])
    config = model.write_config(Path(sys.argv[1]), model.SHAPES)
    llm = LLM(str(config), **model.OPTIONS, **model.gpu_options(kv_bytes, prompt_tokens))
    llm.collective_rpc("draw_weights")
    count = int(kv_bytes / model.KV_BYTES_PER_TOKEN / (prompt_tokens + 2 * new_tokens))
    prompts = [{"prompt_token_ids": model.prompt(seed, prompt_tokens)} for seed in range(count)]
    llm.generate(prompts, greedy(1), use_tqdm=False)
    spare = torch.randint(1 << 62, (torch.cuda.memory_reserved() // 800,), device="cuda")
    names = (f"{number:09}" for number in itertools.count())

    def answer_round() -> dict[str, object]:
        start, tokens = time.perf_counter(), {}
        for each in prompts[:REQUESTS]:
            llm.llm_engine.add_request(next(names), each, greedy(new_tokens))
        while llm.llm_engine.has_unfinished_requests():
            for output in llm.llm_engine.step():
                tokens[output.request_id] = list(output.outputs[0].token_ids)
            print(json.dumps({"step": time.time()}), file=answers)
        rows = [tokens[name] for name in sorted(tokens)]
        return {
            "digest": hashlib.sha256(str(rows).encode()).hexdigest()[:12],
            "distinct_tokens": len(set(itertools.chain(*rows))),
            "tokens_per_second": sum(map(len, rows)) / (time.perf_counter() - start),
        }

    print("{}", file=answers)
    for job in sys.stdin:
        if job == "touch\n":
            spare[:: PAGE_BYTES // 8] += 1
            torch.cuda.synchronize()
        print(json.dumps(answer_round() if job == "round\n" else {}), file=answers)


if __name__ == "__main__":
    main()
