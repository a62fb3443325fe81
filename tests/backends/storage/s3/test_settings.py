"""Where settings come from, and what a wrong one says."""

import dataclasses
import time

import pytest
from driver import Failure
from issuers import as_variables
from mock_server import Answer, MockServer, PrivateAuthority
from proxy import Proxy, answer_with, error
from s3_server import BUCKET, PROGRAMS, READER

each_server = pytest.mark.parametrize("server", PROGRAMS, indirect=True)


@pytest.fixture
def authority(tmp_path):
    return PrivateAuthority(tmp_path)


def region_signed(storage, proxy):
    proxy.always = answer_with(Answer(204))
    storage.ask("remove", "object")
    return proxy.requests[-1].headers["authorization"].split("/")[2]


def test_the_url_comes_before_the_environment_and_that_before_the_profile(open_s3, proxy, home):
    unset = {"AWS_REGION": None}
    assert region_signed(open_s3(**unset), proxy) == "us-east-1"
    (home / ".aws/config").write_text("[default]\nregion = profile\n")
    assert region_signed(open_s3(**unset), proxy) == "profile"
    assert region_signed(open_s3(**unset, AWS_DEFAULT_REGION="old"), proxy) == "old"
    assert region_signed(open_s3(AWS_REGION="new\r\n", AWS_DEFAULT_REGION="old"), proxy) == "new"
    assert region_signed(open_s3("region=url"), proxy) == "url"


def test_the_nearest_endpoint_wins(open_s3, proxy, dead_endpoint):
    nowhere = {"AWS_ENDPOINT_URL": dead_endpoint}
    assert open_s3(**nowhere, AWS_ENDPOINT_URL_S3=proxy.url.upper() + "/").count() == 0
    assert (
        open_s3(f"endpoint={proxy.url}", **nowhere, AWS_ENDPOINT_URL_S3=dead_endpoint).count() == 0
    )
    assert len(proxy.requests) == 2


def test_an_endpoint_may_have_a_path(open_s3, proxy, place):
    proxy.always = answer_with(Answer(204))
    open_s3(AWS_ENDPOINT_URL=f"{proxy.url}/storage/v1/").ask("remove", "object")
    assert proxy.requests[0].target == f"/storage/v1/{place}/object"


def test_a_web_proxy_is_used_but_not_for_loopback(open_s3, proxy):
    with MockServer(lambda request: Answer(204)) as web_proxy:
        open_s3(http_proxy=web_proxy.url).ask("remove", "object")
        assert not web_proxy.requests
        # Loopback too, in a spelling that the library does not know as such.
        disguised = f"http://127.1:{proxy.server_port}"
        open_s3(http_proxy=web_proxy.url, AWS_ENDPOINT_URL=disguised).ask("remove", "object")
        assert len(web_proxy.requests) == 1


@each_server
def test_a_wrong_bucket_is_named_and_is_no_loss(open_s3, client):
    storage = open_s3(f"client={client}", place="no-such-bucket/store")
    for operation in (storage.count, lambda: storage.read("object", (0, 1))):
        with pytest.raises(Failure, match=r"io: .*NoSuchBucket.*Create the bucket no-such-bucket"):
            operation()


@each_server
@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_credential_is_named_at_once_and_not_quoted(open_s3, client, proxy, variable):
    with pytest.raises(Failure, match=f"io: .*Check the credentials from .*{variable}") as failure:
        open_s3(f"client={client}", **{variable: "hush"}).count()
    assert "hush" not in str(failure.value)
    assert len(proxy.requests) == 1


def test_read_only_credentials_read_and_cannot_write(open_s3, client, server):
    open_s3().put("object", b"bytes")
    reader = open_s3(
        f"client={client}&endpoint={server.endpoint}",
        AWS_ACCESS_KEY_ID=READER[0],
        AWS_SECRET_ACCESS_KEY=READER[1],
    )
    assert (reader.count(), reader.read("object", (0, 5))) == (1, b"bytes")
    with pytest.raises(Failure, match=r"read_only: cannot write .*AccessDenied"):
        reader.put("second", bytes(8 << 20))
    with pytest.raises(Failure, match=r"read_only: cannot delete .*AccessDenied"):
        reader.ask("remove", "object")


