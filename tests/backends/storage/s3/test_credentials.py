"""Each source of credentials. STS, the container endpoint and the check of tokens are mocks."""

import functools
import os
import time

import pytest
from driver import Failure
from issuers import ROLES, as_ini, as_json, as_variables
from mock_server import Answer
from proxy import error

MARK = "\ufeff"
ROLE = ROLES + "a+b"


def web_identity(sts, token_file):
    return {
        "AWS_WEB_IDENTITY_TOKEN_FILE": token_file,
        "AWS_ROLE_ARN": ROLE,
        "AWS_ENDPOINT_URL_STS": sts.url,
    }


def test_sources_are_tried_in_order(open_bare, gate, key_used, sts, container, home):
    variables = container.variables
    assert key_used(open_bare(**variables)) == "anyone"
    (home / "out").write_text(as_json(gate.issue("process")))
    (home / ".aws/config").write_text("[default]\ncredential_process = cat ~/out\n")
    assert key_used(open_bare(**variables)) == "process"
    (home / ".aws/credentials").write_text(as_ini("default", gate.issue("profile")))
    assert key_used(open_bare(**variables)) == "profile"
    (home / "token").write_text("web")
    variables |= web_identity(sts, home / "token")
    assert key_used(open_bare(**variables)) == "a+b:web"
    variables |= as_variables(gate.issue("environment"))
    assert key_used(open_bare(**variables)) == "environment"
    assert key_used(open_bare("profile=default", **variables)) == "profile"
    (home / "keys").write_text(" ".join(gate.issue("callback")) + " 0")
    assert key_used(open_bare(callback=home / "keys", **variables)) == "callback"


def test_without_credentials_nothing_is_asked(open_bare, proxy):
    with pytest.raises(Failure, match=r"invalid: there are no credentials .*AWS_ACCESS_KEY_ID"):
        open_bare(AWS_CONFIG_FILE=os.devnull)
    with pytest.raises(Failure, match="invalid: only one of"):
        open_bare(AWS_ACCESS_KEY_ID="alone")
    assert not proxy.connections


def test_variables_may_end_with_a_newline_but_not_add_a_header(open_s3, gate, key_used):
    issued = gate.issue("pasted")
    assert key_used(open_s3(**as_variables([f"{MARK}{each}\r\n" for each in issued]))) == "pasted"
    with pytest.raises(Failure, match="holds a control character"):
        open_s3(**as_variables(issued) | {"AWS_SESSION_TOKEN": "a\r\nx-amz-acl: b"}).count()


def test_expired_credentials_that_cannot_be_renewed_give_the_servers_reason(open_s3, gate, proxy):
    gate.expired.add("old")
    with pytest.raises(Failure, match=r"ExpiredToken: The provided token has expired.*AWS_ACCESS"):
        open_s3(**as_variables(gate.issue("old"))).count()
    assert len(proxy.requests) == 1


def test_profiles_are_read_as_people_save_them(open_bare, gate, key_used, home):
    config = as_ini('profile  "two words" ', gate.issue("quoted")) + "\n; aws_access_key_id = no\n"
    config += as_ini("work", gate.issue("not-a-profile")) + as_ini(
        "profile work", gate.issue("low")
    )
    config += "s3 =\n  aws_access_key_id = nested\n"
    (home / "my config").write_text(MARK + config.replace("\n", "\r\n"))
    open_named = functools.partial(open_bare, AWS_CONFIG_FILE="~/my config")
    assert key_used(open_named("profile=two%20words")) == "quoted"
    assert key_used(open_named(AWS_PROFILE="work")) == "low"
    assert key_used(open_named(AWS_DEFAULT_PROFILE="work")) == "low"
    (home / "keys").write_text(as_ini("work", gate.issue("high")).replace(" = ", "=").strip())
    storage = open_named(AWS_PROFILE="work", AWS_SHARED_CREDENTIALS_FILE=home / "keys")
    assert key_used(storage) == "high"
    gate.expired.add("high")
    (home / "keys").write_text(as_ini("work", gate.issue("rotated")))
    assert key_used(storage) == "rotated"


def test_a_process_runs_once_for_many_requests_and_again_at_expiry(open_bare, gate, key_used, home):
    expiry = "2999-01-02T03:04:05.678-08:00"
    (home / "my out").write_text(MARK + as_json(gate.issue("first"), Version=1, Expiration=expiry))
    command = 'echo run >>~/runs; echo noise >&2; cat "$HOME/my out"'
    (home / ".aws/config").write_text(f"[default]\ncredential_process = {command}\n")
    storage = open_bare()
    assert storage.ask("crowd", 20) == "20"
    gate.expired.add("first")
    (home / "my out").write_text(as_json(gate.issue("second")))
    assert storage.ask("crowd", 20) == "20"
    assert gate.admitted == ["first"] * 20 + ["second"] * 20
    assert (home / "runs").read_text() == "run\n" * 2


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo 'log in first' >&2; echo hush; exit 3", "status 3: log in first"),
        ("no-such-program", "status 127: .*not found"),
        ("echo hush", "no JSON object"),
        ("""echo '{"AccessKeyId": "a"}'""", "no secret access key"),
        ("""echo '{"Version": 2}'""", "Version other than 1"),
        ("""echo '{"Expiration": "soon"}'""", "Expiration 'soon'"),
        ("exec yes hush", "over 1 MiB"),
        ("exec sleep 600", "did not end within 3 s"),
    ],
)
def test_a_process_that_fails_is_named(open_bare, home, command, words):
    (home / ".aws/config").write_text(f"[default]\ncredential_process = {command}\n")
    with pytest.raises(
        Failure, match=f"io: .*credential_process .*'default': .*{words}"
    ) as failure:
        open_bare("timeout=3").count()
    assert "hush" not in str(failure.value)


