"""What is saved comes back the same, within bounds on memory and descriptors."""

import filecmp
import os
import random
import resource
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from program import SANITIZED, run, run_json
from trees import MIB, PAGE, fingerprint, make, noise


def grow(folder, generator, page_bytes, depth):
    for _ in range(generator.randrange(2, 9)):
        name = bytes(generator.choices(b"ab.- \n%@\xc3\xa9\xff", k=generator.randrange(3, 7)))
        path = folder / os.fsdecode(name)
        if path.exists():
            continue
        if depth and generator.random() < 0.4:
            path.mkdir()
            if generator.random() < 0.8:
                grow(path, generator, page_bytes, depth - 1)
            path.chmod(generator.choice([0o755, 0o700, 0o555, 0o1777]))
        else:
            sizes = [0, 1, page_bytes - 1, page_bytes, page_bytes + 1, generator.randrange(99999)]
            fills = [bytes, noise, generator.randbytes]
            pieces = (generator.choice(fills)(size) for size in generator.choices(sizes, k=2))
            path.write_bytes(b"".join(pieces))
            path.chmod(generator.choice([0o644, 0o600, 0o444, 0o755, 0o400]))
        os.utime(path, ns=(0, generator.randrange(-(10**17), 2 * 10**18)))


@pytest.mark.parametrize(("seed", "page_bytes"), [(1, 4096), (2, PAGE), (3, PAGE), (4, 2 * MIB)])
def test_random_trees_come_back_the_same(seed, page_bytes):
    generator = random.Random(seed)
    run("init", "store", "--page-size", str(page_bytes))
    root = make("tree", {})
    generations = []
    for _ in range(3):
        files = sorted(path for path in root.iterdir() if path.is_file())
        for path in generator.sample(files, len(files) // 2):
            path.unlink()
        grow(root, generator, page_bytes, depth=3)
        run("save", "store", "l", root)
        generations.append(fingerprint(root))
    for generation, expected in enumerate(generations, 1):
        run("restore", "store", f"l@{generation}", f"out{generation}")
        assert fingerprint(f"out{generation}/tree") == expected
    run("verify", "store")


@pytest.mark.parametrize("entries", [{}, {"empty": b""}, {"a/b/c": None}, {"zeros": bytes(PAGE)}])
def test_a_tree_without_data_comes_back(store, entries):
    run("save", store, "l", make("d", entries))
    run("restore", store, "l", "out")
    assert fingerprint("out/d") == fingerprint("d")


def test_read_only_files_and_folders_come_back_and_can_be_replaced(store):
    folder = make("d", {"sub/file": b"x", "sub/empty": b"", "sub/none": None})
    for path in [*folder.rglob("*"), folder]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    run("save", store, "l", folder)
    Path("out").mkdir()
    for options in ([], ["--force"]):
        run("restore", store, "l", "out", *options, umask=0o777)
        assert fingerprint("out/d") == fingerprint(folder)


def test_set_id_bits_are_not_restored_on_files(store):
    (make(".", {"program": b"x"}) / "program").chmod(0o6755)
    run("save", store, "l", "program")
    run("restore", store, "l", "out")
    assert Path("out/program").stat().st_mode & 0o7777 == 0o755


def test_runs_of_zeros_become_holes(store):
    make(
        ".", {"file": b"".join(bytes(8 * PAGE) + noise(9, seed) for seed in range(8)) + bytes(MIB)}
    )
    run("save", store, "l", "file")
    run("restore", store, "l", "out")
    assert filecmp.cmp("file", "out/file", shallow=False)
    assert Path("out/file").stat().st_blocks * 512 < 9 * PAGE


@pytest.fixture
def in_memory(monkeypatch):
    """Works on tmpfs if that has room, since a disk is slow to create and delete many files."""
    has_room = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2048 * MIB
    with tempfile.TemporaryDirectory(dir="/dev/shm" if has_room else Path.cwd()) as folder:
        monkeypatch.chdir(folder)
        yield


def test_100000_small_files_need_few_descriptors(store, in_memory):
    folder_count = 10 if SANITIZED else 100
    names = [f"d/{folder}/{file}" for folder in range(folder_count) for file in range(1000)]
    make("d", {str(folder): None for folder in range(folder_count)})
    for name in names:
        with open(name, "wb", buffering=0) as file:
            file.write(name.encode())

    limits = {resource.RLIMIT_NOFILE: 256}
    assert run_json("save", store, "l", "d", limits=limits)["files"] == len(names)
    assert run_json("restore", store, "l", "out", limits=limits)["files"] == len(names)
    for name in names:
        with open(f"out/{name}", "rb", buffering=0) as file:
            assert file.read() == name.encode()


def peak_memory_bytes(*arguments):
    # Through a small parent, since a child's peak starts at its parent's.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(run(*arguments, prefix=[sys.executable, "-c", script]).stdout.split()[-1])


@pytest.mark.skipif(SANITIZED, reason="sanitizers keep memory of their own")
def test_a_large_file_streams_through_bounded_memory(store):
    generator = random.Random(0)
    with open("large", "wb") as file:
        for _ in range(384):
            file.write(generator.randbytes(MIB))
    assert peak_memory_bytes("save", store, "l", "large", "--memory=64M") < 96 * MIB
    assert peak_memory_bytes("restore", store, "l", "out", "--memory=64M") < 96 * MIB
    assert filecmp.cmp("large", "out/large", shallow=False)


def test_offsets_past_4_gib_hold(store):
    with open("sparse", "wb") as file:
        file.seek((4 << 30) + 5)
        file.write(b"far")
    run("save", store, "l", "sparse")
    run("restore", store, "l", "out")
    with open("out/sparse", "rb") as file:
        assert file.read(PAGE) == bytes(PAGE)
        file.seek(4 << 30)
        assert file.read() == bytes(5) + b"far"
