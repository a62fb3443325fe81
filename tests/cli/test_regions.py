"""Snapshots that a program saved through the library, and the tree blob's bytes."""

import os
import struct
import subprocess
from pathlib import Path

import pytest
from program import BUILD, refusal, run, run_json
from trees import MIB, PAGE, files_in, noise

TREE_BLOB = "/flashstore/tree"
FILE, FOLDER = 1, 2


def save_regions(store, regions, blobs=None, lineage="l"):
    arguments = []
    for kind, items in [("host", regions), ("blob", blobs or {})]:
        for name, content in items.items():
            path = Path(f"input{len(arguments)}")
            path.write_bytes(content)
            arguments += [kind, name, path]
    subprocess.run([BUILD / "tests/bin/save_regions", store, lineage, *arguments], check=True)


def entry(path, kind=FOLDER, permissions=0o755, seconds=0, nanoseconds=0):
    return struct.pack("<BHqIH", kind, permissions, seconds, nanoseconds, len(path)) + path


def pieces(*names):
    return struct.pack("<I", len(names)) + b"".join(struct.pack("<H", len(n)) + n for n in names)


def tree_blob(*entries, version=1, count=None):
    header = struct.pack("<8sII", b"FLSHTREE", version, count or len(entries))
    return header + b"".join(entries)


def test_each_region_and_blob_becomes_a_private_file(store):
    regions = {"layers/0/weight": noise(3 * PAGE + 1), "kv": bytes(PAGE), "none": b""}
    blobs = {"engine state": noise(9 * MIB, 1), "nothing": b""}
    save_regions(store, regions, blobs)
    listed = {item["name"]: item["type"] for item in run_json("list", store, "l@1")}
    assert listed == dict.fromkeys(regions, "host") | dict.fromkeys(blobs, "blob")

    run("restore", store, "l", "out")
    assert files_in("out") == regions | blobs
    assert all(path.stat().st_mode & 0o077 == 0 for path in Path("out").rglob("*"))
    run("restore", store, "l", "some", "layers", "nothing")
    assert sorted(files_in("some")) == ["layers/0/weight", "nothing"]


def test_hostile_names_are_mapped_into_the_folder(store, scratch):
    mapped = {
        "../x": "..%2Fx",
        "a/../../y%": "a%2F..%2F..%2Fy%25",
        "..": "%2E%2E",
        ".": "%2E",
        "b//c": "b%2F%2Fc",
        "d/": "d%2F",
        f"{scratch}/z": f"{scratch}/z".replace("/", "%2F"),
    }
    save_regions(store, {name: name.encode() for name in mapped})
    before = set(os.listdir())
    notes = run("restore", store, "l", "out").stderr
    assert files_in("out") == {path: name.encode() for name, path in mapped.items()}
    assert set(os.listdir()) == before | {"out"}
    assert all(f'"{name}"' in notes for name in mapped)


@pytest.mark.parametrize("names", [("a", "a/b"), ("a", "a/b/c"), ("../x", "..%2Fx")])
def test_clashing_names_are_refused_together_and_restore_apart(store, names):
    save_regions(store, {"a-between": b"x"} | {name: name.encode() for name in names})
    message = refusal("restore", store, "l", "out")
    assert all(f'"{name}"' in message for name in names)
    assert not Path("out").exists()
    for number, name in enumerate(names):
        run("restore", store, "l", f"out{number}", name)
        assert list(files_in(f"out{number}").values()) == [name.encode()]


@pytest.mark.parametrize("name", ["a/" + "n" * 256, "/" * 100])
def test_an_overlong_name_is_refused_by_name(store, name):
    save_regions(store, {name: b"x", "n" * 255: b"y"})
    assert f'"{name}" is too long' in refusal("restore", store, "l", "out")
    run("restore", store, "l", "out", "n" * 255)
    assert files_in("out") == {"n" * 255: b"y"}


def test_a_tree_blob_written_from_the_manual_is_understood(store):
    blob = tree_blob(entry(b"d", FOLDER, 0o750, -5), entry(b"d/f", FILE, 0o640, 10**9, 7))
    save_regions(store, {"d/f": b"x"}, {TREE_BLOB: blob})
    run("restore", store, "l", "out")
    found = [(status.st_mode, status.st_mtime_ns) for status in map(os.stat, ["out/d", "out/d/f"])]
    assert found == [(0o40750, -5 * 10**9), (0o100640, 10**18 + 7)]


@pytest.mark.parametrize(
    "blob",
    [
        b"",
        b"NOTATREE" + bytes(8),
        tree_blob(entry(b"d"))[:-1],
        tree_blob(entry(b"d"))[:20],
        tree_blob(entry(b"d")) + b"x",
        tree_blob(entry(b"d"), count=2**32 - 1),
        tree_blob(entry(b"../d")),
        tree_blob(entry(b"/d")),
        tree_blob(entry(b"")),
        tree_blob(entry(b"d\0e")),
        tree_blob(entry(b"d/" * 2048 + b"d")),
        tree_blob(entry(b"e"), entry(b"d")),
        tree_blob(entry(b"d"), entry(b"d")),
        tree_blob(entry(b"d", kind=4)),
        tree_blob(entry(b"region", kind=3) + pieces(b"region")),
        tree_blob(entry(b"region", kind=3) + b"\xff" * 4),
        tree_blob(entry(b"d", permissions=0o10000)),
        tree_blob(entry(b"d", nanoseconds=10**9)),
        tree_blob(entry(b"region")),
    ],
    ids=lambda blob: blob[8:40].hex(),
)
def test_a_malformed_tree_blob_is_refused(store, blob):
    save_regions(store, {"region": b"x"}, {TREE_BLOB: blob})
    run("restore", store, "l", "out", status=3)
    assert not Path("out").exists()


def test_a_file_in_pieces_written_from_the_manual_is_understood(store):
    blob = tree_blob(entry(b"f", 3) + pieces(b"/flashstore/pieces/z", b"/flashstore/pieces/a"))
    regions = {"f": b"1", "/flashstore/pieces/z": b"23", "/flashstore/pieces/a": b"4"}
    save_regions(store, regions, {TREE_BLOB: blob})
    run("restore", store, "l", "out")
    assert files_in("out") == {"f": b"1234"}


@pytest.mark.parametrize("names", [(b"a", b"absent"), (b"a", b"a")])
def test_a_piece_that_is_missing_or_used_twice_is_refused(store, names):
    blob = tree_blob(entry(b"f", 3) + pieces(*(b"/flashstore/pieces/" + name for name in names)))
    save_regions(store, {"f": b"1", "/flashstore/pieces/a": b"2"}, {TREE_BLOB: blob})
    assert "no usable" in refusal("restore", store, "l", "out", status=3)


def test_a_tree_blob_of_a_later_version_asks_for_a_newer_release(store):
    save_regions(store, {"region": b"x"}, {TREE_BLOB: tree_blob(version=2)})
    assert "newer flashstore" in refusal("restore", store, "l", "out")


def test_a_programs_lineage_that_ends_like_a_generation_is_saved_to_and_read(store):
    save_regions(store, {"region": b"x"}, lineage="run@7")
    Path("file").write_bytes(b"y")
    assert run_json("save", store, "run@7", "file")["generation"] == 2
    assert "write run@7@latest" in refusal("restore", store, "run@7", "out")
    run("restore", store, "run@7@latest", "out")
    assert files_in("out") == {"file": b"y"}
