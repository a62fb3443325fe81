"""Programs under `flashstore run`, and the requests to them."""

import contextlib
import glob
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ["FLASHSTORE_BUILD"])
FLASHSTORE = BUILD / "bin/flashstore"
HERE = Path(__file__).parent
PYTHON_PROGRAM = [sys.executable, "-B", HERE / "python_program.py"]
WITHOUT_ROOT = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
TIMEOUT_SECONDS = 60
MIB = 1 << 20

started = []


def flashstore(*arguments, status=0, prefix=(), **options):
    done = subprocess.run(
        [*prefix, FLASHSTORE, *arguments],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}) | options,
    )
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr, done.stderr
    return done


def ask(request, **options):
    return json.loads(flashstore("--json", request, "store", "job", **options).stdout)


def refusal(request, status=1, **options):
    return flashstore(request, "store", "job", status=status, **options).stderr


def refused_resume(status=1, **options):
    """The message of a resume that must fail before the program says a word."""
    done = flashstore("run", "store", "job", "--resume", "--", "echo", status=status, **options)
    assert done.stdout == ""
    return done.stderr


def generations(lineage="job"):
    listing = json.loads(flashstore("--json", "list", "store").stdout)
    return [item["generation"] for item in listing if item["lineage"] == lineage]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def descendants(pid):
    found = []
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        for child in map(int, read(path).split()):
            found += [child, *descendants(child)]
    return found


def read(path):
    """A file of /proc, which is empty once its process has gone."""
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def is_alive(pid):
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1] not in ("", "Z")


class Run:
    """A program that answers each line of its input with a line."""

    def __init__(self, command, *options, prefix=(), store="store", is_ready=True, **more):
        self.command = command
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*prefix, FLASHSTORE, "run", store, "job", *options, "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            bufsize=0,
            **more,
        )
        started.append(self)
        if is_ready:
            assert self.hear() == "ready", self.errors()

    def errors(self):
        return os.pread(self.log.fileno(), MIB, 0).decode()

    def control_address(self):
        own = set()
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                own.add(os.readlink(link))
        rows = [line.split() for line in read("/proc/net/unix").splitlines()]
        (name,) = (row[7] for row in rows if f"socket:[{row[6]}]" in own and row[3] == "00010000")
        return "\0" + name[1:]

    def has_answer(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def hear(self):
        assert self.has_answer(TIMEOUT_SECONDS), self.errors()
        line = self.process.stdout.readline().decode()
        assert line, self.errors()
        return line.rstrip("\n")

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def say(self, line):
        self.tell(line)
        return self.hear()

    def wait(self):
        status = self.process.wait(TIMEOUT_SECONDS)
        assert "Sanitizer" not in self.errors(), self.errors()
        return status

    def kill(self):
        """Kills the supervisor, and sees that no process of the program outlives it."""
        others = descendants(self.process.pid)
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, others)))

    def resumed(self, *options, **more):
        self.kill()
        again = Run(self.command, "--resume", *options, is_ready=False, **more)
        wait_until(lambda: "resumed" in again.errors() or again.process.poll() is not None)
        assert again.process.poll() is None, again.errors()
        return again


PROBLEM = json.loads(flashstore("--json", "doctor").stdout)["run_problem"]
assert not (PROBLEM and "scripts/setup" in PROBLEM and os.environ.get("CI") == "true"), PROBLEM
needs_criu = pytest.mark.skipif(PROBLEM is not None, reason=f"no checkpoints here: {PROBLEM}")
