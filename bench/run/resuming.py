"""`vllm serve` under `flashstore run`: checkpointed under load, killed and resumed."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import model

sys.path.append(str(Path(__file__).parents[1]))

from plug_in import ROOT
from vllm_server import Server

FLASHSTORE = Path(os.environ.get("FLASHSTORE_BUILD", ROOT / "build")).resolve() / "bin/flashstore"
AS_IDS = {"return_tokens_as_token_ids": True}  # the model has no tokenizer


def flashstore(*words: str | Path) -> Any:
    done = subprocess.run([FLASHSTORE, "--json", *words], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def serve_and_resume(
    config: Path, folder: Path, options: Mapping[str, object], prompt_tokens: int, clients: int
) -> dict[str, Any]:
    store = folder / "served"
    run = [str(FLASHSTORE), "run", str(store), "vllm", "--resume", "--"]
    os.environ["VLLM_SERVER_DEV_MODE"] = "1"  # for /collective_rpc
    os.environ["PYTHONPATH"] = f"{Path(__file__).parent}:{os.environ.get('PYTHONPATH', '')}"
    with Server(config, folder, model.OPTIONS | dict(options), run) as server:
        server.call("/collective_rpc", {"method": "draw_weights"})
        question = model.prompt(0, prompt_tokens)
        server.complete(question, 16, **AS_IDS)
        before = server.complete(question, 16, **AS_IDS)

        is_over, answered = threading.Event(), []

        def keep_asking(seed: int) -> None:
            with contextlib.suppress(OSError):
                while not is_over.is_set():
                    server.complete(model.prompt(seed, prompt_tokens), 32, **AS_IDS)
                answered.append(seed)

        load = [threading.Thread(target=keep_asking, args=[n + 1]) for n in range(clients)]
        for thread in load:
            thread.start()
        try:
            time.sleep(2)
            checkpoint = flashstore("checkpoint", store, "vllm")
        finally:
            is_over.set()
        for thread in load:
            thread.join()

        server.kill()
        time.sleep(3)  # for the kernel and the driver to take the processes apart
        server.start()
        resume_seconds = time.monotonic() - server.started
        time.sleep(1)  # the requests of the clients that are gone end meanwhile
        after = server.complete(question, 16, **AS_IDS)
        return {
            "checkpoint": checkpoint,
            "clients_that_saw_no_error": len(answered),
            "seconds_to_health": resume_seconds,
            "same_tokens": after.tokens == before.tokens,
            "distinct_tokens": len(set(after.tokens)),
            "cached_tokens": [before.cached_tokens, after.cached_tokens],
            "second_checkpoint": flashstore("checkpoint", store, "vllm"),
            "notes": [line for line in server.log.splitlines() if line.startswith("flashstore:")],
        }
