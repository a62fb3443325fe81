"""The real S3 server, behind a proxy that loses replies or mishandles conditions."""

import dataclasses
import re
import threading
import time
import uuid

import pytest
from hosts import finish
from mock_server import Answer
from proxy import answer_with, error, pass_on
from s3_server import BUCKET, READER


def is_swap(request):
    return request.method == "PUT" and re.search(r"/keys/\w+-\w+$", request.target)


def on_swaps(proxy, *faults):
    """Does each fault to one write of the record, and passes everything else on."""
    left = list(faults)
    proxy.always = lambda request, forward: (
        left.pop(0)(request, forward) if is_swap(request) and left else forward(request)
    )
    return left


def without(request, *names):
    kept = {name: value for name, value in request.headers.items() if name not in names}
    return dataclasses.replace(request, headers=kept)


def lose_reply(request, forward):
    return dataclasses.replace(forward(request), sent_bytes=-1)


def lose_request(request, forward):
    return Answer(sent_bytes=-1)


def send_twice(request, forward):
    forward(request)
    return forward(request)


def fail_afterwards(request, forward):
    forward(request)
    return error(500, "InternalError")


def report_rival(request, forward):
    return error(409, "ConditionalRequestConflict")


@pytest.fixture
def store(pod, bucket, server):
    """One for all these tests, since SeaweedFS can take seconds over a creation's race."""
    location = f"s3://{BUCKET}/shared"
    if server.request("GET", f"/{BUCKET}/shared/keys/probe")[0] == 404:
        pod().run("init", location)
    return location


@pytest.fixture
def lineage():
    return uuid.uuid4().hex


def generations(machine, store, lineage):
    listed = machine.run("list", store)
    return sorted(each["generation"] for each in listed if each["lineage"].startswith(lineage))


def count_keys(machine, store):
    machine.run("key", "export", store, "key", "--force")
    return bytes.fromhex((machine.home / "key").read_text().removeprefix("flashstore-key-"))[70]


@pytest.mark.parametrize(
    "fault", [lose_reply, lose_request, send_twice, fail_afterwards, report_rival]
)
def test_each_swap_happens_once(pod, store, lineage, proxy, weights, fault):
    machine = pod(AWS_ENDPOINT_URL=proxy.url)
    keys = count_keys(machine, store)
    for command in (["save", store, lineage, weights], ["key", "rotate", store]):
        left = on_swaps(proxy, fault)
        machine.run(*command)
        assert not left
    assert generations(pod(), store, lineage) == [1] and count_keys(machine, store) == keys + 1


def test_a_store_is_created_though_its_replies_are_lost(pod, bucket, proxy):
    left = on_swaps(proxy, *[lose_reply, pass_on] * 2)
    pod(AWS_ENDPOINT_URL=proxy.url).run("init", bucket)
    assert not left and pod().generations(bucket) == []


@pytest.mark.parametrize("arrives", [True, False])
def test_others_may_commit_while_a_reply_is_lost(pod, store, lineage, proxy, weights, arrives):
    rival, once = pod(), threading.Event()

    def overtake(request, forward):
        if arrives:
            forward(request)
        for _ in range(2):
            rival.run("save", store, f"{lineage}-rival", weights)
        once.set()
        return Answer(sent_bytes=-1)

    def wait(request, forward):
        """For a write that is sent again because the first is slow."""
        once.wait()
        return forward(request)

    on_swaps(proxy, overtake, wait, wait)
    pod(AWS_ENDPOINT_URL=proxy.url).run("save", store, lineage, weights)
    assert generations(rival, store, lineage) == [1, 1, 2]


def test_racing_hosts_that_lose_replies_lose_no_snapshot(pod, store, lineage, proxy, weights):
    left = on_swaps(proxy, *[lose_reply, pass_on] * 4)
    machines = {f"{lineage}-{number}": pod(AWS_ENDPOINT_URL=proxy.url) for number in range(4)}
    for _ in range(2):
        for save in [each.start("save", store, own, weights) for own, each in machines.items()]:
            finish(save)
    assert not left and generations(pod(), store, lineage) == [1] * 4 + [2] * 4


def test_a_swap_that_is_never_confirmed_is_not_called_a_failure(
    pod, store, lineage, proxy, weights
):
    on_swaps(proxy, fail_afterwards, *[answer_with(error(403, "AccessDenied"))] * 100)
    refusal = pod(AWS_ENDPOINT_URL=proxy.url).refusal("save", store, lineage, weights)
    assert refusal.startswith("outcome_unknown") and generations(pod(), store, lineage) == [1]


@pytest.mark.parametrize(
    ("header", "words"),
    [("if-match", "ignores If-Match"), ("if-none-match", "lets several writes pass")],
)
def test_a_server_that_ignores_a_condition_gets_no_keys(pod, bucket, proxy, header, words):
    proxy.always = lambda request, forward: forward(without(request, header))
    refusal = pod(AWS_ENDPOINT_URL=proxy.url).refusal("init", bucket)
    assert refusal.startswith("unsupported") and words in refusal
    assert not any(map(is_swap, proxy.requests))


def test_a_server_that_checks_and_writes_in_two_steps_gets_no_keys(pod, bucket, proxy):
    tags, lock = {}, threading.Lock()

    def check_then_write(request, forward):
        if request.method != "PUT":
            return forward(request)
        if request.headers.get("if-match") != tags.get(request.target):
            return error(412, "PreconditionFailed")
        time.sleep(0.3)
        with lock:
            answer = forward(without(request, "if-match", "if-none-match"))
            tags[request.target] = {n.lower(): v for n, v in answer.headers.items()}["etag"]
        return answer

    proxy.always = check_then_write
    assert "lets several writes pass" in pod(AWS_ENDPOINT_URL=proxy.url).refusal("init", bucket)


def test_a_host_behind_such_a_proxy_reads_but_does_not_write(pod, store, lineage, proxy, weights):
    proxy.always = lambda request, forward: forward(without(request, "if-match"))
    machine = pod(AWS_ENDPOINT_URL=proxy.url)
    assert "ignores If-Match" in machine.refusal("save", store, lineage, weights)
    assert generations(machine, store, lineage) == [] and not any(map(is_swap, proxy.requests))


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (error(501, "NotImplemented"), "needs conditional writes"),
        (error(412, "PreconditionFailed"), "conditional writes do not work"),
    ],
)
def test_a_server_that_refuses_every_condition_is_named(pod, bucket, proxy, answer, words):
    proxy.always = lambda request, forward: (
        answer if "if-match" in request.headers else forward(request)
    )
    assert words in pod(AWS_ENDPOINT_URL=proxy.url).refusal("init", bucket)


def test_reading_needs_no_right_to_write(pod, store, lineage, weights):
    pod().run("save", store, lineage, weights)
    machine = pod(AWS_ACCESS_KEY_ID=READER[0], AWS_SECRET_ACCESS_KEY=READER[1])
    machine.run("restore", store, lineage, "out")
    assert (machine.home / "out/weights").read_bytes() == weights.read_bytes()
    assert machine.refusal("key", "rotate", store).startswith("read_only")


def test_a_wrong_secret_is_named(pod, store, secret):
    assert "the secret in SECRET is wrong" in pod(SECRET=secret[::-1]).refusal("list", store)
