"""Replies that are lost, and a Vault that is sealed, down or busy."""

import contextlib
import dataclasses
import os
import signal
import socket
import threading

import pytest
from hosts import Failure, key_of
from mock_server import Answer
from relay import answer_with, lose_reply, lose_request


def time_out_at_a_gateway(request, forward):
    forward(request)
    return Answer(504, b"<h1>Gateway Timeout</h1>")


def send_twice(request, forward):
    forward(request)
    return forward(request)


@contextlib.contextmanager
def sealed(vault):
    vault.call("PUT", "sys/seal")
    try:
        yield
    finally:
        vault.unseal()


@pytest.mark.parametrize("fault", [lose_reply, lose_request, time_out_at_a_gateway, send_twice])
@pytest.mark.parametrize("overtaken", [False, True])
def test_a_commit_happens_once_whatever_is_lost(host, store, weights, relay, fault, overtaken):
    other = host()

    def strike(request, forward):
        answer = fault(request, forward)
        if overtaken:
            other.run("save", store, "other", weights)
        return answer

    relay.next["write"] = [strike]
    machine = host(VAULT_ADDR=relay.url, VAULT_MAX_RETRIES="1")
    assert machine.run("save", store, "model", weights)["generation"] == 2
    assert not relay.next["write"]
    assert other.generations(store) == [1, 2] + [1] * overtaken


def test_a_lost_reply_that_cannot_be_resolved_is_called_unknown(host, store, weights, relay):
    def go_dark(request, forward):
        relay.always = {"write": lose_request, "read": lose_request}
        return lose_reply(request, forward)

    relay.next["write"] = [go_dark]
    machine = host(VAULT_ADDR=relay.url, VAULT_MAX_RETRIES="1")
    assert machine.refusal("save", store, "model", weights).startswith("outcome_unknown")
    assert host().generations(store) == [1, 2]
    host().run("verify", store)


def test_a_lost_write_whose_version_is_gone_is_called_unknown(host, relay):
    other = host().authority()
    authority = host(VAULT_ADDR=relay.url, VAULT_MAX_RETRIES="1").authority()

    def bury(request, forward):
        answer = lose_reply(request, forward)
        for version in range(1, 25):
            other.swap(version, b"later")
        return answer

    relay.next["write"] = [bury]
    with pytest.raises(Failure, match="outcome_unknown"):
        authority.swap(0, b"a")


def test_a_refusal_after_a_lost_reply_does_not_mean_that_nothing_happened(host, relay):
    relay.next["write"] = [lose_reply, answer_with(403, errors=["permission denied"])]
    with pytest.raises(Failure, match="outcome_unknown"):
        host(VAULT_ADDR=relay.url).authority().swap(0, b"a")


@pytest.mark.parametrize(
    "answer", [Answer(404, b"Not Found"), Answer(404), Answer(200, b"{}"), Answer(200, b"[1")]
)
def test_another_servers_answer_is_neither_absence_nor_success(host, relay, answer):
    authority = host(VAULT_ADDR=relay.url).authority()
    relay.always = dict.fromkeys(["read", "write"], lambda request, forward: answer)
    with pytest.raises(Failure, match=r"^io"):
        authority.read()
    with pytest.raises(Failure, match="outcome_unknown" if answer.status == 200 else "^io"):
        authority.swap(0, b"a")


def test_a_sealed_vault_gives_no_key_and_nothing_stands_in(host, vault, store, weights, tmp_path):
    machine = host(VAULT_MAX_RETRIES="1")
    authority = machine.authority()
    authority.swap(0, b"a")
    with sealed(vault):
        assert "is sealed" in machine.refusal("restore", store, "model", "out")
        assert "is sealed" in machine.refusal("save", store, "model", weights)
        assert "is sealed" in machine.refusal("init", tmp_path / "new")
        with pytest.raises(Failure, match=r"^io: .*is sealed"):
            authority.swap(1, b"b")
    assert list(machine.home.iterdir()) == [] and not (tmp_path / "new").exists()
    assert authority.read() == (1, b"a")
    assert machine.generations(store) == [1]


