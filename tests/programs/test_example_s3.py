"""examples/s3.c and the command line, as two machines that share only a real server and a key."""

import json
import sys
import uuid

import pytest
from programs import BIN, BUILD, ROOT, run

sys.path.insert(0, str(ROOT / "tests/servers"))

import s3_server

EXAMPLE = BUILD / "examples/s3"
CLI = BIN / "flashstore"
BACKENDS = json.loads(run(CLI, "doctor", "--json").stdout)["storage_backends"]


@pytest.fixture(scope="module")
def server():
    if "s3" not in BACKENDS:
        pytest.skip("this build has no S3")
    try:
        with s3_server.running() as started:
            yield started
    except s3_server.NotInstalled as reason:
        pytest.skip(str(reason))


@pytest.fixture(params=["curl", "libs3"])
def url(request):
    if request.param == "libs3" and "libs3" not in BACKENDS:
        pytest.skip("this build has no libs3")
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4()}?client={request.param}"


def machine(server, authority, credentials):
    environment = server.environment() | {
        "FLASHSTORE_AUTHORITY": authority,
        "AWS_ACCESS_KEY_ID": credentials[0],
        "AWS_SECRET_ACCESS_KEY": credentials[1],
    }
    words = ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
    return lambda *command, **options: run(*words, *command, **options)


@pytest.fixture
def first(server, tmp_path):
    return machine(server, tmp_path / "first", s3_server.WRITER)


@pytest.fixture
def second(server, tmp_path):
    return machine(server, tmp_path / "second", s3_server.READER)


def test_the_second_machine_restores_with_the_key_and_read_only_credentials(
    first, second, url, tmp_path
):
    key, later_key = tmp_path / "key", tmp_path / "later-key"
    key.touch(0o644)
    assert first(EXAMPLE, "save", url, key).stdout == "saved generation 1\n"
    assert key.stat().st_mode & 0o077 == 0
    assert "has no key" in second(CLI, "list", url, status=1).stderr
    assert second(EXAMPLE, "restore", url, key).stdout == "generation 1 came back intact\n"

    first(EXAMPLE, "save", url, later_key)
    assert second(EXAMPLE, "restore", url, key).stdout == "generation 2 came back intact\n"
    second(EXAMPLE, "save", url, later_key, status=1)


def test_another_stores_key_restores_nothing(first, second, url, tmp_path):
    first(EXAMPLE, "save", url, tmp_path / "key")
    first(EXAMPLE, "save", url.replace("?", "-other?"), tmp_path / "other-key")
    assert second(EXAMPLE, "restore", url, tmp_path / "other-key", status=1).stdout == ""


def test_the_command_line_keeps_a_store_there_under_any_spelling(first, url, tmp_path):
    source = tmp_path / "notes"
    first(CLI, "init", url)
    for text in ("old", "new"):
        source.write_text(text)
        first(CLI, "save", url, "notes", source)
    respelled = url.replace("s3://", "S3://").partition("?")[0] + "/"
    first(CLI, "forget", respelled, "notes@1")
    for command in (["gc", url, "--now"], ["verify", url], ["scrub", url]):
        first(CLI, *command)
    first(CLI, "restore", respelled, "notes", tmp_path / "out")
    assert (tmp_path / "out/notes").read_text() == "new"
