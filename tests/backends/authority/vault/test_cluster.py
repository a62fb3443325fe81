"""Standbys, and a change of the active node."""

import contextlib
import dataclasses

import pytest
from hosts import Failure
from relay import Relay, answer_with
from vault_server import Vault, wait_until


@pytest.fixture(scope="module")
def cluster(vault, private_ca, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        nodes = [Vault(tmp_path_factory.mktemp("node"), private_ca, raft=True) for _ in range(2)]
        first, second = map(stack.enter_context, nodes)
        first.initialise()
        first.call("POST", "sys/mounts/flashstore", type="kv", options={"version": "2"})
        second.join(first)
        yield nodes


def client_of(host, node, **variables):
    return host(**{"VAULT_ADDR": node.url, "VAULT_TOKEN": node.root_token} | variables).authority()


def test_a_standby_forwards(host, cluster):
    active, standby = cluster
    assert not standby.call("GET", "sys/leader").get("is_self")
    authority = client_of(host, standby)
    authority.swap(0, b"a")
    client_of(host, active).swap(1, b"b")
    assert authority.read() == (2, b"b")


def test_a_standbys_redirect_is_followed_once(host, cluster):
    def forbid_forwarding(request, forward):
        headers = request.headers | {"X-Vault-No-Request-Forwarding": "1"}
        return forward(dataclasses.replace(request, headers=headers))

    with Relay(cluster[1]) as relay:
        relay.always["write"] = forbid_forwarding
        authority = client_of(host, cluster[1], VAULT_ADDR=relay.url)
        authority.swap(0, b"a")
        authority.swap(1, b"b")
        assert authority.read() == (2, b"b")
        assert relay.take_calls() == ["leader", "mount", "write"]


def test_no_update_is_lost_or_doubled_while_the_active_node_steps_down(host, cluster):
    authority = client_of(host, cluster[0], VAULT_CLIENT_TIMEOUT="5m")
    authority.swap(0, b"\0")
    term = cluster[0].call("GET", "sys/leader")["active_time"]
    authority.send("count", "store")
    cluster[0].call("PUT", "sys/step-down")
    authority.answer()
    wait_until(lambda: term.encode() not in cluster[0].request("GET", "sys/leader")[1])
    authority.ask("count", "store")
    assert authority.read() == (41, bytes([40]))


@pytest.mark.parametrize("says", [{"performance_standby": True}, {}], ids=["Enterprise", "OpenBao"])
def test_a_node_that_becomes_a_lagging_standby_is_not_read(host, vault, relay, says):
    """A simulation: the relay plays that node."""
    relay.always["leader"] = answer_with(200, ha_enabled=True, is_self=True)
    authority = host(VAULT_ADDR=relay.url, VAULT_CACERT=vault.ca_file).authority()
    authority.swap(0, b"old")
    authority.read()
    old = relay.forward(relay.requests[-1])
    host().authority().swap(1, b"new")
    relay.always["read"] = lambda request, forward: old
    relay.always["leader"] = answer_with(200, ha_enabled=True, leader_address=vault.url, **says)
    assert authority.read() == (2, b"new")


def test_a_standby_without_an_active_node_is_not_read(host, relay):
    relay.always["leader"] = answer_with(200, ha_enabled=True)
    with pytest.raises(Failure, match=r"io: .*names no active node"):
        host(VAULT_ADDR=relay.url, VAULT_MAX_RETRIES="1").authority().read()
    assert relay.take_calls() == ["leader", "leader"]


def test_a_redirect_never_drops_tls_or_goes_on_for_ever(host, vault, relay, private_ca):
    with Relay(vault, private_ca.server_context()) as secure:
        authority = host(VAULT_ADDR=secure.url, VAULT_MAX_RETRIES="0").authority()
        for target, reason in [(relay, "lacks TLS"), (secure, "in a circle")]:
            secure.always["write"] = answer_with(307, {"Location": f"{target.url}/v1/a"})
            with pytest.raises(Failure, match=f"^io: .*{reason}"):
                authority.swap(0, b"a")
    assert relay.take_calls() == []
