"""Compares KV offload in an engine: none, the engine's own in the clear, and flashstore's.

Each arm is a process of its own, and "tier" is flashstore again after a restart.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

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


def parser_for(
    text: str | None, on_gpu: bool, more_loads: Sequence[str]
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=text, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, loads = parser.add_argument, ["first-token", "outgrowing", "fitting", "new"]
    # No engine's own offload runs on a CPU.
    add("--arms", nargs="+", choices=ARMS, default=[a for a in ARMS if on_gpu or a != "native"])
    add(
        "--only",
        nargs="+",
        choices=[*loads, *more_loads],
        default=loads,
        help="default: %(default)s",
    )
    add("--settings", type=json.loads, default={}, help="JSON: more for flashstore")
    add("--engine", type=json.loads, default={}, help="JSON: more for the engine's constructor")
    add("--dir", type=Path, default=Path("/dev/shm"), help="where the stores go")
    add("--runs", type=int, choices=range(1, 100), default=3, metavar="N")
    add("--tiny", action="store_true")
    add("--json", action="store_true", help="every run's figures")
    return parser


def run_arm(
    program: Path, arm: str, folder: Path, arguments: argparse.Namespace, given: dict[str, str]
) -> dict[str, Any]:
    environment = given | {"FLASHSTORE_AUTHORITY": str(folder / "authority")}
    environment["PYTHONPATH"] += os.pathsep + str(program.parent)
    plan = json.dumps(vars(arguments) | {"arm": arm, "dir": str(folder)})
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


def compare(
    program: Path, arguments: argparse.Namespace, environment: Callable[[str, Path], dict[str, str]]
) -> None:
    """Runs `program` for each arm, in the environment for that arm and the comparison's folder."""
    results, failed = Results(), []
    if "flashstore" not in arguments.arms or "first-token" not in arguments.only:
        arguments.arms = [arm for arm in arguments.arms if arm != "tier"]
    with tempfile.TemporaryDirectory(prefix="flashstore-bench.", dir=arguments.dir) as name:
        folder = Path(name).absolute()
        for arm in (each for each in ARMS if each in arguments.arms):
            try:
                results[arm] = run_arm(program, arm, folder, arguments, environment(arm, folder))
            except subprocess.CalledProcessError:
                failed.append(arm)
    if arguments.json:
        print(json.dumps(results))
    lines = [*table(results), *(() if arguments.tiny else verdicts(results))]
    print(*lines, sep="\n", file=sys.stderr if arguments.json else sys.stdout)
    failed += [f"{arm}: {fault}" for arm, each in results.items() for fault in each["faults"]]
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}")
