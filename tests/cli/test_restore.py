"""Choosing what to restore, and what is in its way."""

import os
import shutil
from pathlib import Path

import pytest
from pauses import Terminal
from program import finish, refusal, run, run_json, start, wait_until
from trees import MIB, PAGE, files_in, fingerprint, make, noise


@pytest.mark.parametrize("lineage", ["qwen/rank 0", "me@host", "\u00e9t\u00e9@", "../x"])
def test_generations_of_any_lineage_are_found(store, lineage):
    for content in (b"first", b"second"):
        run("save", store, lineage, make(".", {"file": content}) / "file")
    for suffix, content in [("@1", b"first"), ("@2", b"second"), ("@latest", b"second")]:
        assert run_json("restore", store, lineage + suffix, suffix)["lineage"] == lineage
        assert files_in(suffix) == {"file": content}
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


@pytest.mark.parametrize("name", ["store", "authority", "link"])
def test_an_old_copy_never_replaces_the_store_or_the_authority(store, tmp_path, name):
    os.symlink(tmp_path / "authority", "link")
    live = tmp_path / name if name == "authority" else Path(name)
    shutil.copytree(live, f"copies/{name}")
    run("save", store, "l", f"copies/{name}")
    before = files_in(tmp_path)
    assert "nothing was restored" in refusal("restore", store, "l", live.parent, "--force")
    assert files_in(tmp_path) == before and os.path.islink("link")


@pytest.mark.parametrize("folder", ["store", "store/packs", "store/new/new", "../authority/new"])
def test_a_folder_in_the_store_or_the_authority_is_refused(model, store, tmp_path, folder):
    before = fingerprint(tmp_path)
    assert "lies in" in refusal("restore", store, "model", folder, "--force")
    assert fingerprint(tmp_path) == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_someone_elses_folder_is_refused_before_anything_is_replaced(store, mode):
    run("save", store, "l", make("d", {"a/f": b"new", "z/f": b"new"}))
    make("out", {"d/a/f": b"old", "d/z/f": b"old"})
    os.chmod("out/d/z", mode)
    for path in ("out/d/z", "out/d/z/f"):
        os.chown(path, 1234, 1234)
    before = fingerprint("out")
    assert "out/d/z/f cannot be replaced" in refusal("restore", store, "l", "out", "--force")
    assert fingerprint("out") == before


def test_a_restored_folder_is_never_taken_for_a_workspace(model, store):
    name = ".flashstore-partial-0123456789abcdef"
    os.symlink("lock.file", make(name, {"lock.file": b"", "mine": b"x"}) / "lock")
    run("save", store, "l", name)
    run("restore", store, "l", "out")
    run("restore", store, "model", "out")
    assert files_in(f"out/{name}") == files_in(name)
    assert "another restore" in refusal("restore", store, "l", ".", "--force")


def restore_while_it_is_superseded(store, snapshot):
    """The restore is held at its first report, and the next save forgets its snapshot."""
    run("save", store, "l", make("d", {"both": noise(128 * MIB, 1), "old": noise(PAGE, 2)}))
    terminal = Terminal()
    terminal.stop()
    process = start("restore", store, snapshot, "out", "--memory=64M", stderr=terminal.device)
    wait_until(lambda: list(Path("out").glob(".flashstore-partial-*/lock")), process)
    os.unlink("d/old")
    make("d", {"both": noise(5 * PAGE, 3), "new": b"x"})
    run("save", store, "l", "d", "--keep=1")
    run("gc", store, "--now")
    return process, terminal.read_to_end()


@pytest.mark.parametrize("snapshot", ["l", "l@latest"])
def test_a_restore_of_the_newest_follows_a_writer_that_forgets_it(store, snapshot):
    process, messages = restore_while_it_is_superseded(store, snapshot)
    assert "l@2" in finish(process).stdout and "l@1 was forgotten" in messages
    assert fingerprint("out/d") == fingerprint("d") and os.listdir("out") == ["d"]


def test_a_restore_of_a_numbered_generation_does_not(store):
    process, messages = restore_while_it_is_superseded(store, "l@1")
    finish(process, status=1)
    assert "l@1" in messages and os.listdir("out") == []