@pytest.mark.parametrize(
    "answer",
    [
        error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"}),
        error(400, "AuthorizationHeaderMalformed", extra="<Region>eu-west-1</Region>"),
        error(307, "TemporaryRedirect", **{"x-amz-bucket-region": "eu-west-1"}),
        error(400, "IllegalLocationConstraintException", **{"x-amz-bucket-region": "eu-west-1"}),
    ],
    ids=["301", "400", "307", "opt-in region"],
)
def test_a_wrong_region_names_the_right_one(open_s3, proxy, answer):
    """The answers are simulations of AWS's."""
    proxy.always = answer_with(answer)
    with pytest.raises(Failure, match="in the region eu-west-1, not us-east-1: set AWS_REGION"):
        open_s3().count()


@pytest.mark.parametrize("server", ["minio"], indirect=True)
def test_a_real_server_that_minds_the_region_has_it_named(open_s3):
    with pytest.raises(Failure, match="in the region us-east-1, not eu-west-1: set AWS_REGION"):
        open_s3("region=eu-west-1").count()


def test_a_server_that_dies_is_named_at_the_deadline(open_s3, client, server):
    with Proxy(server) as mortal:
        storage = open_s3(f"client={client}&timeout=2&endpoint={mortal.url}")
        storage.put("object", b"x")
        mortal.stop_listening()
        with pytest.raises(Failure, match=rf"io: cannot read .* at {mortal.url} .*tries in \d+ s"):
            storage.read("object", (0, 1))


def test_a_server_that_was_never_there_is_named_early(open_s3, client, dead_endpoint):
    started = time.monotonic()
    with pytest.raises(Failure, match=f"io: .* at {dead_endpoint} .*onnect.*AWS_ENDPOINT_URL"):
        open_s3(f"client={client}&timeout=600", AWS_ENDPOINT_URL=dead_endpoint).count()
    assert time.monotonic() - started < 60


def test_an_endpoint_that_lacks_its_http_says_so(open_s3, server):
    with pytest.raises(Failure, match=r"io: .* at https://.*start the endpoint with http://"):
        open_s3(AWS_ENDPOINT_URL=server.endpoint.removeprefix("http://")).count()


def test_a_private_authority_is_trusted_when_named(open_s3, server, authority, home):
    with Proxy(server, authority.server_context()) as secure:
        storage = open_s3(AWS_ENDPOINT_URL=secure.url, AWS_CA_BUNDLE=authority.file)
        storage.put("object", b"bytes" * 500000)
        assert storage.read("object", (5, 5)) == b"bytes"
        assert len(secure.connections) == 1
        # Closing a connection that is gone must raise no SIGPIPE.
        secure.hang_up()
        storage.close()
    with Proxy(server, authority.server_context(f"{BUCKET}.localhost")) as secure:
        (home / "ca.pem").write_text("\ufeff" + authority.file.read_text(), newline="\r\n")
        (home / ".aws/config").write_text(
            "[default]\ns3 =\n  addressing_style = virtual\nca_bundle = ~/ca.pem\n"
        )
        assert open_s3(AWS_ENDPOINT_URL=secure.url.removeprefix("https://")).count() == 1


@pytest.mark.parametrize("flaw", ["no bundle", "other bundle", "bad bundle", "other name", "old"])
def test_a_wrong_certificate_is_named_and_gets_no_request(open_s3, server, authority, home, flaw):
    (home / "bad.pem").write_text("not a certificate")
    bundles = {"no bundle": None, "bad bundle": home / "bad.pem"}
    bundles["other bundle"] = PrivateAuthority(home, "Other CA").file
    name = "other.localhost" if flaw == "other name" else "localhost"
    with Proxy(server, authority.server_context(name, -1 if flaw == "old" else 1)) as secure:
        bundle = bundles.get(flaw, authority.file)
        with pytest.raises(Failure, match=f"io: .* at {secure.url}: .*certificate.*AWS_CA_BUNDLE"):
            open_s3(AWS_ENDPOINT_URL=secure.url, AWS_CA_BUNDLE=bundle).count()
        assert (len(secure.connections), secure.requests) == (1, [])


@pytest.mark.parametrize(
    ("query", "variables", "words"),
    [
        ("", {"AWS_REGION": "eu west"}, "AWS_REGION is 'eu west'"),
        ("", {"AWS_ENDPOINT_URL": "http://127.0.0.1:port"}, "AWS_ENDPOINT_URL is"),
        ("", {"AWS_PROFILE": "absent"}, "no AWS profile 'absent'"),
        ("", {"AWS_CONFIG_FILE": "/"}, "/ is not a regular file"),
        ("addressing=virtual", {}, "needs a name, which 127.0.0.1 is not"),
        ("endpoint={secure}", {"AWS_CA_BUNDLE": "absent.pem"}, "AWS_CA_BUNDLE, absent.pem"),
    ],
)
def test_a_bad_setting_is_refused_at_opening(open_s3, proxy, query, variables, words):
    with pytest.raises(Failure, match=words):
        open_s3(query.format(secure=f"localhost:{proxy.server_port}"), **variables)
    assert not proxy.connections


