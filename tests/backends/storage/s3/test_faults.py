"""What a server or the network does wrong is retried up to a deadline, then told."""

import contextlib
import dataclasses
import itertools
import os
import random
import time

import pytest
from driver import Failure
from mock_server import Answer, Handler
from proxy import answer_with, cut_after, error, pass_on, with_range

MIB, GIB = 1 << 20, 1 << 30
DATA = random.Random(1).randbytes(3 * MIB)
WHOLE = (0, len(DATA))
SLOW_DOWN = answer_with(error(503, "SlowDown", "Please reduce your request rate."))
SILENCE = answer_with(Answer(sent_bytes=-1, then="stall"))
PASSING_FAULTS = {
    "503": SLOW_DOWN,
    "500": answer_with(error(500, "InternalError")),
    "429": answer_with(Answer(429)),
    "503 without a body": answer_with(Answer(503)),
    "502 from a gateway": answer_with(Answer(502, b"<html><h1>Bad Gateway</h1><hr></html>")),
    "timeout": answer_with(error(400, "RequestTimeout")),
    "reset": answer_with(Answer(sent_bytes=-1)),
    "reset after the work": cut_after(-1),
}


@contextlib.contextmanager
def fails_after(seconds, words):
    """The upper bound leaves room for a loaded machine, and none for the default timeout."""
    started = time.monotonic()
    with pytest.raises(Failure, match=words):
        yield
    assert seconds - 0.05 <= time.monotonic() - started < seconds + 20


def listing(body):
    return answer_with(Answer(body=f"<ListBucketResult>{body}</ListBucketResult>".encode()))


@pytest.fixture
def storage(open_s3, client):
    opened = open_s3(f"client={client}")
    opened.put("object", DATA)
    return opened


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_is_not_seen(storage, proxy, fault):
    def despite_fault(operation, *arguments):
        proxy.next = [PASSING_FAULTS[fault]]
        result = operation(*arguments)
        assert not proxy.next
        return result

    despite_fault(storage.put, "large", DATA)
    despite_fault(storage.put, "small", b"few bytes")
    despite_fault(storage.ask, "remove", "object")
    assert despite_fault(storage.read, "large", WHOLE) == DATA
    assert despite_fault(storage.read, "small", (4, 5)) == b"bytes"
    assert despite_fault(storage.count) == 2


def test_a_lasting_fault_ends_at_the_deadline_with_the_servers_reason(open_s3, client, proxy):
    storage = open_s3(f"client={client}&timeout=2")
    proxy.always = SLOW_DOWN
    with fails_after(2, r"io: cannot write s3://.*/object at http.*SlowDown: Please reduce your"):
        storage.put("object", b"x")
    assert 2 <= len(proxy.requests) <= 9
    proxy.always = pass_on
    storage.put("object", b"x")
    proxy.next = [SLOW_DOWN]
    assert storage.count() == 1


def test_a_last_try_that_the_deadline_cuts_off_does_not_hide_the_reason(open_s3, proxy):
    def busy_then_silent(request, forward):
        times.append(time.monotonic())
        return (SLOW_DOWN if times[-1] - times[0] < 4 else SILENCE)(request, forward)

    times = []
    proxy.always = busy_then_silent
    with pytest.raises(Failure, match="503 SlowDown"):
        open_s3("timeout=6").count()
    assert times[-1] - times[0] >= 4


def test_retries_back_off_and_do_not_march_in_step(open_s3, proxy):
    times = {}

    def refuse_five_times(request, forward):
        times.setdefault(request.target, []).append(time.monotonic())
        return Answer(503) if len(times[request.target]) <= 5 else forward(request)

    proxy.always = refuse_five_times
    assert open_s3().ask("crowd", 20) == "20"
    pauses = [[b - a for a, b in itertools.pairwise(each)] for each in times.values()]
    assert all(pause >= 0.024 * 2**step for each in pauses for step, pause in enumerate(each))
    last = [each[-1] for each in pauses]
    assert max(last) - min(last) > 0.1


def test_an_upload_that_is_always_refused_is_never_acknowledged(open_s3, client, proxy):
    proxy.always = lambda request, forward: (
        Answer(503) if request.method == "PUT" else forward(request)
    )
    with fails_after(1, "io: cannot write"):
        open_s3(f"client={client}&timeout=1").put("object", DATA)


