"""Looking at snapshots."""

import os
import shutil

from program import run, run_json, snapshots
from trees import PAGE, make, noise


def test_list_shows_snapshots_by_lineage_and_generation(store):
    assert run_json("list", store) == []
    make(".", {"file": b"x"})
    for lineage in ["b", "a/\u00e9 1", "b"]:
        run("save", store, lineage, "file")
    assert snapshots(store) == [("a/\u00e9 1", 1), ("b", 1), ("b", 2)]
    assert [item["generation"] for item in run_json("list", store, "b")] == [1, 2]
    assert [line.split()[-1] for line in run("list", store, "b").stdout.splitlines()[1:]] == [
        "b@1",
        "b@2",
    ]
    assert '"c" has no snapshots' in run("list", store, "c").stderr


def test_list_shows_a_snapshots_files(store):
    folder = make("d", {"file": bytes(1536)})
    (folder / "file").chmod(0o640)
    os.utime(folder / "file", (0, 10**9))
    run("save", store, "l", folder)
    top, file = run_json("list", store, "l@latest")
    assert (top["name"], top["type"]) == ("d", "folder")
    assert file == {
        "lineage": "l",
        "generation": 1,
        "name": "d/file",
        "type": "file",
        "bytes": 1536,
        "permissions": "0640",
        "modified": "2001-09-09T01:46:40Z",
    }
    last_line = run("list", store, "l@1").stdout.splitlines()[-1]
    assert last_line.split() == ["file", "0640", "1.5", "KiB", "2001-09-09T01:46:40Z", "d/file"]
    run("list", store, "l@2", status=1)


def test_diff_shows_every_kind_of_change(store):
    names = ["same", "edited", "shrunk", "removed", "mode", "time", "kind/file"]
    folder = make("d", {name: noise(4 * PAGE) for name in names})
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (0, 0))
    run("save", store, "l", folder)

    with open("d/edited", "r+b") as file:
        file.seek(PAGE + 1)
        file.write(b"edit")
    os.truncate("d/shrunk", PAGE)
    os.unlink("d/removed")
    os.chmod("d/mode", 0o751)
    os.utime("d/time", ns=(0, 1))
    shutil.rmtree("d/kind")
    make(folder, {"added": b"12345", "kind": b""})
    os.utime(folder, (0, 0))
    run("save", store, "l", folder)

    result = run_json("diff", store, "l@1", "l@2")
    changes = [
        (c["name"], c["change"], c["changed_bytes"], c["metadata"]) for c in result["changes"]
    ]
    assert changes == [
        ("d/added", "added", 5, []),
        ("d/edited", "changed", PAGE, ["modified"]),
        ("d/kind", "removed", 0, []),
        ("d/kind", "added", 0, []),
        ("d/kind/file", "removed", 0, []),
        ("d/mode", "metadata", 0, ["permissions"]),
        ("d/removed", "removed", 0, []),
        ("d/shrunk", "changed", 0, ["modified"]),
        ("d/time", "metadata", 0, ["modified"]),
    ]
    assert result["changed_bytes"] == PAGE + 5

    lines = [" ".join(line.split()) for line in run("diff", store, "l@1", "l").stdout.splitlines()]
    assert "changed 64.0 KiB d/edited" in lines
    assert "changed 0 B d/shrunk (size 256.0 KiB to 64.0 KiB)" in lines
    assert "metadata - d/time (modification time)" in lines


def test_diff_works_across_lineages(model, store):
    run("save", store, "copy", model)
    assert run("diff", store, "model@1", "copy@1").stdout == "No differences.\n"
    run("diff", store, "model@1", "copy@2", status=1)
