"""As whom requests are made. The real botocore is the reference; only MinIO's STS is real."""

import collections
import contextlib
import os
import random
from unittest import mock

import botocore.session
import pytest
from botocore.exceptions import BotoCoreError, ClientError
from botocore.loaders import Loader
from driver import Failure
from issuers import ROLES, as_ini, as_json, as_variables, form_of
from s3_server import REGION

PROFILES = ["default", "work", "base"]
SOURCES = ["Environment", "EcsContainer", "Ec2InstanceMetadata"]
MODELS = Loader()


def random_section(dice, gate, home, name):
    def sometimes(chance):
        return dice.random() < chance

    keys = {}
    if sometimes(0.3):
        key, secret, token = gate.issue(f"{name}-keys", token=sometimes(0.5))
        keys |= {"aws_access_key_id": key, "aws_secret_access_key": secret}
        keys |= {dice.choice(["aws_session_token", "aws_security_token"]): token} if token else {}
    if sometimes(0.15):
        (home / f"{name}.json").write_text(as_json(gate.issue(f"{name}-process"), Version=1))
        keys["credential_process"] = f"cat {home}/{name}.json"
    if sometimes(0.3):
        (home / f"{name}.token").write_text(f"{name}-token")
        ways = [{"source_profile": each} for each in PROFILES] * 2
        ways += [{"credential_source": each} for each in SOURCES]
        ways += [{"web_identity_token_file": home / f"{name}.token"}] * 2 + [{}]
        keys |= {"role_arn": ROLES + name} | dice.choice(ways)
    if sometimes(0.05):
        keys[dice.choice(["sso_account_id", "sso_role_name"])] = "1"
    return "".join(f"{key}{dice.choice([' = ', '=', ': '])}{keys[key]}\n" for key in keys)


def random_machine(dice, gate, container, home):
    """Writes its files, and gives its variables."""
    headers = {"config": ["default", "profile work", "profile base"], "credentials": PROFILES}
    for file, usual in headers.items():
        sections = usual + [each for each in ["DEFAULT", "profile default"] if dice.random() < 0.1]
        dice.shuffle(sections)
        bodies = [random_section(dice, gate, home, f"{file}{n}") for n in range(len(sections))]
        (home / ".aws" / file).write_text("".join(map("[{}]\n{}".format, sections, bodies)))
    key, secret, _ = gate.issue("boto", token=False)
    (home / "boto").write_text(
        f"[Credentials]\naws_access_key_id={key}\naws_secret_access_key={secret}"
    )
    (home / "pod.token").write_text("pod-token")
    choices = [
        (0.15, as_variables(gate.issue("variables"))),
        (0.3, {"AWS_WEB_IDENTITY_TOKEN_FILE": home / "pod.token", "AWS_ROLE_ARN": ROLES + "pod"}),
        (0.1, {"AWS_ROLE_ARN": ROLES + "lone"}),
        (0.7, container.variables),
        (0.4, {"AWS_PROFILE": "work"}),
        (0.1, {"AWS_DEFAULT_PROFILE": "base"}),
        (0.3, {"BOTO_CONFIG": home / "boto"}),
    ]
    variables = {"BOTO_CONFIG": os.devnull}
    for chance, some in choices:
        variables |= some if dice.random() < chance else {}
    return variables


def botocores_key(environment, profile, gate):
    """None if it has no credentials that the gate would admit."""
    assert environment["AWS_ENDPOINT_URL"]
    with mock.patch.dict(os.environ, environment, clear=True):
        session = botocore.session.Session(profile=profile)
        session.register_component("data_loader", MODELS)
        session.set_config_variable("region", REGION)
        try:
            provider = session.get_component("credential_provider").get_provider("iam-role")
            assert provider._role_fetcher.get_base_url().startswith("http://127.0.0.1:")
            credentials = session.get_credentials()
            found = credentials and credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError):
            return None
    is_valid = found and gate.valid[found.access_key] == (found.secret_key, found.token)
    return found.access_key if is_valid else None


def test_the_identity_is_the_one_that_botocore_would_use(
    open_bare, environment, gate, key_used, sts, container, instance, home
):
    dice, seen = random.Random(14), collections.Counter()
    for _ in range(1500 if os.environ.get("FLASHSTORE_TEST_THOROUGH") else 120):
        variables = random_machine(dice, gate, container, home)
        variables |= {"AWS_ENDPOINT_URL_STS": sts.url} | instance.variables
        variables["AWS_EC2_METADATA_DISABLED"] = dice.choice([None, "false", "True"])
        profile = dice.choice([None, None, None, "work"])
        bare = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
        expected = botocores_key(environment(**bare | variables), profile, gate)
        ours = None
        with contextlib.suppress(Failure):
            storage = open_bare(f"profile={profile}" if profile else "", **variables)
            ours = key_used(storage)
            storage.close()
        files = [file.read_text() for file in sorted((home / ".aws").iterdir())]
        assert ours == expected, (profile, variables, *files)
        seen[expected.count(":") if expected else "refused"] += 1
        seen["instance"] += (expected or "").endswith("instance")
    assert all(seen[each] for each in ["refused", "instance", 0, 1, 2])


