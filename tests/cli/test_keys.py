"""Exporting, importing and rotating keys, and taking a store over."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from program import refusal, run, run_json, snapshots
from trees import files_in, fingerprint, make

ELSEWHERE = "--authority=elsewhere"


@pytest.fixture
def key(model, store):
    run("key", "export", store, "key")
    return Path("key")


def listed_elsewhere(store):
    return [(item["lineage"], item["generation"]) for item in run_json("list", store, ELSEWHERE)]


def save_another(store, *options):
    return run_json("save", store, "model", make("next", {"file": os.urandom(9)}), *options)


def test_an_imported_key_reads_later_snapshots_and_writes_nothing(key, model, store):
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    save_another(store)
    before = files_in(store)
    run("key", "import", store, key, ELSEWHERE)
    assert listed_elsewhere(store) == [("model", 1), ("model", 2)]
    run("restore", store, "model@1", "out", ELSEWHERE)
    assert fingerprint("out/model") == fingerprint(model)
    for command in ["save store model model", "forget store model@1", "gc store", "repair store"]:
        assert "only reads" in refusal(*command.split(), ELSEWHERE)
    assert "only reads" in refusal("key", "rotate", store, ELSEWHERE)
    assert files_in(store) == before

    run("forget", store, "model@1")
    run("gc", store, "--now")
    assert listed_elsewhere(store) == [("model", 2)]
    run("verify", store, ELSEWHERE)


def test_an_imported_key_refuses_storage_that_is_older_than_the_export(key, store):
    shutil.copytree(store, "old")
    save_another(store)
    run("key", "export", store, "later")
    run("key", "import", store, "later", ELSEWHERE)
    assert "later export" in refusal("key", "import", store, key, ELSEWHERE)
    shutil.rmtree(store)
    os.rename("old", store)
    assert "rolled back" in refusal("list", store, ELSEWHERE, status=4)


@pytest.mark.parametrize(
    "mangle",
    [
        lambda text: text.strip().encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: "\n  ".join(text[at : at + 70] for at in range(0, len(text), 70)).encode(),
    ],
)
def test_a_key_file_works_as_people_save_it(key, store, mangle):
    key.write_bytes(mangle(key.read_text()))
    with key.open() as file:
        run("key", "import", store, ELSEWHERE, stdin=file)
    assert listed_elsewhere(store) == [("model", 1)]


def test_a_wrong_key_is_refused_without_being_shown(key, store):
    text = key.read_text()
    run("init", "other")
    changed = text[:200] + "01"[text[200] == "0"] + text[201:]
    for wrong, words in [
        ("", "no exported key"),
        (text[:-9], "cut short"),
        (changed, "was changed"),
        (run("key", "export", "other").stdout, "another store"),
    ]:
        key.write_text(wrong)
        for command in ("import", "takeover"):
            message = refusal("key", command, store, key, ELSEWHERE)
            assert words in message and text[100:130] not in message
    assert "too large" in refusal("key", "import", store, "/dev/zero", ELSEWHERE)
    key.write_text(text)
    assert "no store" in refusal("key", "import", "nowhere", key, ELSEWHERE)
    assert not Path("elsewhere").exists()
    assert "owns" in refusal("key", "import", store, key)


def test_an_export_overwrites_nothing_and_stays_out_of_the_store(key, store):
    assert "--force" in refusal("key", "export", store, key)
    run("key", "export", store, key, "--force")
    assert run_json("key", "export", store)["key"] == key.read_text().strip()
    assert "not safe" in refusal("key", "export", store, store / "key")
    assert "No space" in refusal("key", "export", store, "/dev/full")
    assert run("key", "export", store, stdin=subprocess.DEVNULL).stdout == key.read_text()


def test_a_forced_export_spares_the_authoritys_files(key, store):
    files = [path for path in Path(os.environ["FLASHSTORE_AUTHORITY"]).iterdir() if path.is_file()]
    assert files
    for path in files:
        assert "authority's folder" in refusal("key", "export", store, path, "--force")
    run("verify", store)


def test_a_rotated_key_shuts_earlier_exports_out_of_new_writes(key, store):
    run("key", "import", store, key, ELSEWHERE)
    run("key", "rotate", store)
    assert run_json("stat", store)["key_number"] == 2
    save_another(store)
    run("verify", store)
    assert "rotated" in refusal("list", store, ELSEWHERE)
    assert "rotated" in refusal("key", "takeover", store, ELSEWHERE)
    run("key", "export", store, key, "--force")
    run("key", "import", store, key, ELSEWHERE)
    run("verify", store, ELSEWHERE)


def test_a_takeover_recovers_the_newest_catalog_and_shuts_the_old_owner_out(key, store):
    save_another(store)
    run("forget", store, "model@2")
    assert run_json("key", "takeover", store, key, ELSEWHERE)["recovered"] == []
    assert save_another(store, ELSEWHERE)["generation"] == 3
    assert "taken the store" in refusal("gc", store, "--now", status=4)
    assert "taken the store" in refusal("save", store, "model", "model", status=4)
    run("gc", store, "--now", ELSEWHERE)
    run("verify", store, ELSEWHERE)

    run("key", "export", store, "new", ELSEWHERE)
    run("key", "import", store, "new")
    assert snapshots(store) == [("model", 1), ("model", 3)]
    run("key", "takeover", store, key, "--authority=third")
    run("gc", store, "--now", "--authority=third")


def test_an_old_backup_of_the_authority_can_take_over(model, store):
    shutil.copytree(os.environ["FLASHSTORE_AUTHORITY"], "elsewhere")
    save_another(store)
    save_another(store)
    run("gc", store, "--now")
    assert "take the store over" in refusal("list", store, ELSEWHERE, status=4)
    run("key", "takeover", store, ELSEWHERE)
    assert len(listed_elsewhere(store)) == 3


def test_a_takeover_keeps_both_snapshots_of_writers_that_raced(key, model, store):
    shutil.copytree(os.environ["FLASHSTORE_AUTHORITY"], "rival")
    run("save", store, "model", model)
    shutil.rmtree(store / "notes")  # A writer that lost its race puts no receipt.
    save_another(store, "--authority=rival")
    recovered = run_json("key", "takeover", store, key, ELSEWHERE)["recovered"]
    assert recovered == [{"lineage": "model.recovered", "generation": 1}]
    run("restore", store, "model.recovered", "first", ELSEWHERE)
    run("restore", store, "model@2", "second", ELSEWHERE)
    assert files_in("first/model") == files_in(model) and files_in("second/next") == files_in(
        "next"
    )


def test_only_a_forced_takeover_goes_back_behind_the_export(model, store):
    older = set((store / "catalogs").iterdir())
    save_another(store)
    run("key", "export", store, "key")
    for catalog in set((store / "catalogs").iterdir()) - older:
        catalog.unlink()
    assert "rolled back" in refusal("key", "takeover", store, "key", ELSEWHERE, status=4)
    run("key", "takeover", store, "key", ELSEWHERE, "--force")
    assert listed_elsewhere(store) == [("model", 1), ("recovered", 1)]
    run("restore", store, "recovered", "out", ELSEWHERE)
    assert files_in("out/next") == files_in("next")
