"""What pathlib and abspath() make of a URL never becomes a local folder."""

import os
import shutil
from pathlib import Path

import pytest
from program import refusal, run, snapshots

URLS = ["s3://bucket/x", "S3://bucket", "file:///x", "rocksdb://x", "memory://", "vault://kv/x"]
URLS += ["gs://bucket/x", "HTTPS://me:secret@host/x", "git+ssh://host/x", "cache::s3://bucket/x"]


@pytest.mark.parametrize("url", URLS)
def test_no_store_or_authority_is_made_of_it(scratch, url):
    forms = [Path(url), os.path.abspath(url), f"./{url}", Path(url).resolve().as_uri()]
    for form in forms:
        for arguments in ([form], ["store", "--authority", form]):
            message = refusal("init", *arguments)
            assert url.partition("//")[0] + "//" in message and "secret" not in message
    assert list(scratch.iterdir()) == []


def test_nor_anywhere_else_that_takes_a_location(model, store, scratch, monkeypatch):
    before, former = set(scratch.iterdir()), "s3:/bucket/x"
    for arguments in (
        ["init", f"rocksdb://{former}"],
        ["init", "other", "--known-as", former],
        ["copy", store, former, "model"],
        ["copy", store, "other", "model", "--to-authority", "vault:/kv/x"],
        ["key", "move", store, "vault:/kv/x"],
        ["scrub", former],
    ):
        assert "pathlib" in refusal(*arguments)
    for folder in (former, "s3://bucket/x", os.path.abspath("gs://bucket")):
        assert "reads as a URL" in refusal("restore", store, "model", folder, status=2)
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", "vault:/kv/x")
    assert "pathlib" in refusal("init", "other")
    assert set(scratch.iterdir()) == before


def test_a_folder_that_the_program_made_first_changes_nothing():
    Path("s3://bucket/x").mkdir(parents=True)
    assert "pathlib" in refusal("init", "s3:/bucket/x")
    assert os.listdir("s3:/bucket/x") == []


def test_a_store_in_such_a_folder_opens_as_a_file_url_and_can_move(scratch):
    Path("s3:/bucket").mkdir(parents=True)
    Path("file").write_bytes(b"x")
    run("init", "x", cwd="s3:/bucket")
    url = f"file://{scratch}/s3:/bucket/x"
    assert "file://" in refusal("list", "s3:/bucket/x")
    run("save", url, "l", "file")
    run("key", "move", url, "keys")
    shutil.move("s3:/bucket/x", "moved")
    run("restore", "moved", "l", "out", "--known-as", url, "--authority", "keys")
    assert Path("out/file").read_bytes() == b"x"


def test_a_url_without_its_slashes_is_no_folder_either(scratch):
    before = set(scratch.iterdir())
    assert "s3://" in refusal("init", "s3:bucket/x")
    assert "vault://" in refusal("init", "store", "--authority", "vault:secret/x")
    assert set(scratch.iterdir()) == before


@pytest.mark.parametrize(
    "path", ["./s3:7/x", "run:7/x", "2026-01-01T10:00:/x", "c:/x", "notes:", "s3/x"]
)
def test_other_colons_are_ordinary(path):
    run("init", path)
    assert snapshots(path) == []
