"""init, stat and doctor, and how stores and authorities are named."""

import os
import resource
import shutil
from pathlib import Path

import pytest
from program import refusal, run, run_json, snapshots
from trees import PAGE, files_in, fingerprint, make


def test_init_says_where_the_keys_are(tmp_path):
    text = run("init", "store").stdout
    assert str(tmp_path / "authority") in text and "key export" in text
    assert "apart from the store" in text
    assert files_in(tmp_path / "authority")


@pytest.mark.parametrize(
    ("state", "expected"), [("state", "state/flashstore"), ("", "home/.local/state/flashstore")]
)
def test_init_names_the_default_authority_that_was_used(scratch, monkeypatch, state, expected):
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", "")
    monkeypatch.setenv("HOME", str(scratch / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", state and str(scratch / state))
    assert run_json("init", "store")["authority"] == str(scratch / expected)
    assert files_in(expected)


def test_the_authority_option_outranks_the_variable():
    assert run_json("init", "store", "--authority", "keys")["authority"] == os.path.realpath("keys")
    assert run_json("stat", "store", status=1)["status"] == "no_key"
    run("stat", "store", "--authority", "keys")


def test_init_refuses_an_existing_store(model, store):
    before = fingerprint(store)
    assert run_json("init", store, status=1)["status"] == "exists"
    assert fingerprint(store) == before


@pytest.mark.parametrize(
    "arguments",
    [["save", "l", "."], ["restore", "l", "out"], ["list"], ["stat"], ["verify"], ["scrub"]],
)
def test_only_init_creates_a_store(scratch, arguments):
    assert "nowhere" in refusal(arguments[0], "nowhere", *arguments[1:])
    assert list(scratch.iterdir()) == []


def test_a_store_answers_to_every_spelling_of_its_path(scratch):
    name = "mon d\u00e9p\u00f4t"
    run("init", f"{name}/")
    make(".", {"file": b"x"})
    spellings = [name, f"./{name}/.", f"../work/{name}//", f"file://{scratch}/{name}"]
    for spelling in spellings:
        run("save", spelling, "l", "file")
    assert len(snapshots(f"FILE://{scratch}/{name}")) == len(spellings)


@pytest.mark.parametrize("location", ["s3://bucket/prefix", "S3://bucket/prefix"])
def test_s3_is_recognised_and_refused_as_not_built_in(scratch, location):
    if "s3" in run_json("doctor")["storage_backends"]:
        pytest.skip("this build has S3")
    error = run_json("init", location, status=1)
    assert error["status"] == "unsupported" and "s3" in error["message"].lower()
    assert list(scratch.iterdir()) == []


def test_a_moved_store_opens_under_its_old_name(model, store):
    shutil.move(store, "moved")
    message = refusal("list", "moved")
    assert "--authority" in message and "--known-as" in message
    run("save", "moved", "model", model, "--known-as", store)
    assert run_json("stat", "moved", "--known-as", store)["snapshots"] == 2


def test_reading_needs_no_right_to_write(model, store, tmp_path):
    for root in (store, tmp_path / "authority"):
        for path in [root, *root.rglob("*")]:
            path.chmod(path.stat().st_mode & ~0o222)
    for command in ["list", "stat", "verify", "scrub"]:
        run(command, store)
    run("diff", store, "model@1", "model@1")
    run("restore", store, "model", "out")
    assert fingerprint("out/model") == fingerprint(model)


def test_stat_counts_what_is_stored_once(model, store):
    run("save", store, "copy", model)
    info = run_json("stat", store)
    assert (info["lineages"], info["snapshots"], info["page_bytes"]) == (2, 2, PAGE)
    size = Path(model, "weights").stat().st_size
    assert size < info["stored_bytes"] < 1.1 * size and info["logical_bytes"] > 2 * size
    assert info["id"] in run("stat", store).stdout


def test_doctor_reports_the_machine_and_its_limits():
    limits = {resource.RLIMIT_NOFILE: 123, resource.RLIMIT_MEMLOCK: 32768}
    report = run_json("doctor", limits=limits)
    assert (report["open_files_limit"], report["locked_memory_limit_bytes"]) == (123, 32768)
    assert "memory" in report["storage_backends"]
    assert bool(report["gpus"]) != bool(report["gpu_problem"])
    assert report["io_uring"] != bool(report["io_uring_problem"])

    text = run("doctor", limits=limits).stdout
    for part in ["GPU", "Confidential mode", "io_uring", report["blake3"], "123", "32.0 KiB"]:
        assert part in text


def test_doctor_examines_the_authority_that_is_named(tmp_path):
    (tmp_path / "weak").write_text("password")
    report = run_json("doctor", "--authority", f"secret://{tmp_path}/weak")
    assert report["authority"].endswith("/weak") and "is weak" in report["authority_problem"]
    assert run_json("doctor")["authority_problem"] is None


def test_a_store_that_init_replaced_opens_under_its_id(model, store):
    name = f"{store}#{run_json('stat', store)['id']}"
    shutil.move(store, "moved")
    run("init", store)
    error = run_json("list", "moved", "--known-as", store, status=4)
    assert name in error["message"] and "--known-as 'OLD_PATH#ID'" in error["hint"]
    assert run_json("stat", "moved", "--known-as", name)["snapshots"] == 1


def test_every_reader_warns_of_an_old_copy_of_the_authority(model, store, tmp_path):
    shutil.copytree(tmp_path / "authority", "backup")
    for _ in range(2):
        run("save", store, "model", model)
    for name, *operands in [
        ["list"],
        ["stat"],
        ["restore", "model@1", "o"],
        ["copy", "other", "model@1"],
        ["diff", *["model@1"] * 2],
    ]:
        assert "later snapshots" in run(name, store, *operands, "--authority=backup").stderr
    for name, *operands in [
        ["verify"],
        ["restore", "model", "newest"],
        ["list", "model@latest"],
        ["copy", "uncreated", "model"],
        ["copy", "uncreated", "model", "--follow"],
    ]:
        assert "is older than" in refusal(name, store, *operands, "--authority=backup", status=4)
    assert not os.path.exists("uncreated")
    assert run_json("stat", store, "--authority=backup")["authority_is_behind"] is True
    assert run_json("stat", store)["authority_is_behind"] is False
    assert run("list", store).stderr == ""
