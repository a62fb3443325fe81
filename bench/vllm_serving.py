"""Times the first token on a 4,000-token prefix in vLLM on the CPU, and a restart after a kill.

Run it with the Python that `scripts/setup vllm` installs. Each kind of start is timed once.
"""

import argparse
import json
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from huggingface_hub import snapshot_download
from vllm_server import Answer, Server, connector

PREFIX_TOKENS, QUESTION_TOKENS = 4000, 8
ENGINE = {
    "dtype": "float32",
    "enforce_eager": True,
    "max_model_len": 4096,
    "kv_cache_memory_bytes": 512 << 20,
}

Times = dict[str, float]


def ask(server: Server, question: int, **more: object) -> Answer:
    words = range(1000, 30_000)
    prefix = random.Random(0).choices(words, k=PREFIX_TOKENS)
    ending = random.Random(question + 1).choices(words, k=QUESTION_TOKENS)
    return server.complete(prefix + ending, 1, **more)


def held(answer: Answer, expected: Answer) -> float:
    if answer.cached_tokens < PREFIX_TOKENS - 128 or answer.tokens != expected.tokens:
        raise SystemExit(f"the prefix did not come back: {answer}, against {expected}")
    return answer.seconds


def measure(model: str, folder: Path, runs: int) -> Times:
    times: Times = {}

    def first_answer(server: Server, start: str) -> Answer:
        times[f"{start}, until it listens"] = time.monotonic() - server.started
        answer = ask(server, 0)
        times[f"{start}, until it answers"] = time.monotonic() - server.started
        return answer

    with Server(model, folder, ENGINE) as server:
        computed = [first_answer(server, "cold start without flashstore")]
        resident = [ask(server, run) for run in range(runs)]
        computed += [ask(server, run, cache_salt=str(run)) for run in range(1, runs)]
        times["first token, recomputed"] = median(each.seconds for each in computed)
        times["first token, still in vLLM"] = median(map(held, resident, computed))

    store = str(folder / "store")
    ours = ENGINE | {
        "load_format": "flashstore",
        "model_loader_extra_config": {"store": store},
        "kv_transfer_config": connector(pool_bytes="512MiB", store=store, tier_bytes="2GiB"),
    }
    with Server(model, folder, ours) as server:
        first_answer(server, "first start with flashstore")
        server.wait_for_tier()
        pooled = []
        for run in range(runs):
            server.call("/reset_prefix_cache", {})
            before = server.counter("flashstore_get_bytes")
            pooled.append(held(ask(server, run), computed[run]))
            if server.counter("flashstore_get_bytes") == before:
                raise SystemExit("vLLM kept the prefix itself")
        times["first token, from the pool"] = median(pooled)

    with Server(model, folder, ours) as server:
        answer = first_answer(server, "warm restart after a kill")
        times["first token, from the tier, once"] = held(answer, computed[0])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dir", help="where the store goes")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    model = arguments.model
    if not Path(model).exists():
        model = snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
        os.environ |= {"FLASHSTORE_AUTHORITY": f"{folder}/authority", "VLLM_SERVER_DEV_MODE": "1"}
        times = measure(model, Path(folder), arguments.runs)
    if arguments.json:
        print(json.dumps(times))
    else:
        print(*(f"{name:<50}{seconds:9.3f} s" for name, seconds in times.items()), sep="\n")


if __name__ == "__main__":
    main()
