"""Instance metadata, from a mock on loopback that each test names. settings.c has the defaults."""

import time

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


@pytest.mark.parametrize("status", [404, 503])
def test_a_request_is_tried_as_often_as_the_settings_say(open_bare, instance, home, status):
    instance.answers[Instance.ROLE_FOLDER] = Answer(status)
    (home / ".aws/config").write_text("[default]\nmetadata_service_num_attempts = 2\n")
    for variable, tries in (None, 2), ("4", 4):
        instance.requests.clear()
        with pytest.raises(Failure, match="io: cannot get credentials from the instance metadata"):
            open_bare(**instance.variables, AWS_METADATA_SERVICE_NUM_ATTEMPTS=variable).count()
        assert [each.method for each in instance.requests] == ["PUT"] + ["GET"] * tries


def test_a_slow_service_gets_the_time_that_the_settings_give(open_bare, instance, key_used):
    def answer_slowly(request):
        time.sleep(2.5 if request.method == "PUT" else 0)
        return instance.decide(request)

    instance.answer = answer_slowly
    variables = instance.variables | {"AWS_EC2_METADATA_V1_DISABLED": "true"}
    with pytest.raises(Failure, match="stalled"):
        open_bare(**variables, AWS_METADATA_SERVICE_TIMEOUT=1).count()
    assert len(instance.requests) == 1
    assert key_used(open_bare(**variables, AWS_METADATA_SERVICE_TIMEOUT=30)) == "instance"


@pytest.mark.parametrize("name", ["TIMEOUT", "NUM_ATTEMPTS"])
@pytest.mark.parametrize("value", ["0", "-1", "1.5", "5s", "1" * 30])
def test_a_wrong_number_is_refused_by_name(open_bare, instance, name, value):
    with pytest.raises(Failure, match=f"invalid: AWS_METADATA_SERVICE_{name}.* whole number"):
        open_bare(**instance.variables, **{f"AWS_METADATA_SERVICE_{name}": value})
    assert not instance.connections