def test_the_callback_is_asked_before_expiry_and_may_fail_until_then(
    open_bare, gate, key_used, home
):
    def offer(key, expires_at):
        (home / "keys").write_text(f"{' '.join(gate.issue(key))} {int(expires_at)}")

    offer("short", time.time() + 4)
    storage = open_bare(callback=home / "keys")
    assert key_used(storage) == "short"
    offer("long", time.time() + 3600)
    time.sleep(2.1)
    assert [key_used(storage) for _ in range(3)] == ["long"] * 3
    assert storage.ask("refreshes") == "2"

    (home / "keys").unlink()
    gate.expired.add("long")
    with pytest.raises(Failure, match=r"io: .*the refresh callback: the vault is sealed"):
        storage.read("object", (0, 1))
    gate.expired.clear()
    assert key_used(storage) == "long"


def test_credentials_that_look_expired_by_a_wrong_clock_are_used(open_bare, gate, key_used, home):
    (home / "keys").write_text(" ".join(gate.issue("good")) + " 1000")
    storage = open_bare(callback=home / "keys")
    assert [key_used(storage) for _ in range(5)] == ["good"] * 5
    assert int(storage.ask("refreshes")) < 5


def test_a_web_identity_token_is_read_anew_for_each_trade(open_bare, gate, key_used, sts, home):
    (home / "token").write_text(MARK + "first+&=\r\n")
    storage = open_bare(**web_identity(sts, home / "token"), AWS_ROLE_SESSION_NAME="pod@node")
    assert [key_used(storage) for _ in range(2)] == ["a+b:first+&="] * 2
    gate.expired.add("a+b:first+&=")
    (home / "token").write_text("second")
    assert key_used(storage) == "a+b:second"
    assert [b"RoleSessionName=pod%40node&" in each.body for each in sts.requests] == [True] * 2


def test_a_profile_can_name_a_web_identity_and_a_busy_sts_is_retried(
    open_bare, key_used, sts, home
):
    (home / "token").write_text("web")
    (home / ".aws/config").write_text(
        f"[default]\nrole_arn = {ROLE}\nweb_identity_token_file = ~/token\n"
    )
    usual = sts.answer
    refusals = [Answer(503), error(400, "Throttling"), error(400, "IDPCommunicationError")]
    sts.answer = lambda request: refusals.pop() if refusals else usual(request)
    assert key_used(open_bare(AWS_ENDPOINT_URL_STS=sts.url)) == "a+b:web"


def test_a_web_identity_that_fails_is_named(open_bare, sts, home):
    variables = web_identity(sts, home / "token")
    with pytest.raises(Failure, match=f"io: .*web identity .*{home}/token: No such file"):
        open_bare(**variables).read("object", (0, 1))
    (home / "token").write_text("forged")
    with pytest.raises(Failure, match=r"io: .*STS at 127.0.0.1.*InvalidIdentityToken: Unknown"):
        open_bare(**variables).count()
    with pytest.raises(Failure, match=r"invalid: .*set AWS_ROLE_ARN"):
        open_bare(**variables | {"AWS_ROLE_ARN": None})


def test_the_container_endpoint_gets_the_current_token(open_bare, gate, key_used, container, home):
    variables = container.variables | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "variable"}
    assert key_used(open_bare(**variables)) == "variable"
    (home / "token").write_text("first\n")
    storage = open_bare(**variables, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=home / "token")
    assert key_used(storage) == "first"
    gate.expired.add("first")
    (home / "token").write_text("second")
    assert key_used(storage) == "second"


def test_a_container_endpoint_that_fails_is_named(open_bare, container):
    with pytest.raises(Failure, match=r"io: .*container endpoint 127.0.0.1.*404: no such pod"):
        open_bare(AWS_CONTAINER_CREDENTIALS_FULL_URI=container.url).count()
    with pytest.raises(Failure, match="holds a control character"):
        open_bare(**container.variables, AWS_CONTAINER_AUTHORIZATION_TOKEN="a\nb: c").count()


def test_a_token_is_not_sent_in_the_clear_to_an_unknown_host(open_bare, container):
    """The host is the mock, in a spelling that the library does not know as loopback."""
    with pytest.raises(Failure, match=r"invalid: .*FULL_URI names 127.1 over plain HTTP"):
        open_bare(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"http://127.1:{container.server_port}/")
    assert not container.connections
