"""The preloaded library and the supervisor, on the simulated CUDA driver."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from running import (
    BUILD,
    FLASHSTORE,
    MIB,
    PYTHON_PROGRAM,
    WITHOUT_ROOT,
    Run,
    ask,
    descendants,
    flashstore,
    generations,
    needs_criu,
    refusal,
    refused_resume,
    wait_until,
)

PROGRAM = [BUILD / "tests/bin/driver_program"]
CROWD = """
import os, socket, sys
os.setuid(65534)
for _ in range(2 * socket.SOMAXCONN):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as link:
        link.connect_ex("\\0" + sys.argv[1])
"""


@pytest.fixture(autouse=True)
def gpu(scratch, monkeypatch):
    folder = scratch / "gpu"
    folder.mkdir()
    monkeypatch.setenv("SIMULATOR_FOLDER", str(folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/simulated_driver"))
    return folder


def is_free(gpu):
    return all(
        subprocess.run(["flock", "--nonblock", file, "true"]).returncode == 0
        for file in gpu.glob("memory-*")
    )


def spoil_packs():
    for pack in Path("store/packs").iterdir():
        with pack.open("r+b") as file:
            file.write(bytes(pack.stat().st_size // 2))


def test_a_program_without_a_driver_does_not_seem_to_have_one(monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    program = Run(PYTHON_PROGRAM)
    assert program.say("hasattr(__import__('ctypes').CDLL(None), 'cuInit')") == "False"


def test_suspends_and_wakes_without_root_or_criu(gpu, monkeypatch):
    monkeypatch.setenv("FLASHSTORE_CRIU", "none")
    program = Run(PROGRAM, prefix=WITHOUT_ROOT)
    for is_first in True, False, False:
        report = ask("suspend")
        assert report["gpu_bytes"] in (20 * MIB, 22 * MIB, 18 * MIB)
        assert (report["stored_bytes"] > 16 * MIB) == is_first
        assert is_free(gpu)
        assert ask("suspend")["was_so_already"]
        program.tell("check")
        assert not program.has_answer(0.2)
        ask("wake")
        assert program.hear() == "ok"
    wait_until(lambda: generations("job (suspended)") == [3])
    program.tell("exit")
    assert program.wait() == 0
    assert generations("job (suspended)") == []


def test_stays_suspended_while_the_gpu_is_full_or_the_store_is_damaged(gpu):
    program = Run(PROGRAM)
    ask("suspend")
    (gpu / "another program").write_bytes(bytes(120 * MIB))
    assert "cannot allocate the program's GPU memory" in refusal("wake")
    (gpu / "another program").unlink()
    assert is_free(gpu)
    shutil.copytree("store/packs", "packs")
    spoil_packs()
    refusal("wake", status=3)
    program.tell("check")
    assert is_free(gpu) and not program.has_answer(0.2)
    shutil.copytree("packs", "store/packs", dirs_exist_ok=True)
    ask("wake")
    assert program.hear() == "ok"


@pytest.mark.parametrize("soft", [100, 256])
def test_wakes_a_program_that_has_taken_every_descriptor_meanwhile(soft):
    program = Run(["prlimit", f"--nofile={soft}:256", *PROGRAM], prefix=WITHOUT_ROOT)
    pid = descendants(program.process.pid)[-1]
    program.say("rest")
    ask("suspend")
    program.say("hoard")
    assert len(os.listdir(f"/proc/{pid}/fd")) >= 100
    ask("wake")
    program.say("let go")
    assert program.say("check") == "ok"
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (soft, 256)


def test_a_servers_backlog_leaves_the_driver_its_descriptors_during_a_wake(gpu):
    program = Run(["prlimit", "--nofile=256", *PROGRAM], prefix=WITHOUT_ROOT)
    pid = descendants(program.process.pid)[-1]
    program.say("rest")
    port = int(program.say("serve"))
    program.hear()
    ask("suspend")
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) == 128)
        (gpu / "holdRestore").touch()
        waking = stack.enter_context(ThreadPoolExecutor()).submit(ask, "wake")
        wait_until(lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE) == (256, 256))
        time.sleep(0.3)
        taken = len(os.listdir(f"/proc/{pid}/fd"))
        (gpu / "holdRestore").unlink()
        assert taken <= 129
        waking.result()
        wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) > 240)
        assert program.say("check") == "ok"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_connections_of_another_user_keep_no_request_out(gpu):
    """They come while the supervisor is busy, and are more than its backlog holds."""
    program = Run(["prlimit", "--nofile=256", *PROGRAM])
    address = program.control_address()
    pid = descendants(program.process.pid)[-1]
    (gpu / "holdCheckpoint").touch()
    with ThreadPoolExecutor() as threads:
        suspending = threads.submit(ask, "suspend")
        wait_until(lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE)[0] < 256)
        subprocess.run([sys.executable, "-c", CROWD, address[1:]], check=True)
        try:
            second = flashstore("run", "store", "job", "--", "true", status=1)
        finally:
            (gpu / "holdCheckpoint").unlink()
        assert "already running" in second.stderr and not suspending.result()["was_so_already"]
    assert not ask("wake")["was_so_already"]


def test_too_few_descriptors_for_a_wake_are_named_and_nothing_is_lost():
    program = Run(["prlimit", "--nofile=256", *PROGRAM], prefix=WITHOUT_ROOT)
    pid = descendants(program.process.pid)[-1]
    program.say("rest")
    program.say("hoard")
    assert "too near its hard limit of 256 descriptors" in refusal("suspend")
    program.say("let go")
    ask("suspend")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (256, 256))
    program.say("hoard")
    assert "too near its hard limit of 256 descriptors" in refusal("wake")
    program.say("let go")
    ask("wake")
    assert program.say("check") == "ok"


def test_stays_suspended_if_its_memory_cannot_be_mapped(gpu):
    program = Run(PROGRAM)
    ask("suspend")
    (gpu / "Import").touch()
    assert "cannot map its GPU memory" in refusal("wake")
    assert is_free(gpu)
    (gpu / "Import").unlink()
    ask("wake")
    assert program.say("check") == "ok"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_suspends_and_wakes_as_another_user(monkeypatch):
    """That user gets an installation of its own, since it may be unable to reach the build."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for pattern in (
            "bin/flashstore",
            "lib/libflashstore.so.*",
            "lib/flashstore/[hl]*",
            "tests/bin/driver_program",
            "tests/simulated_driver/*",
        ):
            for file in BUILD.glob(pattern):
                (home / file.relative_to(BUILD)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, home / file.relative_to(BUILD))
        (home / "gpu").mkdir()
        subprocess.run(["chown", "-R", "65534:65534", home], check=True)
        monkeypatch.chdir(home)
        monkeypatch.setattr("running.FLASHSTORE", home / "bin/flashstore")
        monkeypatch.setenv("FLASHSTORE_AUTHORITY", f"{home}/authority")
        monkeypatch.setenv("SIMULATOR_FOLDER", f"{home}/gpu")
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{home}/tests/simulated_driver")
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        program = Run([home / "tests/bin/driver_program"], prefix=nobody)
        assert Path(f"/proc/{descendants(program.process.pid)[-1]}").stat().st_uid == 65534
        for is_first in True, False:
            assert (ask("suspend", prefix=nobody)["stored_bytes"] > 16 * MIB) == is_first
            program.tell("check")
            assert is_free(home / "gpu") and not program.has_answer(0.2)
            assert "run by user 65534" in refusal("wake")
            ask("wake", prefix=nobody)
            assert program.hear() == "ok"
        assert "takes root" in refusal("checkpoint", prefix=nobody)
        program.tell("exit")
        assert program.wait() == 0


