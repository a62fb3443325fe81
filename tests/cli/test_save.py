"""What save takes, and what it refuses."""

import os
import socket
from pathlib import Path

import pytest
from pauses import paused_opening
from program import finish, names_in, needs_backend, refusal, run, run_json, snapshots
from trees import PAGE, files_in, make, noise


@pytest.mark.parametrize(
    ("folder", "path"),
    [
        (".", "a b/mod\u00e8le"),
        (".", "a b/mod\u00e8le/"),
        (".", "./a b//mod\u00e8le///"),
        (".", "a b/mod\u00e8le/."),
        (".", "a b/mod\u00e8le/sub/.."),
        ("a b/mod\u00e8le", "."),
        ("a b/mod\u00e8le", "./"),
        ("a b/mod\u00e8le/sub", ".."),
    ],
)
def test_a_path_is_stored_under_its_last_component(store, folder, path):
    make("a b/mod\u00e8le", {"sub/file": b"x"})
    run("save", store, "l", path, cwd=folder)
    assert names_in(store, "l@1") == ["mod\u00e8le", "mod\u00e8le/sub", "mod\u00e8le/sub/file"]


def test_two_paths_with_one_last_component_are_refused(store):
    make(".", {"a/config": b"1", "b/config": b"2"})
    message = refusal("save", store, "l", "a/config", "b/config")
    assert "a/config" in message and "b/config" in message
    assert "no last component" in refusal("save", store, "l", "/")
    assert snapshots(store) == []


def test_a_second_save_stores_only_what_changed(model, store):
    with open(model / "weights", "r+b") as file:
        file.seek(7 * PAGE)
        file.write(b"changed")
    result = run_json("save", store, "model", model)
    assert (result["generation"], result["files"], result["folders"]) == (2, 3, 2)
    assert PAGE < result["added_bytes"] < 1.5 * PAGE


def test_links_are_followed_as_in_a_hugging_face_cache(store):
    cache = make("cache", {"blobs/1f2e": noise(PAGE + 1), "snapshots/main": None, "extra/a": b"a"})
    (cache / "snapshots/main/model.bin").symlink_to("../../blobs/1f2e")
    (cache / "snapshots/main/first").symlink_to("../../extra")
    (cache / "snapshots/main/second").symlink_to("first")
    Path("current").symlink_to("cache/snapshots/main")
    run("save", store, "l", "current")
    run("restore", store, "l", "out")
    expected = {"model.bin": noise(PAGE + 1), "first/a": b"a", "second/a": b"a"}
    assert files_in("out/current") == expected
    assert not any(path.is_symlink() for path in Path("out").rglob("*"))


def bind_socket(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (lambda path: os.symlink("bad", path), "loop"),
        (lambda path: os.symlink("..", path), "loop"),
        (lambda path: os.symlink("nothing", path), "dangling"),
        (lambda path: os.symlink("/dev/zero", path), "device"),
        (lambda path: os.symlink("/proc/self/status", path), "size of 0"),
        (os.mkfifo, "pipe"),
        (bind_socket, "socket"),
        (lambda path: os.mkdir(path, 0), "Permission denied"),
        (lambda path: (Path(path).write_text("x"), os.chmod(path, 0)), "Permission denied"),
    ],
)
def test_what_cannot_be_saved_is_named(store, create, cause):
    make("d", {"sub/good": b"x"})
    create("d/sub/bad")
    for path in ["d", "d/sub/bad"]:
        message = refusal("save", store, "l", path)
        assert "d/sub/bad" in message and cause in message
    assert snapshots(store) == []


def rewrite_and_hide_it(path):
    before = path.stat()
    # Some file systems' clocks move only every few milliseconds.
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        with path.open("r+b") as file:
            file.write(path.read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_with(create):
    def replace(path):
        create(Path("replacement"))
        os.rename("replacement", path)

    return replace


@pytest.mark.parametrize("name", ["a-read-already", "z-not-yet-read"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: os.truncate(path, 4 * PAGE), "changed size"),
        (lambda path: os.truncate(path, 1), "changed size"),
        (rewrite_and_hide_it, "was modified"),
        (replace_with(lambda path: path.write_bytes(noise(2 * PAGE))), "was replaced"),
        (replace_with(os.mkfifo), "was replaced"),
        (os.unlink, "was removed"),
    ],
)
def test_a_file_that_changes_meanwhile_commits_nothing(store, name, change, cause):
    folder = make("d", {name: noise(2 * PAGE), "middle": b"x"})
    with paused_opening("d/middle", "save", store, "l", "d", "--threads=1") as process:
        change(folder / name)
    assert f"d/{name} {cause}" in finish(process, status=1).stderr
    assert snapshots(store) == []


def test_a_file_that_ends_early_commits_nothing(store):
    make(".", {"file": noise(PAGE)})
    short = "/sys/kernel/mm/transparent_hugepage/enabled"
    if not os.path.exists(short):
        pytest.skip(f"there is no {short}, which holds less than its size says")
    assert f"{short}: like files in /proc and /sys, it does not have the size" in refusal(
        "save", store, "l", "file", short
    )
    assert snapshots(store) == []


@pytest.mark.parametrize(
    "location",
    [
        "d/the store",
        "file://{scratch}/d/the store",
        "file://{scratch}/d/the%20store",
        pytest.param("rocksdb://d/the store", marks=needs_backend("rocksdb")),
    ],
)
def test_the_store_and_the_keys_are_left_out(scratch, monkeypatch, location):
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", "d/keys")
    location = location.format(scratch=scratch)
    make("d", {"file": b"x"})
    run("init", location)
    Path("d/link").symlink_to(next(path for path in (scratch / "d/keys").iterdir()))
    notes = run("save", location, "l", "d").stderr
    assert names_in(location, "l@1") == ["d", "d/file"]
    assert all(f"leaving out d/{name}" in notes for name in ["the store", "keys", "link"])


def test_a_path_in_the_store_or_the_authority_is_refused(model, store, tmp_path):
    for root, cause in [(store, "the store itself"), (tmp_path / "authority", "keys")]:
        for path in [root, next(root.iterdir())]:
            assert cause in refusal("save", store, "l", path)
    assert snapshots(store) == [("model", 1)]


@pytest.mark.parametrize("lineage", ["l@1", "l@0", "l@latest", "@1"])
def test_no_lineage_is_created_that_reads_as_a_snapshot(store, lineage):
    assert "reads as a snapshot" in refusal("save", store, lineage, make("d", {}), status=2)
    assert snapshots(store) == []
