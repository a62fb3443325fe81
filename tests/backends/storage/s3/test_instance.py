"""Instance metadata, from a mock on loopback that each test names. settings.c has the defaults."""

import pytest
from driver import Failure
from issuers import ROLES, Instance
from mock_server import Answer


def test_the_instances_credentials_are_used_and_renewed(open_bare, instance, gate, key_used):
    storage = open_bare(**instance.variables)
    assert not instance.connections
    assert [key_used(storage) for _ in range(2)] == ["instance"] * 2
    assert [each.method for each in instance.requests] == ["PUT", "GET", "GET"]
    gate.expired.add("instance")
    instance.key = "renewed"
    assert key_used(storage) == "renewed"


def test_they_can_assume_a_role(open_bare, instance, sts, key_used, home):
    role = f"role_arn = {ROLES}job\ncredential_source = Ec2InstanceMetadata"
    (home / ".aws/config").write_text(f"[default]\n{role}\n")
    assert key_used(open_bare(**instance.variables, AWS_ENDPOINT_URL_STS=sts.url)) == "job:instance"


def test_a_disabled_service_is_not_asked(open_bare, instance):
    with pytest.raises(Failure, match="invalid: there are no credentials"):
        open_bare(**instance.variables | {"AWS_EC2_METADATA_DISABLED": "TRUE"})
    assert not instance.connections


@pytest.mark.parametrize("answer", [Answer(403), Answer(sent_bytes=-1, then="stall")])
def test_version_1_stands_in_unless_it_is_disabled(open_bare, instance, key_used, answer):
    instance.refuses_token = answer
    with pytest.raises(Failure, match="io: cannot get credentials from the instance metadata"):
        open_bare(**instance.variables, AWS_EC2_METADATA_V1_DISABLED="true").count()
    assert {each.method for each in instance.requests} == {"PUT"}
    assert key_used(open_bare(**instance.variables)) == "instance"


@pytest.mark.parametrize(
    ("path", "answer", "words"),
    [
        ("", Answer(404), "has no role"),
        ("", Answer(401), "HttpPutResponseHopLimit"),
        ("", Answer(body=b"../../user-data"), "has no role"),
        ("node+gpu@1", Answer(body=b'{"Code": "AssumeRoleUnauthorizedAccess"}'), "error Assume"),
        ("node+gpu@1", Answer(body=b"<html>"), "no JSON"),
    ],
)
def test_a_failure_is_explained(open_bare, instance, proxy, path, answer, words):
    instance.refuses_token = Answer(405)
    instance.answers[Instance.ROLE_FOLDER + path] = answer
    with pytest.raises(Failure, match=f"io: .*instance metadata at 127.0.0.1.*{words}"):
        open_bare(**instance.variables).count()
    assert not proxy.requests and not any("../" in each.target for each in instance.requests)
