"""The same saves and restore as flashstore-bench's, from Python. The two take turns."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch
from measuring import Row, Settings, Times, require

import flashstore

STEPS = ("save-ready", "save-cold", "restore-cold")
CHUNK_WORDS = 1 << 22
MOST_SLOWER = 0.1


def patterns(state: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each chunk of the state, with what bench/platform/pattern.h puts there for the seed 1."""

    def fold(words: torch.Tensor) -> torch.Tensor:
        return words ^ ((words >> 32) & 0xFFFFFFFF)

    for number, chunk in enumerate(torch.split(state, CHUNK_WORDS)):
        first = (1 << 44) + number * CHUNK_WORDS + 1
        words = torch.arange(len(chunk), device=state.device) + first
        words = fold(words * (0x9E3779B97F4A7C15 - (1 << 64)))
        yield chunk, fold(words * (0xD6E8FEB86659FD93 - (1 << 64)))


def run_in_c(settings: Settings, times: Times) -> int:
    """Returns the size that it used."""
    program = Path(flashstore.__file__).parent / "bin/flashstore-bench"
    options = ["--json", "--runs=1", f"--size={settings.size}", f"--only={','.join(STEPS)}"]
    options += [f"--dir={settings.folder}", *["--host"] * (settings.device == "cpu")]
    done = subprocess.run([program, "checkpoint", *options], capture_output=True, text=True)
    require(done.returncode == 0, done.stderr)
    rows = json.loads(done.stdout)["rows"]
    for row in rows:
        times[row["name"]].append(row["seconds"])
    return int(rows[0]["bytes"])


def open_lineage(settings: Settings, name: str, state: torch.Tensor) -> flashstore.Lineage:
    with settings.open_store(name) as store:
        lineage = store.lineage("bench")
    lineage.add("state", state)
    return lineage


def run_in_python(settings: Settings, state: torch.Tensor, times: Times) -> None:
    with open_lineage(settings, "warm-up", state) as lineage:
        lineage.save()
    with open_lineage(settings, "ready", state) as lineage:
        lineage.prepare()
        settings.delete_store("warm-up")
        with times.timing("save-ready"):
            lineage.save()

    settings.delete_store("ready")
    with times.timing("save-cold"):
        lineage = open_lineage(settings, "cold", state)
        lineage.save()
    lineage.close()

    state.fill_(-1)
    with times.timing("restore-cold"):
        lineage = open_lineage(settings, "cold", state)
        lineage.restore()
    lineage.close()
    settings.delete_store("cold")
    require(all(torch.equal(*pair) for pair in patterns(state)), "other bytes came back")


def measure(settings: Settings) -> Iterator[Row]:
    in_c, in_python = Times(), Times()
    for _ in range(settings.runs):
        size = run_in_c(settings, in_c)
        state = torch.empty(size // 8, dtype=torch.int64, device=settings.device)
        for chunk, words in patterns(state):
            chunk.copy_(words)
        run_in_python(settings, state, in_python)
    for step in STEPS:
        slower = in_python.median(step) / in_c.median(step) - 1
        beside = f"{slower:+.1%} on C's {1000 * in_c.median(step):.4g} ms"
        yield in_python.row(step, beside, f"at most {MOST_SLOWER:+.0%}", slower <= MOST_SLOWER)
