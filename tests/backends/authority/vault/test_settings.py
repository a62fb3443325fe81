"""Variables, options and TLS."""

import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from hosts import Failure
from mock_server import PrivateAuthority


def works(machine, **options):
    authority = machine.authority(**options)
    authority.swap(0, b"a", machine.home)
    return authority.read(machine.home) == (1, b"a")


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"VAULT_ADDR": None}, "set VAULT_ADDR"),
        ({"VAULT_ADDR": "http://vault.invalid:8200"}, "in the clear"),
        ({"VAULT_ADDR": "unix:///run/agent.sock"}, "VAULT_ADDR is"),
        ({"VAULT_CACERT": "absent.pem"}, "VAULT_CACERT: cannot read"),
        ({"VAULT_CACERT": "."}, "holds no certificate"),
        ({"VAULT_TLS_SERVER_NAME": "a/b"}, "not a host's name"),
        ({"VAULT_CLIENT_TIMEOUT": "soon"}, "such as 30s"),
        ({"VAULT_MAX_RETRIES": "-1"}, "write a number"),
        ({"VAULT_NAMESPACE": "a\r\nX: b"}, "control character"),
        ({"VAULT_TOKEN": "a" * 16385}, "VAULT_TOKEN is over 16384"),
        ({"FLASHSTORE_VAULT_ROLE": "writer"}, "needs a JWT"),
        ({"FLASHSTORE_VAULT_JWT_FILE": "a", "FLASHSTORE_VAULT_JWT_COMMAND": "b"}, "one way"),
        ({"FLASHSTORE_VAULT_ROLE_ID": "a", "FLASHSTORE_VAULT_KUBERNETES_ROLE": "b"}, "one way"),
        ({"FLASHSTORE_VAULT_ROLE_ID": "a", "FLASHSTORE_VAULT_JWT_FILE": "b"}, "one way"),
        ({"FLASHSTORE_VAULT_SECRET_ID": "a"}, "set FLASHSTORE_VAULT_ROLE_ID"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_sent(host, variables, reason):
    with pytest.raises(Failure, match=f"invalid: .*{reason}"):
        host(**variables).authority()


def test_a_token_of_16_kib_reaches_the_server(host):
    with pytest.raises(Failure, match="HTTP 4"):
        host(VAULT_TOKEN="a" * 16384).authority().read()


def test_a_token_cannot_add_a_header(host):
    with pytest.raises(Failure, match="is no token"):
        host(VAULT_TOKEN="a\r\nX: b").authority().read()


def test_settings_work_as_people_type_them(host, vault, tmp_path):
    token = vault.token("flashstore-writer")
    (tmp_path / "sink").write_text(token)
    assert works(host(VAULT_ADDR=f"{vault.url}/\n", VAULT_TOKEN=f"{token}\r\n"))
    assert works(host(VAULT_CLIENT_TIMEOUT="1m30s", VAULT_ADDR=f"localhost:{vault.port}"))
    assert works(host(VAULT_TOKEN=None, VAULT_TOKEN_PATH=tmp_path / "sink"))
    assert works(host(VAULT_ADDR="?", BAO_ADDR=vault.url, VAULT_TOKEN="?", BAO_TOKEN=token))


def test_options_come_before_variables(host, vault):
    wrong = dict.fromkeys(["VAULT_ADDR", "VAULT_CACERT", "FLASHSTORE_VAULT_JWT_FILE"], "?")
    assert works(host(**wrong), address=vault.url, ca_file=vault.ca_file, token=vault.root_token)
    with pytest.raises(Failure, match="one way"):
        host().authority(token="a", attest="b")


def test_the_namespace_goes_with_each_call_in_it(host, relay, verifier):
    """A simulation: the community edition ignores the header."""
    machine = host(VAULT_ADDR=relay.url, VAULT_NAMESPACE="admin/team/")
    assert works(machine, role="writer", jwt_command=f"echo {verifier.jwt('writer')}")
    sent = [request.headers.get("x-vault-namespace") for request in relay.requests]
    assert relay.take_calls() == ["leader", "login", "mount", "write", "read"]
    assert sent == [None] + 4 * ["admin/team"]


def test_authorities_come_from_a_folder_or_from_text(host, vault, tmp_path):
    (tmp_path / "certificates/inner").mkdir(parents=True)
    PrivateAuthority(tmp_path / "certificates", "Another CA")
    shutil.copy(vault.ca_file, tmp_path / "certificates")
    assert works(host(VAULT_CACERT=None, VAULT_CAPATH=tmp_path / "certificates"))
    assert works(host(VAULT_CACERT=None, VAULT_CACERT_BYTES=vault.ca_file.read_text()))


def test_the_certificate_is_always_verified(host, vault, tmp_path):
    by_address = f"https://127.0.0.1:{vault.port}"
    for variables in [
        {"VAULT_CACERT": None},
        {"VAULT_CACERT": PrivateAuthority(tmp_path, "Another CA").file},
        {"VAULT_CACERT": None, "VAULT_SKIP_VERIFY": "true"},
        {"VAULT_ADDR": by_address},
        {"VAULT_TLS_SERVER_NAME": "other.localhost"},
    ]:
        with pytest.raises(Failure, match=r"io: .*cannot be used: .*certificate.*VAULT_CACERT"):
            host(**variables).authority().read()
    assert works(host(VAULT_ADDR=by_address, VAULT_TLS_SERVER_NAME="localhost"))


def test_a_client_certificate_is_shown(host, vault):
    strict = {"VAULT_ADDR": f"https://localhost:{vault.mutual_port}"}
    with pytest.raises(Failure, match=r"io: .*does not answer"):
        host(**strict).authority().read()
    pem = vault.certificate
    assert works(host(**strict, VAULT_CLIENT_CERT=pem, VAULT_CLIENT_KEY=pem))


def test_an_encrypted_client_key_is_refused_and_nobody_is_asked(host, vault, tmp_path):
    key = serialization.load_pem_private_key(Path(vault.certificate).read_bytes(), None)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    locked = tmp_path / "locked.pem"
    locked.write_bytes(key.private_bytes(*form, serialization.BestAvailableEncryption(b"hush")))
    machine = host(VAULT_CLIENT_CERT=vault.certificate, VAULT_CLIENT_KEY=locked)
    output, errors = machine.start("init", tmp_path / "store").communicate(timeout=60)
    assert "locked.pem" in output
    assert "pass phrase" not in errors
