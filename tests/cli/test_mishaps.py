"""Rivals, signals and full disks."""

import json
import os
import resource
import signal
from pathlib import Path

import pytest
from pauses import Terminal, paused_opening
from program import finish, refusal, run, run_json, snapshots, start, wait_until
from trees import MIB, PAGE, files_in, fingerprint, make, noise

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def workspaces(folder):
    return list(Path(folder).glob(".flashstore-partial-*/lock"))


def start_paused_restore(*arguments):
    terminal = Terminal()
    terminal.stop()
    process = start("restore", "store", "model", "out", *arguments, stderr=terminal.device)
    wait_until(lambda: workspaces("out"), process)
    return process, terminal


def test_processes_save_to_one_store_at_once(store):
    contents = [noise(MIB, 0) + noise(MIB, seed) for seed in range(1, 9)]
    processes = []
    for number, content in enumerate(contents):
        path = make(str(number), {"file": content}) / "file"
        processes.append(start("save", store, "ab"[number % 2], path, "--json"))
    results = [json.loads(finish(process).stdout) for process in processes]

    assert snapshots(store) == [(lineage, number) for lineage in "ab" for number in range(1, 5)]
    for result, content in zip(results, contents, strict=True):
        name = f"{result['lineage']}@{result['generation']}"
        run("restore", store, name, name)
        assert files_in(name) == {"file": content}
    run("verify", store)


def test_a_killed_save_leaves_the_store_whole_and_unlocked(model, store):
    make("d", {f"part{number}": noise(32 * MIB, number) for number in range(4)} | {"z": b"x"})
    before = set(store.rglob("*"))
    # The scan runs ahead, so one thread may be held at the last file before another seals a pack.
    options = ["--memory=64M", "--threads=2"]
    with paused_opening("d/z", "save", store, "model", "d", *options) as process:
        wait_until(lambda: set(store.rglob("*")) > before, process)
        process.kill()
        finish(process, -signal.SIGKILL)

    assert snapshots(store) == [("model", 1)]
    run("verify", store)
    run("scrub", store)
    assert run_json("save", store, "model", "d")["generation"] == 2
    for generation, folder in [(1, "model"), (2, "d")]:
        run("restore", store, f"model@{generation}", "out")
        assert fingerprint(f"out/{folder}") == fingerprint(folder)


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_cancels_a_save(model, store, number):
    with paused_opening("model/weights", "save", store, "model", model, "--json") as process:
        process.send_signal(number)
    assert json.loads(finish(process, status=1).stdout)["status"] == "cancelled"
    assert snapshots(store) == [("model", 1)]


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_cancels_a_restore_which_cleans_up(model, number):
    make("out", {"model/weights": b"old"})
    process, terminal = start_paused_restore("--force")
    process.send_signal(number)
    assert "cancelled" in terminal.read_to_end()
    finish(process, status=1)
    assert files_in("out") == {"model/weights": b"old"} and os.listdir("out") == ["model"]


def test_a_killed_restore_replaces_nothing_and_the_next_cleans_up(model, store):
    make("out", {"model/weights": b"old"})
    process, terminal = start_paused_restore("--force")
    process.kill()
    terminal.read_to_end()
    finish(process, -signal.SIGKILL)
    assert files_in("out/model") == {"weights": b"old"} and workspaces("out")

    run("restore", store, "model", "out", "--force")
    assert fingerprint("out/model") == fingerprint(model) and os.listdir("out") == ["model"]


def test_restores_into_one_folder_leave_each_other_alone(model, store):
    run("save", store, "other", make("other", {"file": b"x"}))
    process, terminal = start_paused_restore()
    run("restore", store, "other", "out")
    terminal.read_to_end()
    finish(process)
    assert fingerprint("out/model") == fingerprint(model)
    assert sorted(os.listdir("out")) == ["model", "other"]


def test_a_file_that_appears_during_a_restore_is_not_replaced(model):
    process, terminal = start_paused_restore()
    make("out", {"model": b"mine"})
    assert "File exists" in terminal.read_to_end()
    finish(process, status=1)
    assert files_in("out") == {"model": b"mine"}


def test_a_save_to_a_full_disk_fails_clearly(small_disk):
    store, inside = small_disk.path / "store", {"prefix": small_disk.prefix}
    make(".", {"small": noise(PAGE), "large": noise(16 * MIB, 1)})
    run("init", store, **inside)
    run("save", store, "l", "small", **inside)
    error = run_json("save", store, "l", "large", status=1, **inside)
    assert error["status"] == "no_space" and "space" in error["message"]
    assert snapshots(store, **inside) == [("l", 1)]
    run("restore", store, "l", "out", **inside)
    assert files_in("out") == {"small": noise(PAGE)}


def test_a_restore_to_a_full_disk_names_the_file_and_keeps_the_old_one(store, small_disk):
    run("save", store, "l", make(".", {"large": noise(16 * MIB)}) / "large")
    make(small_disk.view, {"large": b"old"})
    arguments = ["restore", store, "l", small_disk.path, "--force"]
    error = run_json(*arguments, status=1, prefix=small_disk.prefix)
    assert error["status"] == "no_space" and f"{small_disk.path}/large" in error["message"]
    assert files_in(small_disk.view) == {"large": b"old"}


def test_a_limit_on_file_size_is_an_error_and_not_a_signal(model, store):
    message = refusal("restore", store, "model", "out", limits={resource.RLIMIT_FSIZE: PAGE})
    assert "out/model/weights: File too large" in message
    assert os.listdir("out") == []


def test_a_restore_that_stops_among_its_renames_says_so(model):
    make("out", {"model/config.json": b"old"})
    process, terminal = start_paused_restore("--force")
    make("out", {"model/weights": b"mine"})
    assert "some files were already replaced" in terminal.read_to_end()
    finish(process, status=1)


@pytest.mark.parametrize("threads", ["--threads=1", "--threads=16"])
def test_many_files_pass_through_few_descriptors(store, threads):
    make("d", {str(number): noise(PAGE, number) for number in range(201)})
    limits = {resource.RLIMIT_NOFILE: 32}
    run("save", store, "l", "d", threads, limits=limits)
    run("restore", store, "l", "out", threads, limits=limits)
    assert fingerprint("out/d") == fingerprint("d")


def test_open_files_are_closed_when_inherited_descriptors_leave_no_room(store):
    run("save", store, "l", make("d", {str(number): b"x" for number in range(201)}))
    script = 'for n in {20..255}; do eval "exec $n</dev/null"; done; exec "$@"'
    crowded = {"prefix": ["bash", "-c", script, "bash"], "limits": {resource.RLIMIT_NOFILE: 256}}
    run("restore", store, "l", "out", **crowded)
    assert fingerprint("out/d") == fingerprint("d")


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_command_whose_output_is_lost_says_what_it_did(redirection):
    lost = {"prefix": ["sh", "-c", f'exec "$@" {redirection}', "sh"]}
    assert "was created" in refusal("init", "store", **lost)
    assert "l@1 was committed" in refusal("save", "store", "l", make("d", {}), **lost)
    assert "l@2 was committed" in refusal("save", "store", "l", "d", "--json", **lost)
    assert "l@2 was restored" in refusal("restore", "store", "l", "out", **lost)