def test_an_error_inside_a_success_is_an_error(storage, proxy):
    proxy.next = [answer_with(error(200, "InternalError"))]
    storage.put("second", DATA)
    assert storage.read("second", WHOLE) == DATA


def test_an_error_in_place_of_a_listing_is_retried(open_s3, client, proxy):
    proxy.next = [answer_with(error(200, "InternalError"))]
    assert open_s3(f"client={client}").count() == 0
    assert len(proxy.requests) == 2


def test_throttling_is_retried_although_its_status_is_400(open_s3, proxy):
    codes = ["Throttling", "KMS.ThrottlingException", "RequestLimitExceeded"]
    proxy.next = [answer_with(error(400, code)) for code in codes]
    open_s3().put("object", b"x")
    assert len(proxy.requests) == 4


def test_an_archived_object_is_not_blamed_on_the_credentials(open_s3, proxy):
    proxy.always = answer_with(error(403, "InvalidObjectState"))
    with pytest.raises(Failure, match=r"io: .*InvalidObjectState.*from the archive"):
        open_s3().read("object", (0, 1))


def test_an_upload_that_is_refused_before_its_body_gives_the_reason(storage, proxy):
    proxy.answer_early = lambda request: error(403, "AccessDenied", "Not today.")
    with pytest.raises(Failure, match=r"read_only: .*AccessDenied: Not today"):
        storage.put("second", DATA)


def test_an_upload_that_is_refused_midway_is_never_acknowledged(open_s3, client, proxy):
    class Interrupter(Handler):
        def do_PUT(self):
            self.rfile.read(1)
            self.send(Answer(503, headers={"Connection": "close"}))
            proxy.closing.wait()

    proxy.RequestHandlerClass = Interrupter
    with pytest.raises(Failure, match="io: cannot write"):
        open_s3(f"client={client}&timeout=1").ask("zeros", "object", 256 * MIB)


def test_an_object_over_the_servers_limit_is_refused_before_it_is_sent(open_s3, client, proxy):
    def refuse(request):
        lengths.append(int(request.headers["content-length"]))
        return error(400, "EntityTooLarge", "Your proposed upload exceeds the maximum.")

    lengths, size = [], (5 * GIB if os.environ.get("FLASHSTORE_TEST_THOROUGH") else 64 * MIB) + 1
    proxy.answer_early = refuse
    with pytest.raises(Failure, match=r"io: cannot write s3://.*/object .*EntityTooLarge: Your"):
        open_s3(f"client={client}").ask("zeros", "object", size)
    assert lengths == [size]


def test_a_read_outlasts_resets_in_its_body(storage, proxy):
    proxy.next = [cut_after(MIB)] * 2
    assert storage.read("object", (5, MIB), (MIB + 9, 2 * MIB - 9)) == (
        DATA[5 : MIB + 5] + DATA[MIB + 9 :]
    )
    assert not proxy.next


def test_a_stalled_read_goes_on_from_where_it_stalled(storage, open_s3, client, proxy):
    impatient = open_s3(f"client={client}&timeout=4")
    proxy.next = [cut_after(MIB, "stall")]
    assert impatient.read("object", WHOLE) == DATA
    assert f"bytes={MIB}-{len(DATA) - 1}" in [each.headers.get("range") for each in proxy.requests]


def test_an_upload_whose_answer_never_comes_is_harmless(open_s3, client, proxy):
    storage = open_s3(f"client={client}&timeout=6")
    proxy.next = [cut_after(-1, "stall")]
    storage.put("object", b"stored twice")
    assert storage.read("object", (0, 12)) == b"stored twice"
    assert storage.count() == 1


def test_an_upload_that_outlasts_the_deadline_gets_more_tries_but_not_endless_ones(open_s3, proxy):
    def reset_late(request, forward):
        time.sleep(1.05)
        return Answer(sent_bytes=-1)

    storage = open_s3("timeout=1")
    proxy.next = [reset_late] * 2
    storage.put("object", DATA * 4)
    proxy.always = reset_late
    with fails_after(4, "io: cannot write"):
        storage.put("second", DATA * 4)


def test_a_silent_server_is_named_at_the_deadline(open_s3, client, proxy):
    proxy.always = SILENCE
    with fails_after(2, f"io: cannot list .* at {proxy.url}.*stalled"):
        open_s3(f"client={client}&timeout=2").count()