@pytest.fixture
def open_in_pod(open_bare, sts, container, home):
    """The pod has two identities of its own, which a profile must not fall through to."""
    (home / "token").write_text("pod-token")
    pod = {"AWS_WEB_IDENTITY_TOKEN_FILE": home / "token", "AWS_ROLE_ARN": ROLES + "pod"}

    def open_with(config, **variables):
        (home / ".aws/config").write_text(config)
        return open_bare(**pod | container.variables | variables, AWS_ENDPOINT_URL_STS=sts.url)

    return open_with


def test_a_profiles_role_comes_before_the_pods_and_is_renewed(
    open_in_pod, gate, key_used, sts, home
):
    (home / ".aws/credentials").write_text(as_ini("base", gate.issue("first")))
    more = "role_session_name = a@b\nexternal_id = x:y=z\nduration_seconds = 900\n"
    storage = open_in_pod(f"[default]\nrole_arn = {ROLES}job\nsource_profile = base\n{more}")
    assert [key_used(storage) for _ in range(2)] == ["job:first"] * 2
    [form] = map(form_of, sts.requests)
    sent = [form[name] for name in ["RoleSessionName", "ExternalId", "DurationSeconds"]]
    assert sent == ["a@b", "x:y=z", "900"]
    gate.expired |= {"first", "job:first"}
    (home / ".aws/credentials").write_text(as_ini("base", gate.issue("second")))
    assert key_used(storage) == "job:second"


def test_a_role_is_assumed_despite_a_wrong_clock(open_in_pod, gate, key_used):
    gate.clock_ahead = 7200
    storage = open_in_pod(f"[default]\nrole_arn={ROLES}job\ncredential_source=EcsContainer\n")
    assert key_used(storage) == "job:anyone"


def test_a_role_that_is_refused_is_named_and_nothing_stands_in(open_in_pod, gate, proxy):
    gate.expired.add("anyone")
    storage = open_in_pod(f"[default]\nrole_arn={ROLES}job\ncredential_source=EcsContainer\n")
    with pytest.raises(Failure, match=r"io: .*role/job, by way of the container.*InvalidClientTok"):
        storage.put("object", b"x")
    assert not proxy.requests


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("", "invalid: .*exactly one of source_profile"),
        ("source_profile = a\ncredential_source = Environment", "invalid: .*exactly one of"),
        ("source_profile = absent", "invalid: .*'absent', which is missing"),
        ("source_profile = default", "invalid: .*in a circle"),
        ("credential_source = Environment", "invalid: .*gives no credentials"),
        ("credential_source = Ec2InstanceMetadata", "invalid: .*METADATA_DISABLED not true"),
        ("credential_source = EcsContainer\nmfa_serial = 1", "unsupported: .*MFA"),
        ("source_profile = a\n[profile a]\nsso_role_name = r", "unsupported: .*'a' needs single"),
        ("source_profile = a\n[profile a]\nlogin_session = s", "unsupported: .*aws login"),
    ],
)
def test_a_role_that_cannot_be_assumed_is_refused_at_once(
    open_in_pod, sts, container, lines, words
):
    with pytest.raises(Failure, match=words):
        open_in_pod(f"[default]\nrole_arn = {ROLES}job\n{lines}\n")
    assert not sts.connections and not container.connections


@pytest.mark.parametrize("key", ["sso_account_id", "sso_role_name", "login_session"])
def test_a_profile_that_needs_aws_own_tool_is_not_passed_over(open_in_pod, key):
    with pytest.raises(Failure, match=r"unsupported: .*export-credentials"):
        open_in_pod(f"[default]\n{key} = 1\n", AWS_WEB_IDENTITY_TOKEN_FILE=None)


def test_a_file_of_keys_that_is_not_read_is_not_passed_over(open_in_pod):
    with pytest.raises(Failure, match=r"unsupported: .*AWS_CREDENTIAL_FILE"):
        open_in_pod("", AWS_WEB_IDENTITY_TOKEN_FILE=None, AWS_CREDENTIAL_FILE="keys")


@pytest.mark.parametrize("server", ["minio"], indirect=True)
def test_a_real_sts_takes_the_signature(open_s3, server, proxy, home):
    (home / ".aws/config").write_text(
        f"[profile job]\nrole_arn = {ROLES}job\ncredential_source = Environment\n"
    )
    storage = open_s3("profile=job", AWS_ENDPOINT_URL_STS=server.endpoint)
    storage.put("object", b"bytes")
    assert storage.read("object", (0, 5)) == b"bytes"
    assert all("x-amz-security-token" in each.headers for each in proxy.requests)
