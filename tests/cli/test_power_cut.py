"""What a power cut would leave of a restore. This is a simulation: it follows the system calls, and
takes nothing for durable that was not flushed."""

import os
import re
from pathlib import Path

import pytest
from program import SANITIZED, run
from trees import MIB, fingerprint, make, noise

CHANGES = "openat,mkdir,mkdirat,ftruncate,pwrite64,utimensat,fchmodat,fchmod"
RENAMES = "renameat,renameat2"
PLACE = re.compile(r'(?:\d+|AT_FDCWD)<([^>]*)>(?:, "([^"]*)")?')


def traced(*arguments):
    """Each call that succeeded, with the paths that it names."""
    calls = f"trace={CHANGES},{RENAMES},fsync,syncfs"
    strace = ["strace", "-f", "-qq", "-y", "-z", "-s0", "-e", calls, "-o", "trace"]
    # The leak checker does not work under ptrace.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} if SANITIZED else None
    run(*arguments, prefix=strace, env=environment)
    for call, text in re.findall(r"^\d+ +(\w+)\((.*)\) += ", Path("trace").read_text(), re.M):
        if call == "mkdir":
            yield call, [Path(text.split('"')[1]).absolute()]
        elif call != "openat" or "O_CREAT" in text:
            yield call, [Path(folder, name) for folder, name in PLACE.findall(text)]


def check_order(calls):
    unflushed, renames = set(), 0
    for call, (path, *more) in calls:
        if call == "syncfs":
            unflushed.clear()
        elif call == "fsync":
            unflushed.discard(path)
        elif call in RENAMES.split(","):
            assert [each for each in unflushed if each.is_relative_to(path)] == []
            unflushed.add(more[0].parent)
            renames += 1
        else:
            unflushed.add(path)
            if call in ("openat", "mkdir", "mkdirat"):
                unflushed.add(path.parent)
    assert renames > 0
    kept = {path for path in unflushed if path.exists()}
    assert kept == set(), "the restore has ended, and a power cut could still undo it"


@pytest.mark.parametrize("small_files", [1, 200])
@pytest.mark.parametrize("old", [{}, {"d/large": b"old", "d/sub": b"a file", "d/0/mine": b"x"}])
def test_nothing_gets_its_name_before_it_is_durable(store, small_files, old):
    files = {f"{number % 3}/{number}": b"x" for number in range(small_files)}
    make("d", files | {"large": noise(MIB), "sub/zeros": bytes(MIB), "sub/empty": b"", "e": None})
    make(".", {"top": b"x"})
    run("save", store, "l", "d", "top")
    if old:
        make("new/out", old)
    calls = list(traced("restore", store, "l", "new/out", "--force"))
    check_order(calls)
    assert fingerprint("d").items() <= fingerprint("new/out/d").items()
    assert sum(call in ("fsync", "syncfs") for call, _ in calls) < 30