@pytest.mark.parametrize(
    ("client", "file", "package"),
    [("curl", "libcurl.so.4", "libcurl4"), ("libs3", "libs3.so.2", "libs3-2")],
    indirect=["client"],
)
def test_a_library_that_cannot_be_loaded_names_its_package(open_s3, client, home, file, package):
    (home / file).touch()
    with pytest.raises(Failure, match=f"unsupported: cannot load {file}.*package {package}$"):
        open_s3(f"client={client}", LD_LIBRARY_PATH=home)


@pytest.mark.parametrize("client", ["libs3"], indirect=True)
def test_libs3_is_refused_what_it_would_get_wrong(open_s3, client, proxy):
    with pytest.raises(Failure, match="unsupported: libs3 does not verify certificates"):
        open_s3(f"client=libs3&endpoint=https://localhost:{proxy.server_port}")
    with pytest.raises(Failure, match="unsupported: libs3 would turn the space"):
        open_s3("client=libs3", place=f"{BUCKET}/two words")
    with pytest.raises(Failure, match="unsupported: libs3 cannot send temporary credentials"):
        open_s3("client=libs3", AWS_SESSION_TOKEN="token").count()
    for name, most in [("AWS_ACCESS_KEY_ID", 79), ("AWS_SECRET_ACCESS_KEY", 64)]:
        with pytest.raises(Failure, match=f"unsupported: libs3 would cut .* {most} bytes"):
            open_s3("client=libs3", **{name: "k" * (most + 1)}).count()
    assert not proxy.requests


@pytest.mark.parametrize("client", ["libs3"], indirect=True)
def test_a_server_that_wants_version_4_gets_libs3_blamed(open_s3, client, proxy):
    proxy.always = answer_with(error(400, "InvalidRequest", "Please use AWS4-HMAC-SHA256."))
    with pytest.raises(Failure, match=r"use AWS4-HMAC-SHA256\. .*leave out client=libs3"):
        open_s3("client=libs3&timeout=1").count()


def test_every_request_can_say_that_the_requester_pays(open_s3, proxy):
    """The real server checks the signature. It charges nobody."""
    storage = open_s3("requester_pays=true")
    storage.put("object", b"bytes")
    assert storage.read("object", (0, 5)) == b"bytes" and storage.count() == 1
    storage.ask("remove", "object")
    assert {each.headers["x-amz-request-payer"] for each in proxy.requests} == {"requester"}
    assert all("x-amz-request-payer" in each.headers["authorization"] for each in proxy.requests)
    open_s3().count()
    assert "x-amz-request-payer" not in proxy.requests[-1].headers


def test_botocore_signs_a_paying_request_with_a_token_alike(open_s3, gate, key_used):
    assert key_used(open_s3("requester_pays=true", **as_variables(gate.issue("payer")))) == "payer"


@pytest.fixture
def secure(server, authority):
    with Proxy(server, authority.server_context()) as started:
        started.variables = {"AWS_ENDPOINT_URL": started.url, "AWS_CA_BUNDLE": authority.file}
        yield started


@pytest.mark.parametrize(
    ("query", "variables"),
    [("checksum=true", {}), ("", {"AWS_REQUEST_CHECKSUM_CALCULATION": "WHEN_SUPPORTED"})],
)
def test_a_checksum_over_tls_shows_a_change_behind_the_proxy(open_s3, secure, query, variables):
    secure.next = [lambda request, forward: forward(dataclasses.replace(request, body=b"bites"))]
    storage = open_s3(query, **secure.variables | variables)
    storage.put("object", b"bytes")
    assert storage.read("object", (0, 5)) == b"bytes"


def test_a_bucket_that_demands_checksums_gets_them_from_then_on(open_s3, secure):
    """The demand is simulated, in the words of AWS for a bucket with Object Lock."""
    demand = error(400, "InvalidRequest", "Content-MD5 OR x-amz-checksum- HTTP header is required")
    secure.always = lambda request, forward: (
        forward(request) if "content-md5" in request.headers else demand
    )
    storage = open_s3(**secure.variables)
    storage.put("first", b"bytes")
    storage.put("second", b"bytes")
    assert ["content-md5" in each.headers for each in secure.requests] == [False, True, True]
