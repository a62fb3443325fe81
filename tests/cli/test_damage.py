"""Stores that were tampered with, rolled back or swapped."""

import os
import shutil

import pytest
from program import refusal, run, run_json
from trees import PAGE, files_in, fingerprint, flip_middle_byte, largest_file, make, noise

EVERY_KEYED_COMMAND = [
    ["save", "store", "model", "model"],
    ["restore", "store", "model@1", "out"],
    ["list", "store"],
    ["diff", "store", "model@1", "model@1"],
    ["stat", "store"],
    ["verify", "store"],
]


def cut_short(path):
    path.chmod(0o600)
    os.truncate(path, path.stat().st_size // 2)


def test_a_sound_store_passes_both_checks_whatever_strays_it_has(model, store):
    make(store, {".DS_Store": b"x", "lost+found": None})
    verified = run_json("verify", store)
    assert (verified["status"], verified["problems"], verified["snapshots"]) == ("ok", [], 1)
    assert verified["pages"] > 40
    assert run_json("scrub", store)["bytes"] > 40 * PAGE
    assert "Verified 1 snapshot:" in run("verify", store).stdout


@pytest.mark.parametrize("damage", [flip_middle_byte, cut_short, os.unlink])
def test_verify_names_the_object_and_the_snapshots_it_affects(model, store, damage):
    pack = largest_file(store)
    run("save", store, "other", make("other", {"file": noise(PAGE, 9)}))
    damage(pack)

    text = run("verify", store, status=3).stdout
    assert pack.name in text and "model@1" in text and "other@1" not in text
    result = run_json("verify", store, status=3)
    assert (result["status"], result["damaged_snapshots"]) == ("damaged", 1) and result["message"]
    assert any(pack.name in problem.get("object", "") for problem in result["problems"])
    assert [problem["lineage"] for problem in result["problems"] if "lineage" in problem] == [
        "model"
    ]

    run("restore", store, "other", "out")
    assert fingerprint("out/other") == fingerprint("other")


def test_scrub_finds_rot_without_a_key(model, store, tmp_path):
    shutil.rmtree(tmp_path / "authority")
    assert "All checksums hold" in run("scrub", store).stdout
    pack = largest_file(store)
    flip_middle_byte(pack)
    assert pack.name in run("scrub", store, status=3).stdout
    assert run_json("scrub", store, status=3)["damaged_objects"] == 1


def test_a_restore_from_a_tampered_store_leaves_the_folder_as_it_was(model, store):
    make("out", {"model/weights": b"old", "model/config.json": b"old"})
    pack = largest_file(store)
    flip_middle_byte(pack)
    assert pack.name in refusal("restore", store, "model", "out", "--force", status=3)
    assert files_in("out") == {"model/weights": b"old", "model/config.json": b"old"}
    assert os.listdir("out") == ["model"]


def roll_back(store, model):
    shutil.copytree(store, "earlier")
    run("save", store, "model", model)
    shutil.rmtree(store)
    os.rename("earlier", store)


@pytest.mark.parametrize("arguments", EVERY_KEYED_COMMAND, ids=lambda arguments: arguments[0])
def test_a_rolled_back_store_is_refused(model, store, arguments):
    roll_back(store, model)
    assert run_json(*arguments, status=4)["status"] == "rolled_back"


def test_the_hint_after_a_rollback_is_to_bring_the_newest_back(model, store):
    roll_back(store, model)
    hint = run_json("list", store, status=4)["hint"]
    assert hint.startswith("if the storage was put back") and "takeover" not in hint


@pytest.mark.parametrize("arguments", EVERY_KEYED_COMMAND, ids=lambda arguments: arguments[0])
def test_a_substituted_store_is_refused(model, store, arguments):
    run("init", "another")
    run("save", "another", "model", model)
    shutil.rmtree(store)
    os.rename("another", store)
    assert run_json(*arguments, status=4)["status"] == "rolled_back"


def test_the_way_out_that_verify_gives_heals_old_snapshots_too(model, store):
    pack = largest_file(store)
    flip_middle_byte(pack)
    run("save", store, "model", model)
    result = run("verify", store, status=3)
    assert result.stdout.count("model@1") == 1 and pack.name not in result.stderr
    assert "2 snapshots cannot be restored" in result.stderr
    assert "flashstore repair" in result.stderr

    repaired = run_json("repair", store)
    assert [item.get("generation") for item in repaired["problems"]] == [None, 1, 2]
    assert (repaired["dropped_packs"], repaired["damaged_snapshots"]) == (1, 2)
    advice = run("verify", store, status=3).stderr
    assert "save the same data again" in advice and "flashstore repair" not in advice
    assert run_json("save", store, "model", model)["added_bytes"] < 2 * 65536
    for name in ("model@1", "model@2", "model@3"):
        run("restore", store, name, name)
        assert fingerprint(f"{name}/model") == fingerprint(model)
    run("verify", store)
    run("scrub", store)
    assert "nothing to repair" in run("repair", store).stdout


def test_repair_keeps_an_unreadable_pack_unless_it_is_forced(model, store):
    pack = largest_file(store)
    pack.chmod(0)
    assert "--force" in run("repair", store, status=1).stderr
    assert pack.exists()
    assert "model@1" in run("repair", store, "--force").stdout
    run("save", store, "model", model)
    run("verify", store)


def test_a_forced_repair_rebuilds_a_lost_catalog_from_packs_and_manifests(model, store):
    for catalog in (store / "catalogs").iterdir():
        flip_middle_byte(catalog)
    assert "repair --force" in run("repair", store, status=3).stderr
    assert "recovered@1" in run("repair", store, "--force").stdout
    run("restore", store, "recovered", "out")
    assert fingerprint("out/model") == fingerprint(model)
    run("verify", store)


@pytest.mark.parametrize("command", ["verify", "scrub"])
def test_an_unreadable_object_is_not_called_damaged(model, store, command):
    largest_file(store).chmod(0)
    result = run_json(command, store, status=1)
    assert result["status"] == "io" and "1 object could not be read" in result["message"]
    assert result["problems"] and result["objects"] and "hint" not in result
