"""Signals at any moment of a dump, with the real CRIU. $KILLS says how often CRIU is killed."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from running import (
    BUILD,
    FLASHSTORE,
    Run,
    ask,
    descendants,
    is_alive,
    needs_criu,
    read,
    wait_until,
)

pytestmark = needs_criu

PROGRAM = [BUILD / "tests/bin/watchful_program", "8"]
KILLS = int(os.environ.get("KILLS", "20"))


def state_of(pid):
    """All that CRIU changes in a process, but for the registers, which the program watches."""
    maps = read(f"/proc/{pid}/maps")
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        code = os.pread(memory.fileno(), 64, int(re.search(r"(\w+)-\w+ r-xp", maps)[1], 16))
    threads = [
        re.findall("(?:TracerPid|SigPnd|ShdPnd|SigBlk|SigCgt|Seccomp_filters):.*", read(status))
        for status in sorted(Path(f"/proc/{pid}/task").glob("*/status"))
    ]
    return maps, code, threads, os.listdir(f"/proc/{pid}/fd")


class Dump:
    """Begins a checkpoint, and waits until the program's first process is seized."""

    def __init__(self, program, root):
        command = [FLASHSTORE, "checkpoint", "store", "job"]
        self.request = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        self.criu = None
        while self.request.poll() is None and not self.is_seized(root):
            time.sleep(0.0005)
        self.start = time.monotonic()
        for pid in descendants(program.process.pid):
            if "\0dump\0" in read(f"/proc/{pid}/cmdline"):
                self.criu = self.criu or pid

    @staticmethod
    def is_seized(root):
        return "TracerPid:\t0\n" not in read(f"/proc/{root}/status")

    def send(self, pid, number, after_seconds=0):
        time.sleep(max(0, self.start + after_seconds - time.monotonic()))
        try:
            if pid:
                os.kill(pid, number)
        except ProcessLookupError:
            pass

    def errors(self):
        return self.request.communicate(timeout=60)[1].decode()


def start(*more):
    """Returns the program, its processes from the root on, and how long a dump holds them."""
    program = Run([*PROGRAM, *more])
    program.say("check")
    processes = descendants(program.process.pid)[1:]
    seconds = min(ask("checkpoint")["pause_steps"]["criu"] for _ in range(2))
    return program, processes, seconds


def test_a_criu_that_is_killed_at_any_moment_leaves_no_trace():
    program, processes, seconds = start()
    before = list(map(state_of, processes[1:]))
    moments, kills = random.Random(1), 0
    for _ in range(10 * KILLS):
        dump = Dump(program, processes[0])
        dump.send(dump.criu, signal.SIGKILL, moments.uniform(0, seconds))
        errors = dump.errors()
        assert not errors or "CRIU was killed" in errors
        assert program.say("check") == "ok"
        assert list(map(state_of, processes[1:])) == before
        if (kills := kills + bool(errors)) == KILLS:
            break
    assert kills == KILLS
    ask("checkpoint")
    program = program.resumed()
    assert program.say("check") == "ok"
    resumed = list(map(state_of, descendants(program.process.pid)[2:]))
    assert [state[2] for state in resumed] == [state[2] for state in before]


def test_a_process_that_is_stopped_during_a_dump_stays_so_until_it_is_continued():
    program, (root, _, child), seconds = start("stoppable")
    for step in range(6):
        dump = Dump(program, root)
        dump.send(child, signal.SIGSTOP, seconds * step / 6)
        if step % 2:
            dump.send(dump.criu, signal.SIGKILL, seconds * (step + 1) / 7)
        dump.errors()
        wait_until(lambda: "State:\tT" in read(f"/proc/{child}/status"))
        os.kill(child, signal.SIGCONT)
        assert program.say("check") == "ok"


def test_a_process_that_is_killed_during_a_dump_holds_nothing_up():
    for share in 0.3, 0.6:
        program, (root, _, child), seconds = start("stoppable")
        dump = Dump(program, root)
        dump.send(child, signal.SIGKILL, seconds * share)
        dump.errors()
        program.process.stdin.close()
        assert program.wait() == 0


def test_a_supervisor_that_is_killed_at_any_moment_leaves_nothing_frozen():
    program, _, seconds = start()
    for step in range(4):
        dump = Dump(program, descendants(program.process.pid)[1])
        others = descendants(program.process.pid)
        dump.send(program.process.pid, signal.SIGKILL, seconds * step / 4)
        dump.errors()
        wait_until(lambda pids=others: not any(map(is_alive, pids)))
        program = program.resumed()
        assert program.say("check") == "ok"
