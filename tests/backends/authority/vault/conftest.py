"""One real Vault, set up by the commands in docs/vault.md. Every address here is on loopback."""

import contextlib
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[3]
sys.path.insert(0, str(TESTS / "servers"))
pytest.register_assert_rewrite("hosts", "vault_server")

from hosts import Host  # noqa: E402
from mock_server import PrivateAuthority  # noqa: E402
from relay import Relay  # noqa: E402
from s3_server import NotInstalled  # noqa: E402
from vault_server import Vault  # noqa: E402
from verifier import ISSUER, MEASUREMENTS, Verifier  # noqa: E402


@pytest.fixture(scope="session")
def verifier():
    return Verifier()


@pytest.fixture(scope="session")
def private_ca(tmp_path_factory):
    return PrivateAuthority(tmp_path_factory.mktemp("ca"))


def follow_the_docs(server, verifier):
    manual = (TESTS.parent / "docs/vault.md").read_text()
    commands = re.findall(r"^```sh\n(vault .*?)^```", manual, re.M | re.S)
    (server.folder / "verifier.pem").write_bytes(verifier.public_key())
    settings = {f"{role.upper()}_MEASUREMENT": value for role, value in MEASUREMENTS.items()}
    settings |= {"VAULT_TOKEN": server.root_token, "VERIFIER": ISSUER, "PROGRAM": server.program}
    script = "\n".join(['vault() { "$PROGRAM" "$@"; }', *commands])
    environment = server.environment() | settings
    subprocess.run(["sh", "-euc", script], cwd=server.folder, env=environment, check=True)


@pytest.fixture(scope="session")
def vault(tmp_path_factory, private_ca, verifier):
    try:
        server = Vault(tmp_path_factory.mktemp("vault"), private_ca)
    except NotInstalled as reason:
        pytest.skip(str(reason))
    with server:
        server.initialise()
        follow_the_docs(server, verifier)
        yield server


@pytest.fixture
def folder():
    """This test's own path in the engine."""
    return f"prod/{uuid.uuid4().hex}"


@pytest.fixture
def host(vault, folder, tmp_path):
    """Makes a fresh machine with a writer's token. Keywords set variables, or unset them."""
    with contextlib.ExitStack() as stack:

        def make(**variables):
            usual = {"FLASHSTORE_AUTHORITY": f"vault://flashstore/{folder}"}
            usual["VAULT_TOKEN"] = vault.token("flashstore-writer")
            machine = Host(tmp_path, vault.environment() | usual, variables)
            return stack.enter_context(contextlib.closing(machine))

        yield make


@pytest.fixture
def relay(vault):
    with Relay(vault) as running:
        yield running


@pytest.fixture
def weights(tmp_path):
    file = tmp_path / "weights"
    file.write_bytes(os.urandom(300_000))
    return file


@pytest.fixture
def store(host, weights, tmp_path):
    """A store whose keys are in Vault, with `weights` as model@1."""
    writer = host()
    writer.run("init", tmp_path / "store")
    writer.run("save", tmp_path / "store", "model", weights)
    return tmp_path / "store"
