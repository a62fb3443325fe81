"""The command line itself: help, mistakes, options and output."""

import json
import os
import re
from pathlib import Path

import pytest
from pauses import Terminal
from program import finish, refusal, run, run_json, snapshots, start
from trees import files_in, make

COMMANDS = ["init", "save", "commit", "restore", "export", "list", "diff", "stat", "verify"]
COMMANDS += ["scrub", "label", "pin", "unpin"]
COMMANDS += ["forget", "gc", "copy", "repair", "key export", "key import", "key rotate"]
COMMANDS += ["key takeover", "key move", "run", "checkpoint", "suspend", "wake", "doctor"]


def test_help_lists_every_command():
    text = run("--help").stdout
    assert text == run("help").stdout == run("-h").stdout
    assert re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", text, re.MULTILINE) == COMMANDS
    assert [command["name"] for command in run_json("help")["commands"]] == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_its_own_options(command):
    text = run(*command.split(), "--help").stdout
    assert text == run("help", *command.split()).stdout
    assert text.startswith(f"Usage: flashstore {command} ")
    forcible = ("restore", "export", "repair", "key export", "key takeover", "key move")
    assert ("--force" in text) == (command in forcible)
    assert ("--page-size" in text) == (command == "init")
    assert ("[OPTION...] -- COMMAND...\n" in text) == (command == "run")


def test_version_is_the_librarys():
    assert run("--version").stdout == f"flashstore {run_json('doctor')['version']}\n"
    assert re.fullmatch(r"\d+\.\d+\.\d+", run_json("--version")["version"])


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ([], "name a command"),
        (["svae"], "did you mean save?"),
        (["help", "restor"], "did you mean restore?"),
        (["key", "store"], "export, import, rotate, takeover or move"),
        (["x" * 300], "there is no command"),
        (["list", "s", "--jsno"], "did you mean --json?"),
        (["list", "s", "-json"], "did you mean --json?"),
        (["list", "s", "--treads=2"], "did you mean --threads?"),
        (["save", "s", "l", "-my-file"], "put -- before"),
        (["list", "s", "--force"], "an option of restore"),
        (["restore", "s", "l", "d", "--force=no"], "takes no value"),
        (["list", "s", "--authority"], "needs a value"),
        (["list", "s", "--authority="], "is empty"),
        (["list", "s", "--threads", "0"], "from 1 to 1024"),
        (["list", "s", "--threads", "-1"], "from 1 to 1024"),
        (["list", "s", "--memory", "1M"], "64MiB or more"),
        (["save", "s", "l"], "STORE LINEAGE PATH..."),
        (["stat", "s", "extra"], '"extra"'),
        (["restore", "s", "l", ""], "is empty"),
    ],
)
def test_a_mistake_gets_a_hint_and_status_2(arguments, hint):
    result = run(*arguments, status=2)
    assert hint in result.stderr and "Usage:" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("size", ["64k", "64K", "64KiB", "64kb", "64 KiB", "65536", "0.0625M"])
def test_sizes_are_read_as_people_type_them(size):
    assert run_json("init", "store", "--page-size", size)["page_bytes"] == 65536


def test_page_size_is_the_stores():
    run("init", "store", "--page-size=2m")
    assert run_json("stat", "store", "--memory", "1.5G")["page_bytes"] == 2 << 20


@pytest.mark.parametrize(
    "size", ["48k", "2k", "4m", "-64k", "64x", "k", ".", "0x1000", "4.096e3", "inf", "9" * 30]
)
def test_a_bad_page_size_creates_nothing(size):
    assert f'"{size}"' in refusal("init", "store", f"--page-size={size}", status=2)
    assert not Path("store").exists()


def test_options_go_anywhere_until_two_dashes(store, monkeypatch):
    monkeypatch.setenv("POSIXLY_CORRECT", "1")
    make(".", {"--json": b"a file"})
    assert (
        run("--threads", "1", "save", store, "--memory=64M", "--", "-l", "--json").stdout[:5]
        == "Saved"
    )
    assert json.loads(run("restore", "--json", store, "--", "-l", "out").stdout)["files"] == 1
    assert files_in("out") == {"--json": b"a file"}


@pytest.mark.parametrize(
    ("arguments", "status", "name"),
    [(["list", "--bogus", "--json"], 2, "usage"), (["stat", "nowhere", "--json"], 1, "not_found")],
)
def test_an_error_is_json_too(arguments, status, name):
    result = run(*arguments, status=status)
    error = json.loads(result.stdout)
    assert error["status"] == name
    assert result.stderr.splitlines()[0] == f"flashstore: {error['message']}"


def test_a_failed_write_to_standard_output_is_a_failure(model, store):
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal("list", store, stdout=full)
        assert "No space left" in refusal("stat", store, "--json", stdout=full)
    reader, writer = os.pipe()
    os.close(reader)
    assert refusal("list", store, stdout=writer) == ""
    os.close(writer)


def test_closed_streams_do_not_send_output_into_the_store(model, store):
    run("save", store, "model", model, status=1, prefix=["sh", "-c", 'exec "$@" >&- <&-', "sh"])
    assert snapshots(store) == [("model", 1), ("model", 2)]
    run("verify", store)


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        (["save", "store", "model", "model"], "Saving"),
        (["restore", "store", "model", "out"], "Restoring"),
        (["verify", "store"], "Verifying"),
        (["scrub", "store"], "Scrubbing"),
    ],
)
def test_a_terminal_gets_a_progress_bar_that_is_then_erased(model, arguments, label):
    terminal = Terminal()
    process = start(*arguments, stderr=terminal.device)
    shown = terminal.read_to_end()
    assert "\r" not in finish(process).stdout
    assert f"\r{label} [{'#' * 20}] 100%" in shown
    assert shown.endswith("\r\033[K")


def test_a_pipe_gets_no_progress_bar(model, store):
    assert run("save", store, "model", model).stderr == ""
    assert run("restore", store, "model", "out").stderr == ""


def test_names_stay_text(store):
    names = [b"red\x1b[31m", b"two\nlines", b"latin\xe9", b"c1\xc2\x9b", b'"\\', b"\xed\xa0\x80"]
    names += ["caf\u00e9 \U0001f680".encode(), "flip\u202e".encode(), b"%s%n"]
    folder = make("d", {os.fsdecode(name): name for name in names})
    assert "\x1b" not in run("save", store, "l\x1b]0;x", folder).stdout

    lines = run("list", store, "l\x1b]0;x@1").stdout.splitlines()
    assert len(lines) == len(names) + 2 and all(line.isprintable() for line in lines)
    for shown in [r"d/red\x1b[31m", r"d/two\x0alines", r"d/latin\xe9", "d/caf\u00e9 \U0001f680"]:
        assert any(line.endswith(shown) for line in lines)
    assert r"gone\x07\xff" in refusal("save", store, "l", b"gone\a\xff")

    listed = run_json("list", store, "l\x1b]0;x@1")[1:]
    exact = [bytes.fromhex(item.get("name_hex", "")) or item["name"].encode() for item in listed]
    assert exact == sorted(b"d/" + name for name in names)
    assert "d/latin\ufffd" in [item["name"] for item in listed]
