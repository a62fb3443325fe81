"""flashstore key move, from a local authority to Vault."""

import os

import pytest
from hosts import key_of
from relay import answer_with, lose_reply, lose_request, pass_on

READS, WRITES = 5, 3  # of a move, up to its last step


@pytest.fixture
def owner(host, weights, tmp_path):
    """Makes hosts that share the local authority of tmp_path/store, which has model@1."""

    def make(**variables):
        return host(FLASHSTORE_AUTHORITY=tmp_path / "keys", **variables)

    make().run("init", tmp_path / "store")
    make().run("save", tmp_path / "store", "model", weights)
    return make


@pytest.fixture
def move(folder, tmp_path):
    return ["key", "move", tmp_path / "store", f"vault://flashstore/{folder}"]


def saves(machine, store, weights):
    process = machine.start("save", store, "model", weights)
    output, _ = process.communicate()
    assert process.returncode == 0 or '"no_key"' in output
    return process.returncode == 0


def test_the_keys_arrive_and_leave_only_a_note(host, owner, move, vault, folder, weights, relay):
    store, url = move[2:]
    keys = store.with_name("keys")
    before = b"".join(file.read_bytes() for file in keys.rglob("*") if file.is_file())
    assert owner(VAULT_ADDR=relay.url).run(*move)["authority"] == url
    calls = relay.take_calls()
    assert calls.count("read") >= READS and calls.count("write") == WRITES

    record = vault.record(f"flashstore/data/{folder}/{key_of(store)}")
    id_key = record[38:70]
    assert record in before
    assert not any(id_key in file.read_bytes() for file in keys.rglob("*") if file.is_file())
    for command in ("list", "init"):
        assert f"have moved to {url}" in owner().refusal(command, store)
    fresh = host()
    fresh.run("restore", store, "model", "out")
    assert (fresh.home / "out/weights").read_bytes() == weights.read_bytes()
    assert fresh.run("save", store, "model", weights)["generation"] == 2
    fresh.run("gc", store, "--now")
    fresh.run("verify", store)


@pytest.mark.parametrize(
    ("kind", "number", "fault"),
    [("read", number, lose_request) for number in range(READS)]
    + [
        ("write", number, fault) for number in range(WRITES) for fault in (lose_request, lose_reply)
    ],
)
def test_a_move_survives_a_kill_at_any_call(host, owner, move, weights, relay, kind, number, fault):
    store = move[2]

    def kill(request, forward):
        answer = fault(request, forward)
        process.kill()
        return answer

    relay.next[kind] = [pass_on] * number + [kill]
    process = owner(VAULT_ADDR=relay.url).start(*move)
    process.communicate()
    assert process.returncode == -9
    commits = saves(owner(), store, weights) + saves(host(), store, weights)
    assert commits <= 1
    owner().run(*move)
    assert not saves(owner(), store, weights)
    assert host().generations(store) == [1, 2][: 1 + commits]


def test_a_vault_that_would_not_take_the_keys_freezes_nothing(owner, move, vault, weights, relay):
    rules = 'path "flashstore/data/*" { capabilities = ["create", "read"] }'
    vault.call("PUT", "sys/policy/creator", policy=rules)
    relay.always["mount"] = answer_with(503, errors=["Vault is sealed"])
    for variables, reason in [
        ({"VAULT_TOKEN": vault.token("flashstore-restorer")}, "create"),
        ({"VAULT_TOKEN": vault.token("creator")}, "update"),
        ({"VAULT_ADDR": relay.url, "VAULT_MAX_RETRIES": "0"}, "sealed"),
    ]:
        assert reason in owner(**variables).refusal(*move)
        assert saves(owner(), move[2], weights)
    owner().run(*move)


def test_a_store_moves_back_only_when_told_to(host, owner, move, weights):
    store = move[2]
    owner().run(*move)
    host().run("key", "move", store, store.with_name("keys"))
    assert saves(owner(), store, weights) and not saves(host(), store, weights)


def test_a_store_moves_from_vault_to_a_secret_and_back(host, store, folder, weights):
    secret = {"SECRET": os.urandom(32).hex()}
    host(**secret).run("key", "move", store, "secret://SECRET")
    assert "have moved to secret://SECRET" in host().refusal("list", store)
    pod = host(**secret, FLASHSTORE_AUTHORITY="secret://SECRET")
    pod.run("save", store, "model", weights)
    pod.run("key", "move", store, f"vault://flashstore/{folder}")
    assert "have moved to vault://" in pod.refusal("list", store)
    assert host().generations(store) == [1, 2]
