"""The command line on a store in RocksDB."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest
from program import needs_backend, refusal, run, run_json, snapshots
from trees import PAGE, fingerprint, make, noise

pytestmark = needs_backend("rocksdb")

STORE = "rocksdb://my db"


@pytest.fixture
def saved():
    run("init", STORE)
    folder = make("model", {"weights": noise(40 * PAGE + 17), "config.json": b"{}"})
    run("save", STORE, "model", folder)
    return folder


def test_a_folder_comes_back_under_another_spelling(saved, scratch):
    run("restore", f"RocksDB://{scratch}/my db/", "model", "out")
    assert fingerprint("out/model") == fingerprint(saved)
    assert run_json("stat", STORE)["storage"] == "RocksDB"
    run("verify", STORE)
    run("scrub", STORE)


def test_gc_gives_the_space_back(saved):
    run("save", STORE, "large", make("large", {"weights": noise(200 * PAGE, seed=2)}))
    before = sum(path.stat().st_size for path in Path("my db").iterdir())
    run("forget", STORE, "large@1")
    run("gc", STORE, "--now")
    assert sum(path.stat().st_size for path in Path("my db").iterdir()) < before - 199 * PAGE
    run("verify", STORE)


def test_a_second_process_is_told_who_has_the_database(saved):
    with Path("my db/flashstore.lock").open("r+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        for command in (["list", STORE], ["save", STORE, "model", saved]):
            assert f"in use by process {os.getpid()}" in refusal(*command)
    assert snapshots(STORE) == [("model", 1)]


def test_a_flipped_bit_is_damage(saved):
    blob = max(Path("my db").glob("*.blob"), key=lambda path: path.stat().st_size)
    data = bytearray(blob.read_bytes())
    data[len(data) // 2] ^= 1
    blob.write_bytes(data)
    for command in (["verify", STORE], ["scrub", STORE], ["restore", STORE, "model", "out"]):
        run(*command, status=3)


def test_an_old_copy_of_the_database_is_a_rollback(saved):
    shutil.copytree("my db", "old")
    run("save", STORE, "model", saved)
    shutil.rmtree("my db")
    shutil.move("old", "my db")
    run("list", STORE, status=4)


def test_the_folder_without_its_scheme_is_not_taken_for_an_empty_place(saved):
    before = fingerprint("my db")
    assert "rocksdb://" in refusal("list", "my db")
    assert fingerprint("my db") == before
