"""A retry takes a new connection, and a request that takes far longer than usual is sent again.

The timeout is an hour, so a request that waited for it would fail the test by never ending.
"""

import random
import resource
import select
import socket
import threading
import time

import pytest
from driver import Failure
from mock_server import Answer
from proxy import answer_with, cut_after, error

MIB = 1 << 20
DATA = random.Random(2).randbytes(MIB)
SILENCE = answer_with(Answer(sent_bytes=-1, then="stall"))
LONG_TIMEOUT = "timeout=3600"


def spoil_open_connections(proxy, fault):
    """Those that are made later are sound."""
    spoiled = {request.client_port for request in proxy.requests}
    proxy.requests.clear()
    proxy.always = lambda request, forward: (
        fault(request, forward) if request.client_port in spoiled else forward(request)
    )
    return spoiled


def fill_pool(storage, proxy, count):
    together = threading.Barrier(count, timeout=60)

    def wait_for_all(request, forward):
        answer = forward(request)
        together.wait()
        return answer

    proxy.always = lambda request, forward: (
        wait_for_all(request, forward)
        if request.method == "PUT" and len(proxy.requests) <= count
        else forward(request)
    )
    assert storage.ask("crowd", count) == str(count)


def open_with_descriptors(open_s3, count):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, before[1]))
    try:
        return open_s3(LONG_TIMEOUT)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_the_usual_limit_on_descriptors_allows_64_requests_at_once(open_s3, proxy):
    fill_pool(open_with_descriptors(open_s3, 1024), proxy, 64)
    assert len({each.client_port for each in proxy.requests[:64]}) == 64


def test_requests_and_ranges_share_the_connections(open_s3, proxy):
    storage = open_with_descriptors(open_s3, 256)
    storage.put("object", DATA * 20)
    lock, counts = threading.Lock(), {"now": 0, "most": 0}

    def count(request, forward):
        with lock:
            counts["now"] += 1
            counts["most"] = max(counts.values())
        time.sleep(0.1)
        with lock:
            counts["now"] -= 1
        return forward(request)

    proxy.always = count
    puts = storage.ask("start", "put", 48)
    assert storage.read("object", *((i * MIB, 10) for i in range(20))) == DATA[:10] * 20
    assert storage.ask("wait", puts) == "48"
    assert counts["most"] <= 256 // 16


@pytest.mark.parametrize("answer", [error(500, "InternalError"), error(200, "InternalError")])
def test_a_retry_takes_neither_the_connection_that_failed_nor_an_idle_one(
    open_s3, client, proxy, answer
):
    storage = open_s3(f"client={client}&{LONG_TIMEOUT}")
    fill_pool(storage, proxy, 8)
    spoiled = spoil_open_connections(proxy, answer_with(answer))
    storage.put("object", DATA)
    assert len({each.client_port for each in proxy.requests} & spoiled) == 1
    assert storage.read("object", (0, MIB)) == DATA


def test_one_silent_connection_takes_the_idle_ones_with_it(open_s3, client, proxy):
    storage = open_s3(f"client={client}&{LONG_TIMEOUT}")
    fill_pool(storage, proxy, 8)
    spoiled = spoil_open_connections(proxy, SILENCE)
    assert storage.count() == 8
    assert storage.ask("crowd", 8) == "8"
    assert len([each for each in proxy.requests if each.client_port in spoiled]) == 1


def test_many_requests_on_silent_connections_are_all_sent_again(open_s3, proxy):
    storage = open_s3(LONG_TIMEOUT)
    fill_pool(storage, proxy, 24)
    spoil_open_connections(proxy, SILENCE)
    assert storage.ask("crowd", 24) == "24"


def test_the_first_requests_are_compared_with_each_other(open_s3, client, proxy):
    proxy.next = [SILENCE]
    assert open_s3(f"client={client}&{LONG_TIMEOUT}").ask("crowd", 4) == "4"


def test_a_lagging_read_goes_on_from_its_last_byte(open_s3, client, proxy):
    storage = open_s3(f"client={client}&{LONG_TIMEOUT}")
    storage.put("object", DATA)
    proxy.next = [cut_after(1000, "stall")]
    assert storage.read("object", (0, MIB)) == DATA
    assert proxy.requests[-1].headers["range"] == f"bytes=1000-{MIB - 1}"


def test_a_put_that_was_given_up_may_land_late(open_s3, client, proxy):
    overtaken, landed = threading.Event(), threading.Event()

    def hold(request, forward):
        overtaken.wait(120)
        answer = forward(request)
        landed.set()
        return answer

    storage = open_s3(f"client={client}&{LONG_TIMEOUT}")
    storage.put("earlier", DATA)
    proxy.next = [hold]
    storage.put("object", DATA)
    assert not landed.is_set()
    overtaken.set()
    assert landed.wait(120)
    assert storage.read("object", (0, MIB)) == DATA
    assert storage.count() == 2


def test_a_server_that_turns_slow_for_all_gets_few_requests_twice(open_s3, proxy):
    def slowly(request, forward):
        time.sleep(1.5)
        return Answer()

    storage = open_s3(LONG_TIMEOUT)
    proxy.always = answer_with(Answer())
    storage.put("earlier", b"")
    proxy.always = slowly
    proxy.requests.clear()
    assert storage.ask("crowd", 30) == "30"
    assert len(proxy.requests) <= 30 + 15


def test_a_retry_for_credentials_takes_a_new_connection(open_bare, key_used, container):
    def fail_first_connection(request):
        is_first = request.client_port == container.requests[0].client_port
        return Answer(500) if is_first else container.decide(request)

    container.answer = fail_first_connection
    assert key_used(open_bare(**container.variables)) == "anyone"
    assert len(container.requests) == 2


def test_the_driver_reaches_no_address_but_the_usual_loopback(open_s3):
    with socket.create_server(("127.0.0.2", 0)) as own:
        storage = open_s3(f"timeout=1&endpoint=http://127.0.0.2:{own.getsockname()[1]}")
        with pytest.raises(Failure, match="io: "):
            storage.count()
        assert not select.select([own], [], [], 0)[0]
