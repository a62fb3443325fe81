"""Checkpoints and resumes of programs without a GPU, with the real CRIU."""

import contextlib
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from running import (
    BUILD,
    FLASHSTORE,
    MIB,
    PYTHON_PROGRAM,
    TIMEOUT_SECONDS,
    Run,
    ask,
    descendants,
    flashstore,
    generations,
    needs_criu,
    read,
    refusal,
    refused_resume,
    wait_until,
)

pytestmark = needs_criu


@pytest.fixture
def program():
    running = Run(PYTHON_PROGRAM, "--resume")
    running.say("import ctypes, mmap, os, signal, socket, subprocess, time; x = 1")
    return running


def test_goes_on_from_the_newest_snapshot_again_and_again(program):
    pid = program.say("os.getpid()")
    for generation in 1, 2, 3:
        program.say(f"x = {generation}; child = subprocess.Popen(['sleep', '900'])")
        assert ask("checkpoint")["generation"] == generation
        program.say("x = 'lost'")
        program = program.resumed()
        assert program.say("x, os.getpid(), child.poll()") == f"({generation}, {pid}, None)"
    assert "warning" not in program.errors()
    program.tell("os._exit(5)")
    assert program.wait() == 5


def test_a_later_snapshot_stores_what_changed_also_after_a_resume(program):
    program.say("memory = mmap.mmap(-1, 128 << 20, mmap.MAP_PRIVATE)")
    program.say("memory[64 << 20 :] = os.urandom(64 << 20)")
    assert ask("checkpoint")["stored_bytes"] > 64 * MIB
    for step in range(2):
        # A page that is touched for the first time comes before the others in CRIU's file.
        program.say(f"memory[{step} * 4096] = 1; memory[-1] ^= 1")
        assert ask("checkpoint")["stored_bytes"] < 6 * MIB
        digest = program.say("__import__('zlib').crc32(memory)")
        program = program.resumed()
        assert program.say("__import__('zlib').crc32(memory)") == digest


def test_checkpoints_on_time_and_keeps_the_last():
    Run(PYTHON_PROGRAM, "--every", "1s", "--keep", "1")
    wait_until(lambda: generations() not in ([], [1]))
    assert len(generations()) == 1


def test_waiting_connections_do_not_put_off_a_timed_checkpoint():
    program = Run(PYTHON_PROGRAM, "--every", "1s")
    address = program.control_address()
    with contextlib.ExitStack() as links:
        # Each that asks for nothing holds the supervisor for a second.
        for _ in range(2 * TIMEOUT_SECONDS):
            link = links.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            link.connect(address)
        saved = program.errors().count("saved")
        wait_until(lambda: program.errors().count("saved") > saved + 1)


def test_checkpoints_before_it_passes_on_a_sigterm(program):
    program.say("x = 42; signal.signal(signal.SIGTERM, lambda *_: os._exit(9))")
    program.process.terminate()
    assert program.wait() == 9
    assert program.resumed().say("x") == "42"


def test_the_image_is_sealed_and_left_nowhere(program, scratch):
    program.say("secret = 'never ' + 'in the clear ' * 9")
    mounts = read("/proc/self/mountinfo")
    ask("checkpoint")
    for file in filter(Path.is_file, scratch.rglob("*")):
        assert b"never in the clear" not in file.read_bytes()
    assert read("/proc/self/mountinfo") == mounts
    maps = read(f"/proc/{program.process.pid}/maps")
    assert "libflashstore" in maps and "pages-" not in maps


