"""Every endpoint that these tests name is on loopback, and each storage is given one."""

import contextlib
import functools
import os
import socket
import sys
import uuid
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[3] / "servers"))

import s3_server
from driver import Storage
from issuers import METADATA_ENDPOINT, Container, Instance, Sts
from proxy import Gate, Proxy


@pytest.fixture(scope="session")
def dead_endpoint():
    """A port that is held, so that nothing else can listen on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def start_server():
    started = {}
    with contextlib.ExitStack() as stack:

        def start(kind):
            try:
                if kind not in started:
                    started[kind] = stack.enter_context(s3_server.running(kind))
            except s3_server.NotInstalled as reason:
                pytest.skip(str(reason))
            return started[kind]

        yield start


@pytest.fixture
def server(request, start_server):
    """SeaweedFS, unless the test is parametrized."""
    return start_server(getattr(request, "param", "seaweedfs"))


@pytest.fixture
def proxy(server):
    with Proxy(server) as started:
        yield started


@pytest.fixture
def gate(proxy):
    proxy.always = Gate()
    return proxy.always


@pytest.fixture(params=["curl", "libs3"])
def client(request):
    if request.param == "libs3" and os.environ["FLASHSTORE_HAVE_LIBS3"] != "1":
        pytest.skip("libs3 is not built")
    return request.param


@pytest.fixture
def place():
    """A bucket and prefix of the test's own."""
    return f"{s3_server.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home/.aws").mkdir(parents=True)
    return tmp_path / "home"


@pytest.fixture
def environment(server, proxy, home, dead_endpoint):
    """Makes one that leads to the proxy. A variable given as None is left out."""

    def make(**variables):
        usual = {"HOME": home, "AWS_ENDPOINT_URL": proxy.url}
        usual |= {"AWS_ENDPOINT_URL_STS": dead_endpoint, "BOTO_CONFIG": os.devnull}
        usual |= {METADATA_ENDPOINT: dead_endpoint}
        whole = server.environment() | usual | variables
        assert whole[METADATA_ENDPOINT].startswith("http://127.0.0.1:")
        return {name: str(value) for name, value in whole.items() if value is not None}

    return make


@pytest.fixture
def open_s3(environment, place, tmp_path):
    opened = []

    def open_one(query="", *, place=place, callback=None, **variables):
        settings = environment(**variables)
        assert settings["AWS_ENDPOINT_URL"] and settings["AWS_ENDPOINT_URL_STS"]
        arguments = [f"s3://{place}?{query}", *([callback] if callback else [])]
        opened.append(Storage(arguments, settings, tmp_path))
        opened[-1].result()
        return opened[-1]

    yield open_one
    for storage in opened:
        storage.close()


@pytest.fixture
def open_bare(open_s3):
    return functools.partial(open_s3, AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)


@pytest.fixture
def key_used(gate):
    def make_request(storage):
        storage.count()
        return gate.admitted[-1]

    return make_request


@pytest.fixture
def sts(gate):
    with Sts(gate) as mock:
        yield mock


@pytest.fixture
def container(gate):
    with Container(gate) as mock:
        yield mock


@pytest.fixture
def instance(gate):
    with Instance(gate) as mock:
        yield mock
