"""Copying to another store, and the snapshots of several ranks."""

import os
import signal
from pathlib import Path

import pytest
from program import finish, refusal, run, run_json, snapshots, start, wait_until
from trees import MIB, PAGE, files_in, fingerprint, make


def only_pack(store):
    (pack,) = Path(store, "packs").iterdir()
    return pack


def test_a_replica_gets_the_same_ciphertext_and_a_fresh_store_does_not(model, store):
    assert not run_json("copy", store, "replica", "model")["was_resealed"]
    run("init", "fresh", "--authority=other")
    assert run_json("copy", store, "fresh", "model@1", "--to-authority=other")["was_resealed"]
    some = only_pack(store).read_bytes()[5 * PAGE : 6 * PAGE]
    assert some in only_pack("replica").read_bytes()
    assert some[:32] not in only_pack("fresh").read_bytes()
    assert run_json("list", "replica")[0]["time"] == run_json("list", store)[0]["time"]
    run("restore", "replica", "model", "a")
    run("restore", "fresh", "model", "b", "--authority=other")
    assert fingerprint("a/model") == fingerprint("b/model") == fingerprint(model)
    assert "there already" in run("copy", store, "replica", "model").stdout


def test_a_mistyped_lineage_creates_no_store(model, store):
    assert "no lineage" in refusal("copy", store, "replica", "modle")
    assert not Path("replica").exists()


def test_rot_is_not_copied_and_a_replica_heals_it(model, store):
    run("copy", store, "replica", "model")
    with only_pack(store).open("r+b") as pack:
        pack.seek(5 * PAGE)
        pack.write(bytes(8))
    assert only_pack(store).name in refusal("copy", store, "second", "model", status=3)
    assert snapshots("second") == []
    run("repair", store)
    assert run_json("copy", "replica", store, "model")["sent_bytes"] < 2 * PAGE
    run("verify", store)


def test_a_killed_copy_goes_on_where_it_was(store):
    run("save", store, "l", make("d", {"file": os.urandom(200 * MIB)}))
    process = start("copy", store, "replica", "l", "--memory=64M")
    # The third catalog is written once the second, which lists the first pack, is committed.
    wait_until(lambda: any(Path("replica/catalogs").glob("*-0000000000000002-*")), process)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert run_json("copy", store, "replica", "l")["sent_bytes"] < 190 * MIB
    run("verify", "replica")


def test_follow_copies_new_snapshots_until_it_is_stopped(model, store):
    process = start("copy", store, "replica", "model", "--follow", "--keep=1")
    assert process.stdout.readline().startswith("model@1 is copied")
    run("save", store, "model", model)
    assert process.stdout.readline().startswith("model@2 is copied")
    process.terminate()
    finish(process)
    assert snapshots("replica") == [("model", 2)]


def test_ranks_are_committed_copied_and_forgotten_together(store):
    shards = [make(f"{rank}/shard", {"weights": os.urandom(PAGE + rank)}) for rank in range(2)]
    savers = [
        start("save", store, "tp", shard, f"--rank={rank}/2", f"--part={rank}.part")
        for rank, shard in enumerate(shards)
    ]
    assert all("part of tp" in finish(saver).stdout for saver in savers)
    assert "has 2 ranks" in refusal("commit", store, "tp", "0.part")
    assert snapshots(store) == []
    assert run_json("commit", store, "tp", "1.part", "0.part")["generation"] == 1

    run("copy", store, "replica", "tp")
    assert run_json("list", "replica")[0]["ranks"] == 2
    assert "--rank" in refusal("restore", "replica", "tp", "out", status=2)
    assert "name the generation" in refusal("restore", "replica", "tp", "out", "--rank=0", status=2)
    for rank, shard in enumerate(shards):
        run("restore", "replica", "tp@1", f"out{rank}", f"--rank={rank}")
        assert files_in(f"out{rank}/shard") == files_in(shard)
    assert run_json("diff", store, "tp@1", "tp@1", "--rank=1")["status"] == "ok"

    refusal("save", store, "tp", "gone", "--rank=1/2", "--part=1.part")
    assert "it is empty" in refusal("commit", store, "tp", "0.part", "1.part")
    run("forget", store, "tp@1")
    assert run_json("gc", store, "--now")["live_bytes"] == 0


@pytest.mark.parametrize("size", [1, 28, PAGE])
@pytest.mark.parametrize(
    ("saved", "part"), [("shard/a", "shard/a"), ("shard", "shard/a"), ("shard/b", "shard/a")]
)
def test_a_part_replaces_no_file_of_the_users(store, saved, part, size):
    before = files_in(make("shard", {"a": os.urandom(size), "b": b"b"}))
    assert "is not a part" in refusal("save", store, "tp", saved, "--rank=0/1", "--part", part)
    assert files_in("shard") == before


def test_a_part_replaces_neither_a_folder_nor_an_object_of_the_store(model, store):
    for path in (model, only_pack(store)):
        assert "is not a part" in refusal("save", store, "tp", model, "--rank=0/1", "--part", path)
    run("verify", store)


def test_a_part_replaces_an_earlier_one_or_an_empty_file(model, store):
    Path("part").touch()
    for generation in (1, 2):
        run("save", store, "tp", model, "--rank=0/1", "--part=part")
        assert run_json("commit", store, "tp", "part")["generation"] == generation