def test_a_hangup_does_not_kill_a_suspended_program_that_ignores_it(gpu):
    program = Run(["nohup", *PROGRAM])
    ask("suspend")
    (gpu / "another program").write_bytes(bytes(120 * MIB))
    program.process.send_signal(signal.SIGHUP)
    refusal("wake")
    (gpu / "another program").unlink()
    ask("wake")
    assert program.say("check") == "ok"


def test_a_suspended_program_can_be_interrupted():
    program = Run(PROGRAM)
    ask("suspend")
    program.process.send_signal(signal.SIGINT)
    assert program.wait() == 128 + signal.SIGINT


@pytest.mark.parametrize("step", ["Lock", "Checkpoint"])
@pytest.mark.parametrize("request_", ["suspend", pytest.param("checkpoint", marks=needs_criu)])
def test_goes_on_when_the_driver_refuses(gpu, step, request_):
    program = Run(PROGRAM)
    (gpu / step).touch()
    assert "the GPU state of process" in refusal(request_)
    assert program.say("check") == "ok"
    (gpu / step).unlink()
    ask(request_)


@needs_criu
def test_a_program_that_the_driver_loses_is_killed_and_can_be_resumed(gpu):
    program = Run(PROGRAM)
    (gpu / "Restore").touch()
    ask("checkpoint")
    assert program.wait() == 128 + signal.SIGKILL
    assert "cannot go on" in program.errors()
    (gpu / "Restore").unlink()
    assert program.resumed().say("check") == "ok"