def test_a_queue_does_not_wait_out_the_deadline_for_each_request(open_s3, proxy):
    proxy.always = SLOW_DOWN
    # The proxy must get through the queue within one timeout, or the retries begin again.
    assert open_s3("timeout=6").ask("crowd", 500) == "0"
    assert 500 <= len(proxy.requests) <= 500 + 64 * 12


def test_a_connection_that_the_server_closed_is_replaced(storage, proxy):
    proxy.hang_up()
    storage.put("second", DATA)
    proxy.hang_up()
    assert storage.read("second", WHOLE) == DATA


def test_a_server_that_ignores_ranges_gives_the_same_results(storage, proxy):
    storage.put("empty", b"")
    proxy.always = with_range(None)
    assert storage.read("object", (7, 10), (MIB, 5), (3 * MIB - 4, 4)) == (
        DATA[7:17] + DATA[MIB : MIB + 5] + DATA[-4:]
    )
    assert storage.read("empty") == b""
    with pytest.raises(Failure, match=r"damaged: .*ends before"):
        storage.read("object", (3 * MIB - 4, 5))


def test_a_shorter_or_earlier_range_than_was_asked_for_is_used(open_s3, proxy):
    storage = open_s3()
    storage.put("object", DATA)
    proxy.next = [with_range("bytes=100-199"), with_range("bytes=0-999")]
    assert storage.read("object", (100, 300)) == DATA[100:400]


def test_a_later_range_than_was_asked_for_is_no_data_and_no_damage(open_s3, proxy):
    open_s3().put("object", DATA)
    proxy.always = with_range("bytes=101-400")
    with pytest.raises(Failure, match=r"io: .*other bytes"):
        open_s3("timeout=1").read("object", (100, 300))


def test_a_listing_of_over_1000_keys_is_whole_even_if_a_page_is_reset(
    open_s3, client, proxy, server
):
    assert open_s3(AWS_ENDPOINT_URL_S3=server.endpoint).ask("crowd", 1030) == "1030"
    proxy.next = [cut_after(20000), pass_on, cut_after(2000)]
    assert open_s3(f"client={client}").count() == 1030
    assert len(proxy.requests) == (5 if client == "libs3" else 4)


@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
def test_a_listing_that_ends_early_without_a_reset_is_asked_for_again(storage, proxy, kept):
    def end_early(request, forward):
        whole = forward(request).body
        headers = {"Content-Length": len(whole), "Connection": "close"}
        return Answer(200, whole[: int(kept * len(whole))], headers)

    assert storage.ask("crowd", 9) == "9"
    proxy.next = [end_early]
    assert storage.count() == 10


def test_a_listing_that_is_reset_after_its_headers_is_not_an_empty_one(storage, proxy):
    proxy.next = [cut_after(0)]
    assert storage.count() == 1


@pytest.mark.parametrize("client", ["libs3"], indirect=True)
def test_an_empty_page_does_not_end_a_listing_of_libs3(storage, proxy):
    proxy.next = [listing("<IsTruncated>true</IsTruncated>")]
    assert storage.count() == 1


@pytest.mark.parametrize("client", ["libs3"], indirect=True)
def test_a_length_that_libs3_cannot_see_is_named(storage, proxy):
    def in_lower_case(request, forward):
        answer = forward(request)
        return Answer(answer.status, answer.body, {n.lower(): v for n, v in answer.headers.items()})

    class Verbatim(Handler):
        def send_header(self, name, value):
            if name != "Content-Length":
                super().send_header(name, value)

    proxy.always, proxy.RequestHandlerClass = in_lower_case, Verbatim
    proxy.hang_up()
    with pytest.raises(Failure, match=r"io: .*no Content-Length.*leave out client=libs3"):
        storage.read("object", WHOLE)
    with pytest.raises(Failure, match=r"io: .*no Content-Length.*leave out client=libs3"):
        storage.put("second", b"bytes")


def test_an_empty_page_does_not_end_a_listing(open_s3, proxy, place):
    more = "<IsTruncated>true</IsTruncated><NextContinuationToken>a+/=</NextContinuationToken>"
    key = place.partition("/")[2] + "/object"
    proxy.next = [listing(more), listing(f"<Contents><Key>{key}</Key><Size>1</Size></Contents>")]
    assert open_s3().count() == 1
    assert "continuation-token=a%2B%2F%3D&" in proxy.requests[1].target


