"""Choosing what to restore, and what is in its way."""

import os
from pathlib import Path

import pytest
from program import refusal, run, run_json
from trees import files_in, fingerprint, make


@pytest.mark.parametrize("lineage", ["qwen/rank 0", "me@host", "\u00e9t\u00e9@", "run@7", "../x"])
def test_generations_of_any_lineage_are_found(store, lineage):
    for content in (b"first", b"second"):
        run("save", store, lineage, make(".", {"file": content}) / "file")
    for suffix, content in [("@1", b"first"), ("@2", b"second"), ("@latest", b"second")]:
        assert run_json("restore", store, lineage + suffix, suffix)["lineage"] == lineage
        assert files_in(suffix) == {"file": content}
    if lineage == "run@7":
        assert "write run@7@latest" in refusal("restore", store, lineage, "out")
    else:
        assert run_json("restore", store, lineage, "out")["generation"] == 2


@pytest.mark.parametrize(
    ("snapshot", "status"),
    [("model@2", 1), ("other", 1), ("model@0", 2), ("@1", 2), ("model@" + "9" * 20, 2)],
)
def test_a_snapshot_that_is_not_there_creates_nothing(model, store, snapshot, status):
    run("restore", store, snapshot, "out", status=status)
    assert not Path("out").exists()


def test_the_folder_is_created_with_its_parents(model, store):
    run("restore", store, "model", "a b/\u00e9/../c/")
    assert os.listdir("a b/c") == ["model"]
    assert fingerprint("a b/c/model") == fingerprint(model)
    assert "Not a directory" in refusal("restore", store, "model", "model/weights")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["d/a"], ["d/a/one", "d/a/two"]),
        (["./d/a/"], ["d/a/one", "d/a/two"]),
        (["d/a/one", "d/ab", "d/ab"], ["d/a/one", "d/ab"]),
    ],
)
def test_names_pick_files_and_folders(store, names, expected):
    make("d", {"a/one": b"1", "a/two": b"2", "a.txt": b"3", "ab": b"4"}).chmod(0o750)
    run("save", store, "l", "d")
    run("restore", store, "l", "out", *names)
    assert files_in("out") == {name: Path(name).read_bytes() for name in expected}
    assert fingerprint("out/d")["."] == fingerprint("d")["."]


def test_a_name_that_is_not_there_is_refused(model, store):
    assert '"model/weight"' in refusal("restore", store, "model", "out", "model", "model/weight")
    assert not Path("out").exists()


def test_an_existing_file_is_refused_before_anything_is_written(model, store):
    before = fingerprint(make("out", {"model/weights": b"mine"}))
    message = refusal("restore", store, "model", "out")
    assert "out/model/weights" in message and "--force" in message
    assert fingerprint("out") == before


def test_force_replaces_files_and_keeps_the_others(model, store):
    make("out", {"model/weights": b"old", "model/tokens": b"a file", "model/notes": b"mine"})
    run("restore", store, "model", "out", "--force")
    assert files_in("out/model") == {**files_in(model), "notes": b"mine"}
    assert os.listdir("out") == ["model"]


def test_folders_that_exist_are_filled(model, store):
    make("out", {"model/tokens": None})
    run("restore", store, "model", "out")
    assert fingerprint("out/model") == fingerprint(model)


def test_even_force_removes_no_folder(model, store):
    before = fingerprint(make("out", {"model/weights/mine": b"x"}))
    assert "out/model/weights is a folder" in refusal("restore", store, "model", "out", "--force")
    assert fingerprint("out") == before


@pytest.mark.parametrize(
    ("link", "target", "name"),
    [
        (os.symlink, "", "model"),
        (os.symlink, "", "model/tokens"),
        (os.symlink, "weights", "model/weights"),
        (os.symlink, "absent", "model/weights"),
        (os.link, "weights", "model/weights"),
    ],
)
def test_links_in_the_folder_lead_nowhere(model, store, scratch, link, target, name):
    outside = make(scratch / "outside", {"weights": b"precious", "vocabulary": b"precious"})
    before = fingerprint(outside)
    Path("out", name).parent.mkdir(parents=True)
    link(outside / target, Path("out", name))
    assert f"out/{name}" in refusal("restore", store, "model", "out")
    run("restore", store, "model", "out", "--force")
    assert fingerprint("out/model") == fingerprint(model)
    assert fingerprint(outside) == before


def test_a_read_only_folder_serves_if_the_work_is_beneath_it(model, store):
    make("out", {"model": None}).chmod(0o555)
    run("restore", store, "model", "out")
    assert fingerprint("out/model") == fingerprint(model)
    Path("closed").mkdir(0o555)
    assert "Permission denied" in refusal("restore", store, "model", "closed")


def test_a_mount_beneath_the_folder_is_filled(store, small_disk):
    make(".", {"disk/sub/file": b"x", "beside": b"y"})
    run("save", store, "l", "disk", "beside")
    run("restore", store, "l", small_disk.path.parent, prefix=small_disk.prefix)
    assert files_in(small_disk.view) == {"sub/file": b"x"}
    assert files_in(small_disk.path.parent) == {"beside": b"y"}
