"""Forgetting snapshots, and getting their space back."""

import os
import shutil
from pathlib import Path

import pytest
from program import refusal, run, run_json, snapshots
from trees import PAGE, files_in, make, noise


def save_versions(store, count, **options):
    for _ in range(count):
        run("save", store, "l", make("d", {"file": os.urandom(3 * PAGE)}), **options)


def test_forget_takes_one_generation_or_all_but_some(store):
    save_versions(store, 5)
    assert run_json("forget", store, "l@3")["forgotten"] == [{"lineage": "l", "generation": 3}]
    assert "was forgotten" in refusal("restore", store, "l@3", "out")
    assert "nothing to forget" in run("forget", store, "l", "--keep-within", "1h").stdout
    assert "Forgot l@1.\nForgot l@2.\n" in run("forget", store, "l", "--keep", "2").stdout
    run("save", store, "l", "d", "--keep=2")
    assert snapshots(store) == [("l", 5), ("l", 6)]
    run("forget", store, "l", "--keep", "0")
    assert run_json("gc", store, "--now")["live_bytes"] == 0
    assert run_json("save", store, "l", "d")["generation"] == 7


@pytest.mark.parametrize(
    "arguments",
    [
        ["forget", "store", "model"],
        ["forget", "store", "model@1", "--keep", "0"],
        ["forget", "store", "model", "--keep", "-1"],
        ["save", "store", "model", "model", "--keep", "0"],
        *(["forget", "store", "model", "--keep-within", time] for time in ("7", "0s", "6M", "1mo")),
    ],
)
def test_an_unclear_forget_forgets_nothing(model, store, arguments):
    refusal(*arguments, status=2)
    assert snapshots(store) == [("model", 1)]


def test_the_highest_generation_is_no_wildcard(model, store):
    assert "no snapshot" in refusal("forget", store, f"model@{2**64 - 1}")


@pytest.mark.parametrize("time", ["90s", "30 min", "1.5h", "7 days", "1h30m", "2W"])
def test_times_are_read_as_people_type_them(store, time):
    run("gc", store, "--grace", time)


def test_gc_never_deletes_what_is_not_the_stores(model, store):
    others = {".DS_Store": b"x", "lost+found/1": b"y", "packs/notes.txt": b"z", "kv/a/b": b"kv"}
    make(store, others)
    run("forget", store, "model@1")
    assert run_json("gc", store, "--now")["deleted_bytes"] > 40 * PAGE
    assert others.items() <= files_in(store).items()


def test_puts_that_land_long_after_they_timed_out_are_harmless(store):
    save_versions(store, 2)
    late = files_in(store)
    run("forget", store, "l@1")
    run("gc", store, "--now")
    tidy = set(files_in(store))
    make(store, late)
    assert snapshots(store) == [("l", 2)]
    run("verify", store)
    run("gc", store, "--now")
    changed = set(files_in(store)) ^ tidy
    assert all(name.startswith(("catalogs/", "notes/done-")) for name in changed)
    assert len(list(store.glob("notes/*"))) == 1


def test_gc_stops_at_objects_of_another_authority(model, store):
    run("init", "other")
    run("save", "other", "model", model)
    (pack,) = Path("other/packs").iterdir()
    pack.rename(store / "packs" / pack.name)
    run("forget", store, "model@1")
    before = files_in(store)
    assert pack.name in refusal("gc", store, "--now")
    assert files_in(store) == before


def test_gc_stops_if_its_authority_is_an_old_copy(model, store):
    shutil.copytree(os.environ["FLASHSTORE_AUTHORITY"], "old")
    save_versions(store, 3)
    for catalog in store.glob("catalogs/*-0000000000000003-*"):
        catalog.unlink()
    assert "older than the store" in refusal("gc", store, "--now", "--authority=old", status=4)


def test_gc_stops_where_damage_hides_what_is_in_use(model, store):
    (manifest,) = (store / "manifests").iterdir()
    manifest.rename("aside")
    before = files_in(store)
    assert "model@1" in refusal("gc", store, "--now", status=3)
    (note,) = (store / "notes").glob("lost-*")
    assert files_in(store) == before | {f"notes/{note.name}": b""}


def test_gc_moves_no_rot_into_a_new_pack(model, store):
    (pack,) = (store / "packs").iterdir()
    whole = pack.read_bytes()
    run("save", store, "other", make("d", {"file": noise(PAGE + 5)}))
    pack.write_bytes(whole[: 5 * PAGE] + bytes(8) + whole[5 * PAGE + 8 :])
    assert pack.name in refusal("gc", store, "--now", status=3)
    pack.write_bytes(whole)
    run("gc", store, "--now")
    run("verify", store)
    assert len(list((store / "packs").iterdir())) == 1


def fill(disk):
    with pytest.raises(OSError, match="No space"), open(disk.view / "filler", "ab", 0) as filler:
        while True:
            filler.write(bytes(4096))


def test_forget_and_gc_free_space_on_a_full_disk(small_disk):
    store, inside = small_disk.path / "store", {"prefix": small_disk.prefix}
    run("init", store, **inside)
    save_versions(store, 30, **inside)
    fill(small_disk)
    assert "No space" in refusal("save", store, "l", make("big", {"f": noise(40 * PAGE)}), **inside)
    fill(small_disk)
    for generation in range(1, 29):
        run("forget", store, f"l@{generation}", **inside)
    fill(small_disk)
    assert run_json("gc", store, **inside)["deleted_bytes"] > 28 * 3 * PAGE
    assert len(list((small_disk.view / "store" / "reserve").iterdir())) == 1
    save_versions(store, 1, **inside)
    run("verify", store, **inside)


def test_retention_keeps_a_small_disk_from_filling(small_disk):
    store, inside = small_disk.path / "store", {"prefix": small_disk.prefix}
    run("init", store, **inside)
    size = shutil.disk_usage(small_disk.view).free // 5
    for _ in range(12):
        run("save", store, "l", make("d", {"file": os.urandom(size)}), "--keep=3", **inside)
    assert len(list((small_disk.view / "store" / "packs").iterdir())) == 3
    run("verify", store, **inside)


def test_a_save_makes_room_on_a_full_disk(small_disk):
    store, inside = small_disk.path / "store", {"prefix": small_disk.prefix}
    run("init", store, **inside)
    save_versions(store, 4, **inside)
    for generation in range(1, 4):
        run("forget", store, f"l@{generation}", **inside)
    fill(small_disk)
    run("save", store, "l", make("d", {"file": os.urandom(4 * PAGE)}), **inside)
    run("verify", store, **inside)


def test_gc_repacks_in_small_rounds_where_there_is_little_room(small_disk):
    store, inside = small_disk.path / "store", {"prefix": small_disk.prefix}
    run("init", store, **inside)
    for name in "abcdef":
        kept = os.urandom(8 * PAGE)
        run("save", store, name, make(name, {"file": kept + os.urandom(8 * PAGE)}), **inside)
        run("save", store, name, make(name, {"file": kept}), **inside)
        run("forget", store, f"{name}@1", **inside)
    (small_disk.view / "room").write_bytes(bytes(10 * PAGE))
    fill(small_disk)
    assert run_json("gc", store, "--now", **inside)["lacked_space"]
    (small_disk.view / "room").unlink()
    assert run_json("gc", store, "--now", **inside)["unused_bytes"] < 3 * PAGE
    run("verify", store, **inside)