def test_a_commit_waits_for_vault_to_be_unsealed(host, vault, store, relay):
    server = host(VAULT_ADDR=relay.url).authority()
    for step in [("open", store, 0), ["begin"]]:
        server.ask(*step)
    refused = threading.Event()
    relay.always["read"] = lambda request, forward: (forward(request), refused.set())[0]
    with sealed(vault):
        server.ask("cut")
        server.send("commit")
        assert refused.wait(120)
    server.answer()
    assert host().generations(store) == [1, 2]


def test_a_vault_that_is_down_is_named_and_nothing_stands_in(host, store, tmp_path):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"https://127.0.0.1:{held.getsockname()[1]}"
        assert f"Vault at {address} does not answer" in host(VAULT_ADDR=address).refusal(
            "list", store
        )
        machine = host(VAULT_ADDR=address, VAULT_MAX_RETRIES="0")
        assert machine.refusal("init", tmp_path / "new").startswith("io")
    assert list(machine.home.iterdir()) == [] and not (tmp_path / "new").exists()


def test_a_vault_that_hangs_is_given_up_on(host, vault):
    authority = host(VAULT_CLIENT_TIMEOUT="2s").authority()
    authority.swap(0, b"a")
    vault.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, vault.process.pid, os.WSTOPPED)  # until all of its threads have stopped
    try:
        with pytest.raises(Failure, match=r"outcome_unknown: .*does not answer"):
            authority.swap(1, b"b")
    finally:
        vault.process.send_signal(signal.SIGCONT)
    assert authority.read() in [(1, b"a"), (2, b"b")]


def test_a_rate_limit_is_waited_out(host, vault, folder, relay):
    authority = host(VAULT_ADDR=relay.url).authority()
    statuses = []

    def note(request, forward):
        answer = forward(request)
        statuses.append(answer.status)
        return answer

    relay.always["write"] = note
    limited = f"flashstore/data/{folder}/{key_of('store')}"
    vault.call("POST", "sys/quotas/rate-limit/slow", path=limited, rate=1, interval="1s")
    versions = 0
    while 429 not in statuses:
        assert versions < 50
        authority.swap(versions, b"a")
        versions += 1
    vault.call("DELETE", "sys/quotas/rate-limit/slow")
    assert authority.read() == (versions, b"a")


@pytest.mark.parametrize("answer", [Answer(500), Answer(sent_bytes=-1, then="stall")])
def test_a_connection_that_fails_or_lags_is_left(host, relay, answer):
    """The timeout is an hour, so a call that waited for it would never end."""
    authority = host(VAULT_ADDR=relay.url, VAULT_CLIENT_TIMEOUT="1h").authority()
    spoiled = set()
    relay.always = dict.fromkeys(
        ["read", "write"],
        lambda request, forward: answer if request.client_port in spoiled else forward(request),
    )
    authority.swap(0, b"a")
    spoiled.add(relay.requests[-1].client_port)
    authority.swap(1, b"b")
    spoiled.add(relay.requests[-1].client_port)
    assert authority.read() == (2, b"b")


def test_a_write_that_landed_but_lags_is_sent_again_and_counts_once(host, relay):
    authority = host(VAULT_ADDR=relay.url, VAULT_CLIENT_TIMEOUT="1h").authority()
    relay.next["write"] = [
        lambda request, forward: dataclasses.replace(lose_reply(request, forward), then="stall")
    ]
    authority.swap(0, b"a")
    assert authority.read() == (1, b"a")


def test_ctrl_c_ends_a_save_that_waits_for_a_silent_vault(host, store, weights, relay):
    """The timeout is an hour, so a call that waited for it would never end."""
    stalled = threading.Event()

    def stall(_request, _forward):
        stalled.set()
        relay.always = dict.fromkeys(["read", "write"], stall)
        return Answer(sent_bytes=-1, then="stall")

    relay.next["write"] = [stall]
    machine = host(VAULT_ADDR=relay.url, VAULT_CLIENT_TIMEOUT="1h")
    saving = machine.start("save", store, "model", weights)
    assert stalled.wait(120)
    saving.send_signal(signal.SIGINT)
    assert "outcome_unknown" in saving.communicate(timeout=120)[0]
    assert host().generations(store) == [1]
