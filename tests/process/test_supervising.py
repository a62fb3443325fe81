"""What `run` does for a program apart from checkpoints, with root's rights and without."""

import json
import os
import pty
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from running import (
    FLASHSTORE,
    PYTHON_PROGRAM,
    WITHOUT_ROOT,
    Run,
    descendants,
    flashstore,
    is_alive,
    refusal,
    wait_until,
)

either_way = pytest.mark.parametrize("prefix", [[], WITHOUT_ROOT], ids=["as is", "without root"])


def run(*command, **options):
    return flashstore("run", "store", "job", "--", *command, **options)


@either_way
def test_passes_on_arguments_streams_and_the_exit_status(prefix):
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7'
    done = run("sh", "-c", script, "sh", "", "--json", "a b", input="in", status=7, prefix=prefix)
    assert (done.stdout, done.stderr) == ("in[][--json][a b]", "oops\n")
    run("sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV, prefix=prefix)
    assert len(run("head", "-c", "5000000", "/dev/zero", prefix=prefix).stdout) == 5_000_000


def test_a_command_that_cannot_run_ends_as_in_a_shell():
    assert "cannot run no\\x1bsuch: No such file" in run("no\x1bsuch", status=127).stderr
    assert "Permission denied" in run("/dev/null", status=126).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["store", "job"],
        ["store", "job", "true"],
        ["store", "job", "--"],
        ["store", "job", "--", ""],
        ["store", "--", "job", "true"],
        ["store", "job@3", "--", "true"],
        ["store", "job", "--every", "5", "--", "true"],
        ["store", "job", "--keep", "0", "--", "true"],
    ],
)
def test_a_wrong_command_line_is_refused(words):
    flashstore("run", *words, status=2)


def test_a_reader_that_leaves_breaks_the_programs_pipe():
    line = f"set -o pipefail; '{FLASHSTORE}' run store job -- yes | head -1"
    assert subprocess.run(["bash", "-c", line], timeout=60).returncode == 128 + signal.SIGPIPE


def test_output_that_is_lost_is_a_failure():
    line = f"'{FLASHSTORE}' run store job -- echo hi >/dev/full"
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_it_can_be_ended_while_its_last_output_waits_for_a_reader():
    program = Run(["sh", "-c", "echo ready; head -c 100000 /dev/zero"])
    wait_until(lambda: not descendants(program.process.pid))
    program.process.terminate()
    assert program.wait() == -signal.SIGTERM


def test_a_program_with_the_address_sanitizer_starts():
    compiler = ["cc", "-fsanitize=address", "-x", "c", "-", "-o", "checked"]
    if subprocess.run(compiler, input=b"int main(void) { return 7; }").returncode != 0:
        pytest.skip("the compiler has no AddressSanitizer")
    run("setarch", "-R", "./checked", status=7)


def test_a_terminal_stays_a_terminal():
    ours, theirs = pty.openpty()
    command = [FLASHSTORE, "run", "store", "job", "--", "sh", "-c", "test -t 1 -a -t 2 && echo yes"]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, check=True)
    assert os.read(ours, 100) == b"yes\r\n"


@either_way
def test_passes_on_signals(prefix):
    program = Run(PYTHON_PROGRAM, prefix=prefix)
    program.say("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])")
    program.process.send_signal(signal.SIGUSR1)
    assert program.say("signal.sigwait([signal.SIGUSR1]).name") == "SIGUSR1"
    program.process.terminate()
    assert program.wait() == 128 + signal.SIGTERM


@either_way
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_no_process_is_left_behind(prefix, ending):
    program = Run(["sh", "-c", "(setsid sleep 900 &); echo ready; read _"], prefix=prefix)
    others = descendants(program.process.pid)
    assert len(others) == 4
    if ending == "kill":
        program.kill()
    else:
        program.tell("")
        assert program.wait() == 0
    assert not any(map(is_alive, others))


def test_a_lineage_has_one_program_however_its_store_is_written():
    assert "no program is running as 'job'" in refusal("checkpoint")
    Run(PYTHON_PROGRAM)
    os.symlink("store", "link")
    for store in ("store/", "link", f"file://{Path('store').resolve()}"):
        again = flashstore("run", store, "job", "--", "true", status=1)
        assert "already running" in again.stderr
    flashstore("run", "store", "other", "--", "true")
    assert "uses no GPU" in refusal("suspend")
    assert flashstore("wake", "store", "job").stdout == "job is awake already.\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_only_the_same_user_can_ask():
    Run(PYTHON_PROGRAM)
    rights = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    nobody = ["setpriv", "--reuid=65534", *rights]
    assert "only that user can ask" in refusal("checkpoint", prefix=nobody)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_a_socket_of_another_user_is_not_in_the_way():
    first = Run(PYTHON_PROGRAM)
    address = first.control_address()
    first.kill()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
        other.bind(address)
        os.seteuid(65534)
        try:
            other.listen()
        finally:
            os.seteuid(0)
        assert "run by user 65534" in refusal("wake")
        Run(PYTHON_PROGRAM)
        assert flashstore("wake", "store", "job").stdout == "job is awake already.\n"
        assert "already running" in run("true", status=1).stderr


def test_what_is_lacking_is_named_before_the_program_starts(monkeypatch):
    Path("old").write_text("#!/bin/sh\necho Version: 3.17.1\n")
    Path("new").write_text("#!/bin/sh\necho Version: 4.2\n")
    for criu, words in ("old", "is CRIU 3.17"), ("none", "No such file"), ("new", "takes root"):
        subprocess.run(["chmod", "+x", "old", "new"], check=True)
        monkeypatch.setenv("FLASHSTORE_CRIU", criu)
        timed = ["run", "store", "job", "--every", "1m", "--", "touch", "ran"]
        assert words in flashstore(*timed, status=1, prefix=WITHOUT_ROOT).stderr
        doctor = flashstore("--json", "doctor", prefix=WITHOUT_ROOT)
        assert words in json.loads(doctor.stdout)["run_problem"]
    assert not Path("ran").exists()

    program = Run(PYTHON_PROGRAM, prefix=WITHOUT_ROOT)
    assert "takes root" in refusal("checkpoint")
    assert program.say("1 + 1") == "2"
