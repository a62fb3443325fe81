"""The program's stated limits, at them and past them, and the system's, under caps."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from program import SANITIZED, refusal, run, run_json, snapshots, start
from test_safetensors import with_header
from trees import MIB, PAGE, largest_file, make, noise

CAPS = {} if SANITIZED else {resource.RLIMIT_DATA: 1024 * MIB, resource.RLIMIT_CPU: 30}
unsanitized = pytest.mark.skipif(SANITIZED, reason="sanitizers need memory and threads")
thorough = pytest.mark.skipif(
    "FLASHSTORE_TEST_THOROUGH" not in os.environ, reason="only with FLASHSTORE_TEST_THOROUGH"
)


def deep_folder(top, length):
    """Opens `top` and folders beneath it, made as needed, that come to a path of that length."""
    os.makedirs(top, exist_ok=True)
    folder, left = os.open(top, os.O_RDONLY), length - len(Path(top).name)
    while left > 0:
        name = "n" * (left - 1 if left <= 256 else 200)
        if name not in os.listdir(folder):
            os.mkdir(name, dir_fd=folder)
        above, folder, left = (
            folder,
            os.open(name, os.O_RDONLY, dir_fd=folder),
            left - len(name) - 1,
        )
        os.close(above)
    return folder


def file_in(folder, name, mode):
    return open(name, mode, opener=lambda name, flags: os.open(name, flags, dir_fd=folder))


def test_a_path_has_4095_bytes(store):
    folder = deep_folder("d", 4095 - 256)
    with file_in(folder, "f" * 255, "wb") as file:
        file.write(b"deep")
    others = make("a", {str(number): b"" for number in range(100)})
    run("save", store, "l", others, "d", limits=CAPS)
    for options in ([], ["--force"]):
        run("restore", store, "l", "out", *options, limits=CAPS)
        with file_in(deep_folder("out/d", 4095 - 256), "f" * 255, "rb") as file:
            assert file.read() == b"deep"
    os.rename("d", "dd")
    assert "too long" in refusal("save", store, "l", "dd", limits=CAPS)


def test_a_lineage_has_255_bytes_and_a_group_65536_ranks(store):
    make(".", {"file": b"x"})
    name = "l" * 255
    run("save", store, name, "file", "--threads=1024", "--memory=64M", limits=CAPS)
    run("restore", store, f"{name}@1", "out", limits=CAPS)
    assert "255" in refusal("restore", store, f"{name}l@1", "out", status=2)
    assert "255" in refusal("save", store, f"{name}l", "file")
    assert "1024" in refusal("list", store, "--threads=1025", status=2)
    assert "64MiB" in refusal("list", store, f"--memory={64 * MIB - 1}", status=2)
    run("save", store, "group", "file", "--rank=65535/65536", "--part=part", limits=CAPS)
    run("save", store, "group", "file", "--rank=0/65537", "--part=part", status=2)


@pytest.mark.parametrize(("header_bytes", "tensors"), [(32 * MIB, 1), (32 * MIB + 1, 0)])
def test_a_safetensors_header_has_32_mib(store, header_bytes, tensors):
    header = b'{"t":{"data_offsets":[0,4]}}'.ljust(header_bytes)
    Path("model").write_bytes(with_header(header, b"data"))
    run("save", store, "l", "model", limits=CAPS)
    assert run_json("list", store)[0]["regions"] == 2 + tensors


@thorough
def test_a_tree_blob_has_1_gib(store):
    folder, entry_bytes = deep_folder("d", 4095 - 7), 17 + 4095
    above = sum(17 + 1 + 201 * depth for depth in range(20)) + 17 + 4095 - 7
    count, rest = divmod((1 << 30) - 16 - above, entry_bytes)
    for number in range(count):
        os.mkdir(f"{number:06}", dir_fd=folder)
    last = deep_folder("e", 1)
    for number in range((rest - 18) // 25):
        os.mkdir(f"{number:06}", dir_fd=last)
    caps = {resource.RLIMIT_DATA: 8192 * MIB, resource.RLIMIT_CPU: 300}
    run("save", store, "l", "d", "e", limits=caps)
    assert 0 <= (1 << 30) - run_json("list", store)[0]["logical_bytes"] < 25
    run("restore", store, "l", "out", "e", limits=caps)
    assert sorted(os.listdir("out/e")) == sorted(os.listdir("e"))
    os.mkdir("e/one more")
    assert "several lineages" in refusal("save", store, "l", "d", "e", limits=caps)


def test_the_holes_of_a_sparse_file_are_not_read(store):
    places = [0, 3 * PAGE - 1, 700 * MIB + 5]
    with open("sparse", "wb") as file:
        for place in places:
            os.pwrite(file.fileno(), noise(5000, place), place)
        file.truncate(1024 * MIB + 7)
    if Path("sparse").stat().st_blocks * 512 > MIB:
        pytest.skip("this file system has no holes")
    # A parent is charged with what its children have read.
    script = (
        "import subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(open('/proc/self/io').readline())"
    )
    saved = run("save", store, "l", "sparse", prefix=[sys.executable, "-c", script], limits=CAPS)
    assert int(saved.stdout.split()[-1]) < 64 * MIB
    run("restore", store, "l", "out", limits=CAPS)
    subprocess.run(["cmp", "sparse", "out/sparse"], check=True)


@pytest.mark.parametrize("folder", ["catalogs", "manifests", "packs"])
def test_an_object_that_claims_terabytes_is_refused_unread(model, store, folder):
    path = largest_file(store / folder)
    stray = path.with_name(path.name[:34] + "0" * 32)
    with stray.open("wb") as file:
        file.seek(4 << 40)
        file.write(path.read_bytes()[-102:])
    for command in ("scrub", "verify"):
        assert stray.name in run(command, store, status=3, limits=CAPS).stdout
    run("key", "export", store, "key")
    run("key", "takeover", store, "key", "--force", "--authority=other", limits=CAPS)
    run("restore", store, "model", "out", "--authority=other", limits=CAPS)


def test_a_key_or_a_part_without_end_is_refused(store):
    assert "too large" in refusal("key", "import", store, "/dev/zero", limits=CAPS)
    assert "too large" in refusal("commit", store, "l", "/dev/zero", limits=CAPS)


@unsanitized
@pytest.mark.parametrize(
    ("limit", "values", "way_out"),
    [
        (resource.RLIMIT_AS, [mib * MIB for mib in (24, 40, 64, 96, 128, 192, 1024)], "ulimit -v"),
        (resource.RLIMIT_NOFILE, [4, 5, 6, 8, 10, 64], "ulimit -n"),
    ],
)
def test_too_low_a_limit_is_named_and_loses_nothing(model, store, limit, values, way_out):
    statuses = []
    for value in values:
        for arguments in (["save", store, "l", model], ["restore", store, "model", f"out{value}"]):
            process = start(*arguments, "--threads=2", limits={limit: value})
            message = process.communicate()[1]
            assert process.returncode == 0 or (process.returncode == 1 and way_out in message)
            statuses.append(process.returncode)
    assert statuses[:2] == [1, 1] and statuses[-2:] == [0, 0]
    assert len(snapshots(store)) == 1 + statuses[::2].count(0)
    run("verify", store)
