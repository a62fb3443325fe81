"""Where the sources and the built programs are, and how to run one."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["FLASHSTORE_BUILD"])
BIN = BUILD / "bin"
BENCH = BIN / "flashstore-bench"
HEADERS = sorted((ROOT / "include").rglob("*.h"))


def run(*command, status=0, env=None, **options):
    """Runs a command that must exit with `status`. `env` adds to the environment."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def listed_rows(benchmark):
    section = run(BENCH, "--help").stdout.partition(f"\n{benchmark}: ")[2]
    return section.partition("Rows:")[2].partition("\n\n")[0].split()
