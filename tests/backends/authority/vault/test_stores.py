"""Stores whose keys are in Vault, as several machines use them."""

import re
import resource
import shutil
from pathlib import Path

import pytest
from hosts import finish, key_of


def test_a_fresh_machine_restores_and_keeps_nothing(host, store, weights, tmp_path):
    fresh = host()
    fresh.run("restore", store, "model", tmp_path / "out")
    assert (tmp_path / "out/weights").read_bytes() == weights.read_bytes()
    assert list(fresh.home.iterdir()) == []


def test_a_rolled_back_store_is_refused_on_a_fresh_machine(host, store, weights, tmp_path):
    shutil.copytree(store, tmp_path / "older")
    host().run("save", store, "model", weights)
    shutil.rmtree(store)
    (tmp_path / "older").rename(store)
    assert "rolled back" in host().refusal("restore", store, "model", tmp_path / "out", status=4)
    assert not (tmp_path / "out/weights").exists()


def test_hosts_that_race_each_get_a_generation(host, store, tmp_path):
    files = [tmp_path / f"file{number}" for number in range(6)]
    for file in files:
        file.write_text(file.name)
    savers = [host().start("save", store, "model", file) for file in files]
    generations = [finish(saver)["generation"] for saver in savers]
    assert sorted(generations) == list(range(2, 8))
    for generation, file in zip(generations, files, strict=True):
        host().run("restore", store, f"model@{generation}", tmp_path / "out")
        assert (tmp_path / "out" / file.name).read_text() == file.name


def test_the_loser_of_a_race_commits_after_the_winner(host, store, weights, relay):
    winner = host()

    def overtake(request, forward):
        winner.run("save", store, "model", weights)
        return forward(request)

    relay.next["write"] = [overtake]
    assert host(VAULT_ADDR=relay.url).run("save", store, "model", weights)["generation"] == 3
    assert relay.take_calls().count("write") == 2
    assert winner.generations(store) == [1, 2, 3]


@pytest.mark.parametrize("staging_bytes", [0, 1 << 20], ids=["staged", "sealed in the pause"])
def test_a_commit_is_one_write_and_the_pause_makes_no_call(host, store, relay, staging_bytes):
    server = host(VAULT_ADDR=relay.url).authority()
    server.ask("open", store, staging_bytes)
    assert "write" not in relay.take_calls()
    for _ in range(3):
        calls = {}
        for step in ("save", "begin", "cut", "commit"):
            server.ask(step)
            calls[step] = relay.take_calls()
        print(calls)
        assert calls["cut"] == []
        assert [made.count("write") for made in calls.values()] == [1, 0, 0, 1]


def test_a_rotation_reaches_every_host(host, store, weights, tmp_path):
    host().run("key", "rotate", store)
    host().run("save", store, "model", weights)
    host().run("forget", store, "model@1")
    host().run("gc", store, "--now")
    host().run("restore", store, "model@2", tmp_path / "out")
    assert (tmp_path / "out/weights").read_bytes() == weights.read_bytes()


def test_a_destroyed_record_is_replaced_by_a_takeover(host, vault, folder, store, tmp_path):
    host().run("key", "export", store, tmp_path / "key")
    secret = f"{folder}/{key_of(store)}"
    vault.call("POST", f"flashstore/destroy/{secret}", versions=list(range(1, 20)))
    assert "destroyed" in host().refusal("key", "takeover", store, tmp_path / "key")
    vault.call("DELETE", f"flashstore/metadata/{secret}")
    host().run("key", "takeover", store, tmp_path / "key")
    assert host().generations(store) == [1]


def test_the_program_names_the_authority(host, folder, tmp_path):
    machine = host(FLASHSTORE_AUTHORITY=f"VAULT://flashstore//{folder}/")
    report = machine.run("doctor")
    assert "vault" in report["authority_backends"]
    assert report["authority"] == f"vault://flashstore/{folder}"
    assert machine.run("init", tmp_path / "store")["authority"] == report["authority"]
    assert "name it as the authority" in machine.refusal("init", report["authority"])


def test_the_keys_of_an_open_store_and_its_token_are_locked_against_swapping(host, store):
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 2 << 20:
        pytest.skip("ulimit -l is below 2 MiB")
    server = host().authority()
    server.ask("open", store, 0)
    mappings = Path(f"/proc/{server.process.pid}/smaps").read_text().splitlines()
    secrets = [each.split() for each in mappings if re.match("VmFlags:.* dd", each)]
    secrets = [flags for flags in secrets if "wf" in flags]
    assert secrets and all("lo" in flags for flags in secrets)
