"""Measures `flashstore run` with a real vLLM on a GPU. It takes root, CRIU and 80 GB in --dir.

engine      vLLM in one process: checkpoints, a kill and a resume, and suspends
plain       the same without flashstore: its tokens, and the driver's own checkpoint
serve       vLLM's server with flashstore's connector, checkpointed under load and resumed
throughput  what is lost between checkpoints: two vLLMs take turns, one of them under `run`

Each finding is a line of JSON.
"""

import argparse
import contextlib
import ctypes
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import interleaving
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

    def tell(self, job: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{job}\n")

    def round(self) -> Any:
        self.tell("round")
        return self.outcome()

    def rate(self) -> float:
        return float(self.round()["tokens_per_second"])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def engine_command(folder: Path, kv_bytes: int, prompt: int = 8197, new: int = 100) -> list[Any]:
    script = Path(__file__).with_name("engine.py")
    return [sys.executable, script, folder / "model", *map(str, [kv_bytes, prompt, new])]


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


def measure_engine(folder: Path, kv_bytes: int) -> None:
    store = folder / "store"
    command = [FLASHSTORE, "run", store, "vllm", "--resume", "--"]
    command += engine_command(folder, kv_bytes)
    engine = Engine(command)
    try:
        engine.outcome()
        report("cold start", seconds=time.time() - engine.started)
        engine.round()
        report("before any checkpoint", **engine.round())
        for _ in range(3):
            checkpoint_under_load(engine, store)
        report("between checkpoints", **engine.round())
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
            report("after a wake", **engine.round())
    finally:
        engine.kill()


def measure_plain(folder: Path, kv_bytes: int) -> None:
    """The driver's checkpoint is only the first part of its pause: CRIU and its restore follow."""
    engine = Engine(engine_command(folder, kv_bytes))
    try:
        engine.outcome()
        engine.round()
        report("without flashstore", **engine.round())
        driver, start = ctypes.CDLL("libcuda.so.1"), time.time()
        for step in driver.cuCheckpointProcessLock, driver.cuCheckpointProcessCheckpoint:
            if error := step(engine.process.pid, ctypes.create_string_buffer(64)):
                raise RuntimeError(f"the driver's checkpoint failed with {error}")
        report("the driver's own checkpoint", seconds=time.time() - start)
    finally:
        engine.kill()


def measure_serve(folder: Path, kv_bytes: int) -> None:
    options = model.gpu_options(kv_bytes, 2048)
    options["kv_transfer_config"] = connector(pool_bytes="256MiB", weights="random")
    config = model.write_config(folder / "model", model.SHAPES)
    try:
        report("serve", **resuming.serve_and_resume(config, folder, options, 2048, 64))
    except Exception:
        for log in folder.glob("*.log"):
            print(log.read_text(errors="replace")[-20_000:], file=sys.stderr)
        raise


def measure_throughput(folder: Path, _: int, seconds: float) -> None:
    """The prompts are short, so that both fit one GPU. That gives CUDA's calls more weight."""
    os.environ["PYTHONHASHSEED"] = "0"
    store = folder / "store"
    with contextlib.ExitStack() as stack:
        engines = []
        for prefix in [], [FLASHSTORE, "run", store, "vllm", "--"]:
            own = Path(tempfile.mkdtemp(dir=folder))
            engines.append(Engine(prefix + engine_command(own, 5 * 10**9, prompt=1029, new=12)))
            stack.callback(engines[-1].kill)
        for engine in engines:
            engine.outcome()
        flashstore("checkpoint", store, "vllm")
        for engine in engines * 5:
            engine.round()
        found = interleaving.compare(engines[0].rate, engines[1].rate, seconds)
        report("throughput", **found)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=["engine", "plain", "serve", "throughput"])
    parser.add_argument("--dir", default="/dev/shm", help="where the store goes")
    parser.add_argument("--kv-gb", type=float, default=45, help="beside 15 GB of weights")
    parser.add_argument("--seconds", type=float, default=40, help="of turns, for the throughput")
    arguments = parser.parse_args()
    parts: dict[str, Callable[[Path, int], None]] = {
        "engine": measure_engine,
        "plain": measure_plain,
        "serve": measure_serve,
        "throughput": functools.partial(measure_throughput, seconds=arguments.seconds),
    }
    os.environ.update(ENVIRONMENT)
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=arguments.dir) as folder:
            os.environ["FLASHSTORE_AUTHORITY"] = f"{folder}/authority"
            parts[part](Path(folder), int(arguments.kv_gb * 1e9))


if __name__ == "__main__":
    main()
