"""Compares KV offload in vLLM on a GPU: none, vLLM's own in the clear, and flashstore's.

The model has Qwen2.5-7B's shapes and random weights. Each arm is a process of its own, and "tier"
is flashstore again after a restart. The host needs about 70 GiB of memory, with --dir's.
On a CPU, give --tiny: that only tries the script, and its figures mean nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from vllm_server import ON_GPU, environment_for

ARMS = ("none", "native", "flashstore", "tier")
MEASURES = {
    "recomputed": "First token, recomputed (ms)",
    "in_gpu": "First token, from the GPU's own cache (ms)",
    "offloaded": "First token, from host memory or the tier (ms)",
    "fitting": "Tokens a second, prefixes that fit the GPU",
    "outgrowing": "Tokens a second, prefixes 2.4 times its cache",
    "new": "Tokens a second, every prompt new",
    "first_sleep": "First sleep (ms)",
    "sleep": "Later sleeps (ms)",
    "wake": "Waking (ms)",
}
# flashstore's figure for a measure, held against another arm's: the least or the most it may be.
TARGETS = [
    ("fitting", "none", "at least", 0.98, 0),
    ("new", "none", "at least", 0.985, 0),
    ("in_gpu", "none", "at most", 1, 1),
    ("offloaded", "native", "at most", 0.85, 0),
    ("outgrowing", "native", "at least", 1.05, 0),
    ("sleep", "none", "at most", 0.5, 0),
    ("wake", "none", "at most", 1.5, 0),
]

Results = dict[str, dict[str, Any]]  # by arm, then by measure: a value for each run


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, loads = parser.add_argument, ["first-token", "outgrowing", "fitting", "new"]
    # vLLM's own offload does not run on a CPU.
    add("--arms", nargs="+", choices=ARMS, default=[a for a in ARMS if ON_GPU or a != "native"])
    add("--only", nargs="+", choices=[*loads, "sleep"], default=loads, help="default: but sleep")
    add("--mode", choices=["compiled", "graphs", "eager"], default="compiled", help="vLLM's")
    add("--in-process", action="store_true", help="no separate process for the engine")
    add("--settings", type=json.loads, default={}, help="JSON: more for the connector")
    add("--engine", type=json.loads, default={}, help="JSON: more for LLM()")
    add("--dir", type=Path, default=Path("/dev/shm"), help="where the stores go")
    add("--runs", type=int, choices=range(1, 100), default=3, metavar="N")
    add("--tiny", action="store_true")
    add("--json", action="store_true", help="every run's figures")
    return parser.parse_args()


def run_arm(arm: str, folder: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    environment = environment_for(folder) | {
        "FLASHSTORE_AUTHORITY": str(folder / "authority"),
        "VLLM_ENABLE_V1_MULTIPROCESSING": str(int(not arguments.in_process)),
    }
    environment["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
    environment.pop("FLASHSTORE_SLEEP_STORE", None)
    if arm == "flashstore":
        environment["FLASHSTORE_SLEEP_STORE"] = str(folder / "asleep")
    plan = json.dumps(vars(arguments) | {"arm": arm, "dir": str(folder)})
    program = Path(__file__).with_name("vllm_offload_arm.py")
    subprocess.run([sys.executable, program, plan], env=environment, stdout=sys.stderr, check=True)
    result: dict[str, Any] = json.loads((folder / f"{arm}.json").read_text())
    return result


def table(results: Results) -> Iterator[str]:
    yield f"{'':50}" + "".join(f"{arm:>12}" for arm in results)
    for measure, title in MEASURES.items():
        if any(cells := [each.get(measure) for each in results.values()]):
            yield f"{title:50}" + "".join(f"{median(c):12.1f}" if c else " " * 12 for c in cells)


def verdicts(results: Results) -> Iterator[str]:
    for measure, arm, side, factor, more in TARGETS:
        ours, theirs = (results.get(each, {}).get(measure) for each in ("flashstore", arm))
        if ours and theirs:
            value, bound = median(ours), factor * median(theirs) + more
            is_met = value >= bound if side == "at least" else value <= bound
            yield (
                f"{MEASURES[measure]}: {value / median(theirs):.1%} of {arm}'s; "
                f"target {side} {bound:.1f}: {'met' if is_met else 'NOT MET'}"
            )


def main() -> None:
    arguments, results, failed = parse_arguments(), Results(), []
    if not ON_GPU and (not arguments.tiny or "sleep" in arguments.only):
        raise SystemExit("this vLLM is for a CPU: give --tiny, and leave out the sleep")
    if "flashstore" not in arguments.arms or "first-token" not in arguments.only:
        arguments.arms = [arm for arm in arguments.arms if arm != "tier"]
    with tempfile.TemporaryDirectory(prefix="flashstore-bench.", dir=arguments.dir) as folder:
        for arm in (each for each in ARMS if each in arguments.arms):
            try:
                results[arm] = run_arm(arm, Path(folder).absolute(), arguments)
            except subprocess.CalledProcessError:
                failed.append(arm)
    if arguments.json:
        print(json.dumps(results))
    lines = [*table(results), *(() if arguments.tiny else verdicts(results))]
    print(*lines, sep="\n", file=sys.stderr if arguments.json else sys.stdout)
    failed += [f"{arm}: {fault}" for arm, each in results.items() for fault in each["faults"]]
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