@needs_criu
def test_resumes_with_every_kind_of_memory_and_goes_on_with_deltas():
    program = Run(["sh", "-c", f"'{PROGRAM[0]}'; exit $?"])
    for generation in 1, 2, 3:
        report = ask("checkpoint")
        assert report["gpu_bytes"] >= 18 * MIB
        assert generation == 1 or report["stored_bytes"] < 10 * MIB
        assert program.say("check") == "ok"
        program = program.resumed()
        assert program.say("check") == "ok"
    ask("suspend")
    assert "wake it first" in refusal("checkpoint")
    program.process.terminate()
    assert program.wait() == 128 + signal.SIGTERM
    assert generations() == [1, 2, 3, 4]
    assert program.resumed().say("check") == "ok"


@needs_criu
def test_memory_that_is_freed_can_be_had_again_at_any_time():
    program = Run(PROGRAM)
    assert program.say("swap") == "ok"
    for _ in range(2):
        request = subprocess.Popen([FLASHSTORE, "checkpoint", "store", "job"])
        time.sleep(0.3)
        assert program.say("swap") == "ok"
        assert request.wait() == 0
        assert program.say("swap") == "ok"
    assert ask("checkpoint")["gpu_bytes"] > 64 * MIB
    program = program.resumed()
    assert program.say("swap") == "ok"
    assert ask("suspend")["gpu_bytes"] > 64 * MIB


def test_a_pause_waits_for_the_end_of_a_capture():
    program = Run(PROGRAM)
    program.say("capture")
    request = subprocess.Popen([FLASHSTORE, "suspend", "store", "job"])
    with pytest.raises(subprocess.TimeoutExpired):
        request.wait(1)
    assert program.say("end capture") == "ok"
    assert request.wait() == 0


def test_a_capture_that_never_ends_fails_the_request_and_not_the_program():
    program = Run(PROGRAM)
    program.say("capture")
    assert "it is capturing a CUDA graph" in refusal("suspend")
    program.say("end capture")
    assert program.say("check") == "ok"


def test_managed_memory_is_named():
    program = Run(PROGRAM)
    program.say("managed")
    assert "cannot be saved while it has managed memory" in refusal("suspend")
    program.say("free managed")
    ask("suspend")


def test_sharing_memory_is_explained():
    program = Run(PROGRAM)
    assert program.say("share") == "ok"
    wait_until(lambda: "cudaIpcGetMemHandle() fails because of" in program.errors())
    ask("suspend")
    ask("wake")
    assert program.say("share small") == "ok"
    assert "GPU memory that it shares with another process" in refusal("suspend")


@needs_criu
def test_another_gpu_or_driver_is_refused_by_name():
    program = Run(PROGRAM)
    ask("checkpoint")
    program.kill()
    other_gpu = os.environ | {"SIMULATOR_NAME": "Other"}
    assert "was Simulator, and here that is Other" in refused_resume(env=other_gpu)
    other_driver = os.environ | {"SIMULATOR_NEWER_BY": "1000"}
    assert "it ran on the NVIDIA driver" in refused_resume(env=other_driver)


@needs_criu
def test_nothing_runs_or_changes_if_only_gpu_pages_are_damaged(shared_file):
    mapper = (
        f"import mmap, time; file = open('{shared_file}', 'r+b');"
        "memory = mmap.mmap(file.fileno(), 0); open('mapped', 'w').close(); time.sleep(900)"
    )
    script = 'while :; do : > alive; sleep 0.01; done & "$0" -c "$1" & "$2"'
    program = Run(["sh", "-c", script, sys.executable, mapper, *PROGRAM])
    wait_until(Path("mapped").exists)
    ask("suspend")
    ask("wake")
    gpu_packs = list(Path("store/packs").iterdir())
    ask("checkpoint")
    program.kill()
    os.remove("alive")
    shared_file.write_text("newer")
    before = shared_file.stat()
    max(gpu_packs, key=lambda pack: pack.stat().st_size).write_bytes(b"")
    assert "gpu/" in refused_resume(status=3)
    assert not Path("alive").exists()
    assert shared_file.stat().st_ctime_ns == before.st_ctime_ns
    assert shared_file.read_text() == "newer"
