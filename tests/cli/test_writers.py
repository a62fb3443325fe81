"""Files that are written during a save in ways that need not move their times."""

import contextlib
import mmap
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from pauses import paused_opening
from program import finish, run, snapshots, start, wait_until
from trees import MIB, PAGE, files_in, make, noise


@pytest.fixture(params=["disk", "tmpfs"])
def folder(request):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if request.param == "tmpfs" else ".") as path:
        yield make(
            Path(path, "d"), {"a": noise(4 * PAGE), "m": noise(PAGE, 1), "z": noise(PAGE, 2)}
        )


@contextlib.contextmanager
def mapped(path):
    """With every page dirty, so that no later write faults."""
    with open(path, "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        mapping[:] = mapping[:]
        yield mapping


def save_around(store, folder, change):
    """Makes the change after "a" is read, and before "z" is. The save must notice."""
    # A page that the store has is read only once, so the library cannot notice.
    run("save", store, "l", folder)
    with paused_opening(folder / "m", "save", store, "l", folder, "--threads=1") as process:
        change()
    assert re.search("d/[az] was modified", finish(process, status=1).stderr)
    assert snapshots(store) == [("l", 1)]


def test_a_write_to_a_dirty_page_commits_nothing(store, folder):
    with mapped(folder / "a") as a:
        save_around(store, folder, lambda: a.write(b"changed"))


def test_two_files_are_not_saved_from_different_moments(store, folder):
    with mapped(folder / "a") as a, mapped(folder / "z") as z:
        save_around(store, folder, lambda: (a.write(b"step 2"), z.write(b"step 2")))


def test_a_writer_that_comes_and_goes_during_the_save_commits_nothing(store, folder):
    def visit():
        with mapped(folder / "a") as a:
            a.write(b"changed")

    save_around(store, folder, visit)


def test_a_mapping_that_is_left_alone_is_saved(store, folder):
    with mapped(folder / "m") as mapping:
        mapping.write(b"not yet on the disk")
        run("save", store, "l", folder)
    run("restore", store, "l", "out")
    assert files_in("out/d") == files_in(folder)


def bytes_read_by_saving(store, path):
    process = start("save", store, "l", path)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    read = int(Path(f"/proc/{process.pid}/io").read_text().split()[1])
    finish(process)
    return read


def test_only_a_file_that_has_a_writer_is_read_again(store):
    kind = subprocess.check_output(["stat", "-f", "--format=%T", "."], text=True).strip()
    if kind not in ("ext2/ext3", "xfs", "btrfs", "f2fs"):
        pytest.skip(f"on {kind} every file is read again")
    make(".", {"file": noise(16 * MIB)})
    run("save", store, "l", "file")
    time.sleep(0.02)  # a tick of the clock
    assert bytes_read_by_saving(store, "file") < 20 * MIB
    with mapped("file"):
        assert 32 * MIB <= bytes_read_by_saving(store, "file") < 36 * MIB


def test_a_file_that_moves_during_the_walk_is_not_lost(store):
    make("a", {"file": b"x"})
    make("z", {"moving": b"y"})
    # The walk leaves a note about the store, which holds it up while the pipe is full.
    os.mkdir("m")
    os.symlink(store, "m/link")
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    os.set_blocking(reader, True)
    process = start("save", store, "l", "a", "m", "z", stderr=writer)
    os.close(writer)
    wait_until(lambda: "pipe_write" in Path(f"/proc/{process.pid}/wchan").read_text(), process)
    time.sleep(0.02)  # a tick of the clock
    os.rename("z/moving", "a/moving")
    with open(reader, "rb") as notes:
        notes.read()
    finish(process)
    run("restore", store, "l", "out")
    assert files_in("out") == {"a/file": b"x", "a/moving": b"y"}
