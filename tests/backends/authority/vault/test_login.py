"""Tokens and attestation, under the policies and roles of docs/vault.md."""

import time

import pytest
from hosts import Failure
from verifier import Verifier


def attested(host, role, jwt, **variables):
    """It keeps a writer's VAULT_TOKEN too, which it must not use."""
    machine = host(FLASHSTORE_VAULT_ROLE=role, FLASHSTORE_VAULT_JWT_FILE="jwt", **variables)
    (machine.home / "jwt").write_text(f"\ufeff{jwt}\r\n")
    return machine


def test_a_writer_saves_and_a_restorer_only_restores(host, verifier, weights, tmp_path):
    store = tmp_path / "store"
    writer = attested(host, "writer", verifier.jwt("writer"), VAULT_TOKEN=None)
    writer.run("init", store)
    writer.run("save", store, "model", weights)
    pod = attested(host, "restorer", verifier.jwt("restorer", log="x" * 200_000))
    pod.run("restore", store, "model", "out")
    assert (pod.home / "out/weights").read_bytes() == weights.read_bytes()
    pod.run("verify", store)
    assert pod.refusal("save", store, "model", weights).startswith("read_only")
    assert writer.generations(store) == [1]


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"measurement": "c3" * 48}, '"measurement" does not match'),
        ({"debug": True}, '"debug" does not match'),
        ({"aud": "another"}, "audience"),
        ({"exp": int(time.time()) - 3600}, "expired"),
    ],
)
def test_the_wrong_claims_get_no_key(host, verifier, store, relay, claims, reason):
    jwt = verifier.jwt("restorer", **claims)
    pod = attested(host, "restorer", jwt, VAULT_ADDR=relay.url)
    refusal = pod.refusal("restore", store, "model", "out")
    assert refusal.startswith("no_key") and reason in refusal and jwt[-20:] not in refusal
    assert relay.take_calls() == ["leader", "login"]
    assert [file.name for file in pod.home.iterdir()] == ["jwt"]


def test_another_verifier_or_role_gets_no_key(host, verifier, store):
    assert "signature" in attested(host, "writer", Verifier().jwt("writer")).refusal("list", store)
    assert "measurement" in attested(host, "writer", verifier.jwt("restorer")).refusal(
        "list", store
    )
    assert "not be found" in attested(host, 'é"', verifier.jwt("writer")).refusal("list", store)


@pytest.mark.parametrize("source", ["jwt_file", "jwt_command", "attest"])
def test_an_expired_token_is_replaced_by_attesting_again(host, vault, verifier, relay, source):
    role = vault.call("GET", "auth/jwt/role/writer")["data"]
    vault.call("POST", "auth/jwt/role/brief", **role | {"token_ttl": 2})
    machine = host(VAULT_ADDR=relay.url, VAULT_TOKEN=None)
    file = machine.home / "jwt"
    file.write_text(verifier.jwt("writer"))
    authority = machine.authority(
        role="brief", **{source: "cat jwt" if source == "jwt_command" else "jwt"}
    )
    authority.swap(0, b"a")
    file.write_text(verifier.jwt("writer", debug=True))
    time.sleep(2)
    relay.take_calls()
    with pytest.raises(Failure, match=r"no_key: .*debug"):
        authority.read()
    file.write_text(verifier.jwt("writer"))
    assert authority.read() == (1, b"a")
    assert relay.take_calls() == ["login", "login", "revoke", "read"]


def test_a_token_is_kept_until_it_is_revoked(host, vault, verifier, relay):
    authority = attested(host, "writer", verifier.jwt("writer"), VAULT_ADDR=relay.url).authority()
    authority.swap(0, b"a")
    authority.read()
    vault.call("POST", "auth/token/revoke", token=relay.requests[-1].headers["x-vault-token"])
    assert relay.take_calls().count("login") == 1
    authority.swap(1, b"b")
    assert relay.take_calls() == ["write", "login", "revoke", "write"]


def test_the_method_can_be_mounted_elsewhere_with_a_default_role(host, vault, verifier, store):
    vault.call("POST", "sys/auth/gpu/attest", type="jwt")
    key, role = verifier.public_key().decode(), vault.call("GET", "auth/jwt/role/writer")["data"]
    vault.call("POST", "auth/gpu/attest/config", jwt_validation_pubkeys=key, default_role="all")
    vault.call("POST", "auth/gpu/attest/role/all", **role)
    pod = attested(
        host, None, verifier.jwt("writer"), FLASHSTORE_VAULT_AUTH_MOUNT="auth/gpu/attest/"
    )
    assert pod.generations(store) == [1]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"jwt_file": "absent"}, "its file: cannot read .*absent"),
        ({"attest": "absent"}, "its callback: the verifier is away"),
        ({"jwt_command": "echo no quote >&2; exit 3"}, "status 3: no quote"),
        ({"jwt_command": "true"}, "gave nothing"),
        ({"jwt_command": """echo '{"token": "a.b.c"}'"""}, "the JWT alone"),
        ({"jwt_command": "exec sleep 60"}, "did not end within 1 s"),
    ],
)
def test_a_source_that_fails_is_named_and_no_token_stands_in(host, options, reason):
    with pytest.raises(Failure, match=f"no_key: .*{reason}"):
        host(VAULT_CLIENT_TIMEOUT="1").authority(**options).read()


def test_the_token_file_is_read_again_when_its_token_is_refused(host, vault):
    machine = host(VAULT_TOKEN=None)
    authority = machine.authority()
    with pytest.raises(Failure, match=r"no_key: .*\.vault-token' has none"):
        authority.read()
    for version in range(2):
        token = vault.token("flashstore-writer")
        (machine.home / ".vault-token").write_text(f"\ufeff{token}\r\n")
        authority.swap(version, b"a")
        vault.call("POST", "auth/token/revoke", token=token)
    with pytest.raises(Failure, match=r"no_key: .*expired") as refusal:
        authority.read()
    assert token not in str(refusal.value)
