"""A token from a login is revoked once it is done with, and no other token ever is."""

import time

import pytest
from hosts import Failure
from mock_server import Answer
from relay import answer_with, kind_of


@pytest.fixture
def pod(host, verifier, relay):
    def make(role="writer", image="writer"):
        machine = host(
            VAULT_ADDR=relay.url,
            VAULT_CLIENT_TIMEOUT="1h",
            FLASHSTORE_VAULT_ROLE=role,
            FLASHSTORE_VAULT_JWT_FILE="jwt",
        )
        (machine.home / "jwt").write_text(verifier.jwt(image))
        return machine

    return make


@pytest.fixture
def alive(vault, relay):
    """For each token that was used, in order, whether Vault still knows it."""

    def look_up():
        used = dict.fromkeys(each.headers.get("x-vault-token") for each in relay.requests)
        statuses = [vault.request("POST", "auth/token/lookup", token=t)[0] for t in used if t]
        return [{200: True, 403: False}[status] for status in statuses]

    return look_up


def close(authority):
    authority.process.stdin.close()
    authority.process.stdin = None
    assert authority.process.wait(60) == 0


def copy_role(vault, name, **changes):
    role = vault.call("GET", "auth/jwt/role/writer")["data"]
    vault.call("POST", f"auth/jwt/role/{name}", **role | changes)
    return name


@pytest.mark.parametrize("role", ["writer", "restorer"])
def test_a_command_leaves_no_token_behind_even_if_it_fails(pod, store, alive, role):
    machine = pod(role, role)
    assert machine.generations(store) == [1]
    assert alive() == [False]
    assert machine.refusal("restore", store, "absent", "out").startswith("not_found")
    assert alive() == [False, False]


def test_a_forked_child_leaves_its_parents_token_alone(pod, alive):
    authority = pod().authority()
    authority.swap(0, b"a")
    assert authority.ask("fork", "store") == "invalid"
    assert alive() == [True]
    close(authority)
    assert alive() == [False]


def test_a_token_is_revoked_when_another_replaces_it(pod, relay, alive):
    authority = pod().authority()
    authority.swap(0, b"a")
    relay.next["read"] = [answer_with(403, errors=["permission denied"])]
    assert authority.read() == (1, b"a")
    assert alive() == [False, True]


def test_a_token_that_could_not_be_replaced_is_revoked_at_the_close(pod, relay, alive):
    machine = pod()
    authority = machine.authority()
    authority.swap(0, b"a")
    (machine.home / "jwt").unlink()
    relay.next["read"] = [answer_with(403, errors=["permission denied"])]
    with pytest.raises(Failure, match="no_key"):
        authority.read()
    close(authority)
    assert alive() == [False]


@pytest.mark.parametrize("in_file", [False, True])
def test_a_token_that_was_given_is_not_revoked(host, vault, store, relay, alive, in_file):
    token = vault.token("flashstore-writer")
    machine = host(VAULT_ADDR=relay.url, VAULT_TOKEN=None if in_file else token)
    (machine.home / ".vault-token").write_text(token)
    assert machine.generations(store) == [1]
    assert alive() == [True]


def test_a_batch_token_costs_no_call_since_it_cannot_be_revoked(pod, vault, store, relay):
    assert pod(copy_role(vault, "batch", token_type="batch")).generations(store) == [1]
    assert "revoke" not in relay.take_calls()


def test_a_revocation_outlasts_one_failure(pod, store, relay, alive):
    relay.next["revoke"] = [answer_with(500)]
    pod().generations(store)
    assert alive() == [False]


@pytest.mark.parametrize("answer", [Answer(sent_bytes=-1, then="stall"), Answer(503), None])
def test_a_close_does_not_wait_for_a_dead_vault(pod, relay, answer):
    authority = pod().authority()
    authority.swap(0, b"a")
    relay.always["revoke"] = lambda request, forward: answer
    if not answer:
        relay.stop_listening()
    started = time.monotonic()
    close(authority)
    assert time.monotonic() - started < 30
    assert (kind_of(relay.requests[-1]) == "revoke") == bool(answer)