def test_a_tampered_or_rolled_back_store_is_refused(program):
    program.say("x = os.urandom(4 << 20)")
    ask("checkpoint")
    shutil.copytree("store", "older")
    ask("checkpoint")
    program.kill()
    pack = max(Path("store/packs").iterdir(), key=lambda file: file.stat().st_size)
    whole = pack.read_bytes()
    pack.write_bytes(bytes(len(whole) * 3 // 4) + whole[len(whole) * 3 // 4 :])
    assert "cannot resume job@2" in refused_resume(status=3)
    shutil.rmtree("store")
    os.rename("older", "store")
    refused_resume(status=4)


def test_a_snapshot_of_files_is_not_resumed():
    flashstore("init", "store")
    Path("process").write_text("{}")
    flashstore("save", "store", "job", "process")
    assert "not a snapshot that flashstore run made" in refused_resume()


def test_a_changed_or_missing_library_is_named(program):
    library = Path(shutil.copy(shutil.which("true"), "plug in.so")).resolve()
    program.say("file = open('plug in.so')")
    program.say("code = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_EXEC)")
    ask("checkpoint")
    program.kill()
    whole = library.read_bytes()
    library.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert f"{library} has changed" in refused_resume()
    os.rename(library, "aside")
    assert f"it needs {library}" in refused_resume()
    os.rename("aside", library)
    library.write_bytes(whole)
    assert program.resumed().say("x") == "1"


def test_a_large_library_is_compared_whole_and_read_only_if_it_was_touched(program):
    library = Path("large.so").resolve()
    whole = os.urandom(MIB) * 40 + b"end"
    library.write_bytes(whole)
    program.say("file = open('large.so')")
    program.say("code = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_EXEC)")
    ask("checkpoint")

    def bytes_read():
        return int(read(f"/proc/{program.process.pid}/io").split()[1])

    program = program.resumed()
    untouched = bytes_read()
    program.kill()
    times = library.stat()
    for place in 9 * MIB, 23 * MIB + 1, len(whole) - 1:
        library.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        os.utime(library, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert f"{library} has changed" in refused_resume()
    library.write_bytes(whole)
    program = program.resumed()
    assert bytes_read() > untouched + 35 * MIB
    ask("checkpoint")
    program = program.resumed()
    assert bytes_read() < untouched + 20 * MIB


def test_connections_within_stay_and_those_to_the_outside_close(program):
    program.say("server = socket.create_server(('127.0.0.1', 0)); address = server.getsockname()")
    address = ("127.0.0.1", int(program.say("address[1]")))
    program.say("near = socket.create_connection(address); far = server.accept()[0]")
    with socket.create_connection(address) as client:
        program.say("outside = server.accept()[0]; near.send(b'on its way')")
        ask("checkpoint")
        client.send(b"still open")
        assert program.say("outside.recv(99)") == "b'still open'"
        program = program.resumed()
    assert program.say("far.recv(99)") == "b'on its way'"
    assert program.say("outside.recv(99)") == "OSError"
    with socket.create_connection(address) as client:
        client.send(b"new")
        assert program.say("server.accept()[0].recv(99)") == "b'new'"


def test_a_port_that_is_taken_is_named(program):
    program.say("server = socket.create_server(('127.0.0.1', 0))")
    port = int(program.say("server.getsockname()[1]"))
    ask("checkpoint")
    program.kill()
    with socket.create_server(("127.0.0.1", port)):
        assert f"TCP port {port} again: Address already in use" in refused_resume()


def test_shared_memory_and_semaphores_come_back_on_a_machine_that_lacks_them(program):
    program.say("import multiprocessing.shared_memory as shared, multiprocessing")
    program.say("memory = shared.SharedMemory(create=True, size=9); memory.buf[0] = 7")
    program.say("semaphore = multiprocessing.get_context('spawn').Semaphore(3)")
    names = program.say("memory.name + ' sem.' + semaphore._semlock.name[1:]").split()
    paths = [Path("/dev/shm", name) for name in names]
    try:
        ask("checkpoint")
        for is_new_machine in False, True:
            program.say("memory.buf[0] = 8; semaphore.acquire()")
            program.kill()
            for path in paths * is_new_machine:
                path.unlink(missing_ok=True)
            program = program.resumed()
            assert program.say("memory.buf[0], semaphore.get_value()") == "(7, 3)"
    finally:
        for path in paths:
            path.unlink(missing_ok=True)


@pytest.mark.parametrize(("mode", "kept"), [("w", "one\n"), ("a", "one\ntwo\n")])
def test_a_log_that_has_grown_is_written_on(program, mode, kept):
    program.say(f"log = open('log', '{mode}', 1); log.write('one\\n')")
    ask("checkpoint")
    program.say("log.write('two\\n')")
    program.resumed().say("log.write('TWO\\nthree\\n')")
    assert Path("log").read_text() == kept + "TWO\nthree\n"


def test_a_log_that_has_shrunk_is_named(program):
    program.say("log = open('log', 'w', 1); log.write('one\\n')")
    ask("checkpoint")
    program.kill()
    Path("log").write_text("")
    assert "/log is shorter than it was" in refused_resume()


def test_a_resume_that_fails_changes_no_shared_memory(program, shared_file):
    program.say(f"file = open('{shared_file}', 'r+b'); memory = mmap.mmap(file.fileno(), 0)")
    program.say("needed = open('needed', 'w')")
    ask("checkpoint")
    program.kill()
    os.rename("needed", "aside")
    shared_file.write_text("newer")
    before = shared_file.stat()
    assert "needed" in refused_resume()
    assert shared_file.stat().st_ctime_ns == before.st_ctime_ns
    shared_file.unlink()
    assert "needed" in refused_resume()
    assert not shared_file.exists()
    os.rename("aside", "needed")
    shared_file.mkdir()
    assert f"{shared_file} back, since that is now a folder" in refused_resume()
    shared_file.rmdir()
    for _ in range(2):
        program = program.resumed()
        assert shared_file.read_text().lower() == "saved"
        program.say("memory[:1] = b'S'")
        assert shared_file.read_text() == "Saved"
        assert program.say("os.readlink(f'/proc/self/fd/{file.fileno()}')") == str(shared_file)
        ask("checkpoint")


def test_a_program_that_is_shutting_down_is_not_saved_unasked():
    program = Run(PYTHON_PROGRAM, "--every", "1s")
    program.say("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])")
    program.process.send_signal(signal.SIGINT)
    assert program.say("signal.sigwait([signal.SIGINT]).name") == "SIGINT"
    wait_until(lambda: "no timed checkpoint" in program.errors())
    before = generations()
    program.process.terminate()
    program.wait()
    assert generations() == before


def test_no_snapshot_keeps_the_code_that_criu_puts_in_a_process_for_a_moment():
    """Each process is one chance for a late copy of its pages to catch that code."""
    injected = bytes.fromhex("0f05cccccccccccc")  # x86-64's syscall, and traps
    Run(["sh", "-c", "for n in $(seq 60); do sleep 1000 & done; echo ready; wait"])
    for round_ in range(5):
        ask("checkpoint")
        flashstore("restore", "store", "job", str(round_))
        files = [path.read_bytes() for path in Path(str(round_)).glob("image/pages-*.img")]
        assert sum(map(bool, files)) > 60
        starts = {file[at : at + 8] for file in files for at in range(0, len(file), 4096)}
        assert injected not in starts


def test_a_file_as_input_keeps_its_place_and_a_terminal_can_become_a_pipe():
    Path("input").write_text("first\nsecond\n")
    script = "read a; echo $a; until test -e go; do sleep 0.05; done; read b; echo $b >&2"
    command = ["run", "store", "job", "--resume", "--", "sh", "-c", script]
    ours, theirs = pty.openpty()
    with open("input") as file:
        first = subprocess.Popen([FLASHSTORE, *command], stdin=file, stdout=theirs, stderr=theirs)
    try:
        shown = b""
        while not shown.endswith(b"first\r\n"):
            shown += os.read(ours, 99)
        ask("checkpoint")
    finally:
        first.kill()
        first.wait()
    Path("go").touch()
    assert flashstore(*command).stdout == "second\n"


def test_daemons_are_saved_too_again_and_again(program):
    assert "job has no snapshot, so the command starts afresh" in program.errors()
    program.say("os.system('(setsid sleep 900 &); (sleep 901 &)')")
    # These have lost the leader of their session, and their parent in a session that goes on.
    program.say("""os.system('setsid sh -c "sleep 902 &"')""")
    program.say("""os.system('setsid sh -c "(sleep 903 &); exec sleep 904" &')""")

    def sleepers():
        return {
            command: re.findall("NS(?:pid|pgid|sid):.*\t(.*)", read(f"/proc/{pid}/status"))
            for pid in descendants(program.process.pid)
            if (command := read(f"/proc/{pid}/cmdline")).startswith("sleep")
        }

    wait_until(lambda: len(sleepers()) == 5)
    before = sleepers()
    for _ in range(3):
        ask("checkpoint")
        program = program.resumed()
        assert sleepers() == before


def test_the_clock_goes_on_from_the_snapshot(program):
    if not Path("/proc/self/ns/time").exists():
        pytest.skip("this kernel has no time namespaces")
    before = float(program.say("time.monotonic()"))
    ask("checkpoint")
    elsewhere = program.resumed(prefix=["unshare", "--time", "--monotonic=90000"])
    assert 0 < float(elsewhere.say("time.monotonic()")) - before < 60


def test_a_program_that_uses_flashstore_goes_on_using_it(monkeypatch):
    if os.environ.get("FLASHSTORE_SANITIZE") or not (BUILD / "python/flashstore/lib").exists():
        pytest.skip("Python cannot load this build of the library")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    program = Run(PYTHON_PROGRAM)
    program.say("import flashstore; data = bytearray(b'a' * 99999)")
    program.say("lineage = flashstore.Store('own').lineage('own'); lineage.add('data', data)")
    program.say("lineage.save()")
    ask("checkpoint")
    program = program.resumed()
    program.say("data[0] = 0; lineage.save(); data[0] = 1; lineage.restore()")
    assert program.say("data[0]") == "0"
    assert len(flashstore("list", "own", "own").stdout.splitlines()) == 3


def test_an_io_uring_is_named_and_the_program_goes_on(program):
    set_up = "ctypes.CDLL(None).syscall(425, {}, ctypes.create_string_buffer(120))"
    assert program.say(set_up.format(256)) == "-1"  # as libuv asks, which does without
    ask("checkpoint")
    ring = program.say(set_up.format(1))
    if ring == "-1":
        pytest.skip("this kernel gives no io_uring")
    assert "cannot be saved while it has an io_uring" in refusal("checkpoint")
    program.say(f"os.close({ring})")
    assert ask("checkpoint")["generation"] == 2


def test_what_criu_refuses_is_told_and_the_program_goes_on(program):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("outside")
        server.listen()
        program.say("link = socket.socket(socket.AF_UNIX); link.connect('outside')")
        with server.accept()[0]:
            assert "CRIU failed: " in refusal("checkpoint")
    program.say("link.close()")
    assert ask("checkpoint")["generation"] == 1


def test_a_store_that_fails_leaves_the_program_and_the_last_snapshot(program):
    ask("checkpoint")
    program.say("x = 2")
    os.rename("store/packs", "packs")
    Path("store/packs").touch()
    refusal("checkpoint", status=3)
    assert program.say("x") == "2"
    os.remove("store/packs")
    os.rename("packs", "store/packs")
    assert program.resumed().say("x") == "1"


def catch_criu_copying(program):
    """Begins a checkpoint, and stops CRIU while it copies the memory. Returns both."""
    program.say("x = bytearray(b'x' * (400 << 20))")
    for _ in range(10):
        command = [FLASHSTORE, "checkpoint", "store", "job"]
        request = subprocess.Popen(command, stderr=subprocess.PIPE)
        while request.poll() is None:
            for pid in descendants(program.process.pid):
                if "\0dump\0" in read(f"/proc/{pid}/cmdline") and 32 < image_bytes(pid) / MIB < 300:
                    os.kill(pid, signal.SIGSTOP)
                    if image_bytes(pid) < 350 * MIB:
                        return request, pid
                    os.kill(pid, signal.SIGCONT)
    raise AssertionError("each dump was over too soon")


def image_bytes(criu):
    try:
        folder = read(f"/proc/{criu}/cmdline").partition("/proc/self/")[2].partition("\0")[0]
        return sum(file.stat().st_blocks * 512 for file in Path(f"/proc/{criu}", folder).iterdir())
    except OSError:
        return 0


def test_a_killed_criu_leaves_the_program_running(program):
    program.say("server = socket.create_server(('127.0.0.1', 0))")
    program.say("near = socket.create_connection(server.getsockname()); far = server.accept()[0]")
    ask("checkpoint")
    request, criu = catch_criu_copying(program)
    os.kill(criu, signal.SIGKILL)
    assert b"CRIU was killed" in request.communicate()[1]
    assert program.say("near.send(b'hi'), far.recv(9), len(x) >> 20") == "(2, b'hi', 400)"
    program.say("x = 3")
    ask("checkpoint")
    assert program.resumed().say("x") == "3"


def test_a_sigterm_does_not_stop_criu(program):
    request, criu = catch_criu_copying(program)
    os.kill(criu, signal.SIGTERM)
    os.kill(criu, signal.SIGCONT)
    assert request.communicate()[1] == b""
    assert request.returncode == 0


@pytest.mark.parametrize("is_in_the_pause", [False, True])
def test_a_sigterm_to_every_process_keeps_the_last_good_snapshot(program, is_in_the_pause):
    ask("checkpoint")
    program.say("signal.signal(signal.SIGTERM, lambda *_: globals().update(x='shutting down'))")
    others = descendants(program.process.pid)
    if is_in_the_pause:
        request, criu = catch_criu_copying(program)
    before = generations()
    for pid in [*others, program.process.pid]:
        os.kill(pid, signal.SIGTERM)
    if is_in_the_pause:
        os.kill(criu, signal.SIGCONT)
        assert b"told to end" in request.communicate()[1]
    wait_until(lambda: "job: " in program.errors() or "saved" in program.errors())
    assert "KillMode=mixed" in program.errors()
    assert program.say("x") == "shutting down"
    assert generations() == before
    assert ask("checkpoint")["generation"] == max(before) + 1


def test_a_supervisor_that_is_killed_in_the_pause_leaves_nothing_frozen_or_in_the_way(program):
    name = f"flashstore-test-{os.urandom(8).hex()}"
    program.say(f"ctypes.CDLL(None).sem_open(b'/{name}', os.O_CREAT, 0o600, 1)")
    try:
        ask("checkpoint")
        request, _ = catch_criu_copying(program)
        program = program.resumed()
        assert b"ended before it answered" in request.communicate()[1]
        assert program.say("os.name") == "posix"
        ask("checkpoint")
    finally:
        Path(f"/dev/shm/sem.{name}").unlink(missing_ok=True)


def test_a_job_that_was_replaced_cannot_commit(program):
    ask("checkpoint")
    program = program.resumed()
    flashstore("save", "store", "job", sys.executable)
    refusal("checkpoint")
    assert program.say("x") == "1"


def test_resumes_from_a_copy(program):
    replica = os.environ.get("FLASHSTORE_TEST_S3", ".") + "/replica"
    ask("checkpoint")
    flashstore("copy", "store", replica, "job")
    program.kill()
    shutil.rmtree("store")
    program = program.resumed(store=replica)
    assert program.say("x") == "1"
    flashstore("checkpoint", replica, "job")