BAD_LISTINGS = {
    "never ends": listing(
        "<IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken>"
    ),
    "does not say how to go on": listing("<IsTruncated>true</IsTruncated>"),
    "has no size": listing("<Contents><Key>a</Key><Size>-1</Size></Contents>"),
    "nested too deeply": listing("<a>" * 1000),
    "not XML": answer_with(Answer()),
    "not a ListBucketResult": answer_with(Answer(body=b"<ListAllMyBucketsResult/>")),
    "a web page": answer_with(Answer(body=b"<!DOCTYPE html><html></html>")),
    "too large": answer_with(Answer(body=b" " * 17 * MIB)),
}


@pytest.mark.parametrize("flaw", BAD_LISTINGS)
def test_a_bad_listing_is_not_an_empty_one(open_s3, proxy, flaw):
    proxy.always = BAD_LISTINGS[flaw]
    with pytest.raises(Failure, match=f"io: .*{flaw}"):
        open_s3().count()


def test_a_404_that_is_not_about_the_key_is_no_loss(storage, proxy):
    proxy.always = answer_with(Answer(404))
    with pytest.raises(Failure, match="io: cannot read"):
        storage.read("object", WHOLE)
    with pytest.raises(Failure, match="io: cannot delete"):
        storage.ask("remove", "object")


def test_a_full_bucket_fails_at_once(open_s3, proxy):
    proxy.always = answer_with(error(507, "XMinioStorageFull", "Delete a few objects."))
    with pytest.raises(Failure, match=r"no_space: .*Delete a few objects"):
        open_s3().put("object", b"x")
    assert len(proxy.requests) == 1


def test_a_redirect_is_not_followed(open_s3, proxy):
    proxy.next = [answer_with(error(307, "TemporaryRedirect", Location=f"{proxy.url}/elsewhere"))]
    with pytest.raises(Failure, match="307 TemporaryRedirect"):
        open_s3().count()
    assert len(proxy.requests) == 1


def test_what_a_server_says_cannot_steer_a_terminal(open_s3, proxy):
    proxy.always = answer_with(Answer(400, b"one\x1b[2J\r\ntwo %s%n" + b"x" * MIB))
    with pytest.raises(Failure, match=r"400: one \[2J  two %s%nx{1,200}\. "):
        open_s3().count()


@pytest.mark.parametrize("hours", [-5, 5])
def test_a_skewed_clock_is_corrected_once(open_s3, gate, proxy, hours):
    gate.clock_ahead = hours * 3600
    key, secret, _ = gate.issue("skewed", token=False)
    storage = open_s3(AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret)
    storage.put("object", DATA)
    assert storage.read("object", WHOLE) == DATA
    assert len(proxy.requests) == 3


def test_a_clock_that_cannot_be_corrected_is_named(open_s3, client, proxy):
    proxy.always = answer_with(
        error(403, "RequestTimeTooSkewed", Date="Sat, 01 Jan 2000 00:00:00 GMT")
    )
    with pytest.raises(Failure, match=r"RequestTimeTooSkewed.*Set this machine's clock"):
        open_s3(f"client={client}").count()


def flip_a_bit(request, forward):
    changed = request.body[:-1] + bytes(byte ^ 1 for byte in request.body[-1:])
    return forward(dataclasses.replace(request, body=changed))


@pytest.mark.parametrize("server", ["seaweedfs", "minio"], indirect=True)
@pytest.mark.parametrize("size", [10, 2 * MIB])
def test_an_upload_that_changes_on_the_way_is_never_acknowledged(open_s3, client, proxy, size):
    storage = open_s3(f"client={client}")
    proxy.next = [flip_a_bit]
    storage.put("object", DATA[:size])
    assert storage.read("object", (0, size)) == DATA[:size]


def test_a_put_that_the_bucket_would_expire_is_refused_unless_it_is_a_caches(open_s3, proxy):
    def announce_expiry(request, forward):
        answer = forward(request)
        answer.headers["x-amz-expiration"] = expiration
        return answer

    proxy.always = announce_expiry
    storage = open_s3()
    expiration = 'expiry-date="Sun, 23 Dec 2035 00:00:00 GMT", rule-id="tidy"'
    with pytest.raises(Failure, match=r"io: cannot write .*lifecycle rule .*2035.*tidy"):
        storage.put("packs/a", b"x")
    storage.put("kv/a", b"x")
    assert storage.read("packs/a", (0, 1)) == b"x"
    expiration = "NotImplemented"
    storage.put("packs/b", b"x")
