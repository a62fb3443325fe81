"""Measures `flashstore run` with a real vLLM on a GPU. It takes root, CRIU and 80 GB in --dir.

engine   vLLM in one process: checkpoints, a kill and a resume, suspends, and the throughput
plain    the same without flashstore: its tokens, its throughput, and the driver's own checkpoint
serve    vLLM's server with flashstore's connector, checkpointed under load and resumed

Each finding is a line of JSON.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import model
import resuming
from resuming import FLASHSTORE, flashstore
from vllm_server import ENVIRONMENT, connector


def report(name: str, **figures: object) -> None:
    print(json.dumps({"name": name, **figures}), flush=True)


class Engine:
    def __init__(self, command: list[Any]) -> None:
        self.started = time.time()
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )

    def hear(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def outcome(self) -> Any:
        while "step" in (line := self.hear()):
            pass
        return line

    def tell(self, job: str, times: int = 1) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{job}\n" * times)

    def rounds(self, count: int) -> dict[str, Any]:
        self.tell("round", count)
        outcomes = [self.outcome() for _ in range(count)]
        rates = [outcome["tokens_per_second"] for outcome in outcomes]
        return {
            "digests": sorted({outcome["digest"] for outcome in outcomes}),
            "distinct_tokens": outcomes[0]["distinct_tokens"],
            "tokens_per_second": round(statistics.median(rates), 1),
            "range": [round(min(rates), 1), round(max(rates), 1)],
        }

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def engine_command(folder: Path, kv_bytes: int) -> list[Any]:
    return [sys.executable, Path(__file__).with_name("engine.py"), folder / "model", str(kv_bytes)]


def checkpoint_under_load(engine: Engine, store: Path) -> None:
    request = subprocess.Popen(
        [FLASHSTORE, "--json", "checkpoint", store, "vllm"], stdout=subprocess.PIPE
    )
    # The next round is always waiting, so that the pause finds requests in flight.
    engine.tell("round")
    digests = set()
    while request.poll() is None:
        engine.tell("round")
        digests.add(engine.outcome()["digest"])
    digests.add(engine.outcome()["digest"])
    report("checkpoint", digests=sorted(digests), **json.loads(request.communicate()[0]))


def checkpoint_a_small_change(engine: Engine, store: Path) -> None:
    before = flashstore("checkpoint", store, "vllm")["generation"]
    engine.tell("touch")
    engine.outcome()
    after = flashstore("checkpoint", store, "vllm")
    changes = flashstore("diff", store, f"vllm@{before}", f"vllm@{before + 1}")["changes"]
    changed = {
        part: sum(each["changed_bytes"] for each in changes if each["name"].startswith(part))
        for part in ("gpu", "image")
    }
    report("checkpoint after 1%", changed_bytes=changed, **after)


def measure_engine(folder: Path, kv_bytes: int, rounds: int) -> None:
    store = folder / "store"
    command = [FLASHSTORE, "run", store, "vllm", "--resume", "--"]
    command += engine_command(folder, kv_bytes)
    engine = Engine(command)
    try:
        engine.outcome()
        report("cold start", seconds=time.time() - engine.started)
        engine.rounds(1)
        report("before any checkpoint", **engine.rounds(rounds))
        for _ in range(3):
            checkpoint_under_load(engine, store)
        report("between checkpoints", **engine.rounds(rounds))
        for _ in range(2):
            engine.kill()
            time.sleep(3)  # for the kernel and the driver to take the processes apart
            engine = Engine(command)
            engine.hear()
            seconds = time.time() - engine.started
            digest = engine.outcome()["digest"]
            report("resume", seconds_to_next_token=seconds, digest=digest)
        # It may have read of another round before the snapshot.
        engine.tell("nothing")
        while engine.outcome():
            pass
        checkpoint_a_small_change(engine, store)
        for _ in range(3):
            for request in "suspend", "wake":
                report(request, **flashstore(request, store, "vllm"))
            report("after a wake", **engine.rounds(1))
    finally:
        engine.kill()


def measure_plain(folder: Path, kv_bytes: int, rounds: int) -> None:
    """The driver's checkpoint is only the first part of its pause: CRIU and its restore follow."""
    engine = Engine(engine_command(folder, kv_bytes))
    try:
        engine.outcome()
        engine.rounds(1)
        report("without flashstore", **engine.rounds(rounds))
        driver, start = ctypes.CDLL("libcuda.so.1"), time.time()
        for step in driver.cuCheckpointProcessLock, driver.cuCheckpointProcessCheckpoint:
            if error := step(engine.process.pid, ctypes.create_string_buffer(64)):
                raise RuntimeError(f"the driver's checkpoint failed with {error}")
        report("the driver's own checkpoint", seconds=time.time() - start)
    finally:
        engine.kill()


def measure_serve(folder: Path, kv_bytes: int, _: int) -> None:
    options = model.gpu_options(kv_bytes, 2048)
    options["kv_transfer_config"] = connector(pool_bytes="256MiB", weights="random")
    config = model.write_config(folder / "model", model.SHAPES)
    try:
        report("serve", **resuming.serve_and_resume(config, folder, options, 2048, 64))
    except Exception:
        for log in folder.glob("*.log"):
            print(log.read_text(errors="replace")[-20_000:], file=sys.stderr)
        raise


def main() -> None:
    parts = {"engine": measure_engine, "plain": measure_plain, "serve": measure_serve}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--dir", default="/dev/shm", help="where the store goes")
    parser.add_argument("--kv-gb", type=float, default=45, help="beside 15 GB of weights")
    parser.add_argument("--rounds", type=int, default=5, help="for each figure of throughput")
    arguments = parser.parse_args()
    os.environ.update(ENVIRONMENT)
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
            os.environ["FLASHSTORE_AUTHORITY"] = f"{folder}/authority"
            parts[part](Path(folder), int(arguments.kv_gb * 1e9), arguments.rounds)


if __name__ == "__main__":
    main()
