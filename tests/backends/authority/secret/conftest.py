"""Pods that have a secret, and a folder or a real S3 server on loopback."""

import os
import sys
import uuid
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[3]
for helpers in ("servers", "backends/storage/s3", "backends/authority/vault"):
    sys.path.append(str(TESTS / helpers))
pytest.register_assert_rewrite("hosts")

import s3_server  # noqa: E402
from hosts import Host  # noqa: E402
from proxy import Proxy  # noqa: E402


@pytest.fixture(scope="session")
def server():
    if os.environ["FLASHSTORE_HAVE_S3"] != "1":
        pytest.skip("S3 is not built")
    try:
        with s3_server.running() as running:
            yield running
    except s3_server.NotInstalled as reason:
        pytest.skip(str(reason))


@pytest.fixture
def proxy(server):
    with Proxy(server) as started:
        yield started


@pytest.fixture(scope="session")
def secret():
    return os.urandom(32).hex()


@pytest.fixture
def settings():
    """The variables that lead to the test's storage."""
    return {}


@pytest.fixture
def pod(secret, settings, tmp_path):
    """Makes a machine that remembers nothing. Keywords set variables, or unset them."""
    usual = {"SECRET": secret, "FLASHSTORE_AUTHORITY": "secret://SECRET"}

    def make(**variables):
        return Host(
            tmp_path, s3_server.isolated_environment(tmp_path) | settings | usual, variables
        )

    return make


@pytest.fixture
def weights(tmp_path):
    file = tmp_path / "weights"
    file.write_bytes(os.urandom(100_000))
    return file


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def bucket(request, settings):
    if os.environ.get("FLASHSTORE_SANITIZE") and "lose_reply" not in request.node.name:
        pytest.skip("to save time, only one test of a bucket runs under a sanitizer")
    settings |= request.getfixturevalue("server").environment()
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fill(pod, weights):
    """Creates a store with `weights` as model@1, and gives the machine that did."""

    def create(store):
        first = pod()
        first.run("init", store)
        first.run("save", store, "model", weights)
        return first

    return create
