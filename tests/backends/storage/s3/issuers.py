"""Mocks of the services that issue credentials, and the forms that those come in."""

import calendar
import email.utils
import json
import re
import time
from urllib.parse import parse_qs
from xml.sax.saxutils import escape

from mock_server import Answer, MockServer
from proxy import MOMENT, error
from signer import sts_authorization

METADATA_ENDPOINT = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
ROLES = "arn:aws:iam::123456789012:role/"


def as_json(issued, token_field="SessionToken", **more):
    fields = dict(zip(["AccessKeyId", "SecretAccessKey", token_field], issued, strict=True))
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
    return json.dumps({"Expiration": expiry} | fields | more)


def as_ini(section, issued):
    names = ["aws_access_key_id", "AWS_SECRET_ACCESS_KEY", "aws_session_token"]
    return f"[{section}]\n" + "".join(f"{n} = {v}\n" for n, v in zip(names, issued, strict=True))


def as_variables(issued):
    names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
    return dict(zip(names, issued, strict=True))


def form_of(request):
    return {name: value for name, [value] in parse_qs(request.body.decode()).items()}


def refusal(status, code, message="No.", **headers):
    body = b"<ErrorResponse>" + error(status, code, message).body + b"</ErrorResponse>"
    return Answer(status, body, headers)


class Sts(MockServer):
    """The key id that it issues is ROLE:CALLER, where the caller is a key id or a web token."""

    def __init__(self, gate):
        super().__init__(self.decide)
        self.gate = gate

    def decide(self, request):
        form = form_of(request)
        assert form["Version"] == "2011-06-15" and form["RoleSessionName"]
        if form["Action"] == "AssumeRoleWithWebIdentity":
            caller = form["WebIdentityToken"]
            if caller == "forged":
                return refusal(400, "InvalidIdentityToken", "Unknown issuer.")
        else:
            assert form["Action"] == "AssumeRole"
            caller = re.search("Credential=(.*?)/", request.headers["authorization"])[1]
            if flaw := self.check_signature(request, caller):
                return flaw
        fields = json.loads(
            as_json(self.gate.issue(f"{form['RoleArn'].removeprefix(ROLES)}:{caller}"))
        )
        # botocore would keep the white space.
        gap = "\n " if "flashstore" in request.headers["user-agent"] else ""
        inner = "".join(f"\n<{n}>{gap}{escape(value)}{gap}</{n}>" for n, value in fields.items())
        for name in ["Credentials", f"{form['Action']}Result", f"{form['Action']}Response"]:
            inner = f"<{name}>{inner}</{name}>"
        return Answer(body=inner.encode())

    def check_signature(self, request, key):
        now = time.time() + self.gate.clock_ahead
        if key not in self.gate.valid or key in self.gate.expired:
            return refusal(403, "InvalidClientTokenId")
        secret, token = self.gate.valid[key]
        expected = sts_authorization(request, key, secret), token
        if (
            request.headers["authorization"],
            request.headers.get("x-amz-security-token"),
        ) != expected:
            return refusal(403, "SignatureDoesNotMatch")
        if abs(calendar.timegm(time.strptime(request.headers["x-amz-date"], MOMENT)) - now) > 900:
            return refusal(
                403, "SignatureDoesNotMatch", Date=email.utils.formatdate(now, usegmt=True)
            )
        return None


class Container(MockServer):
    """The key id that it issues is the authorization token, or "anyone"."""

    def __init__(self, gate):
        super().__init__(self.decide)
        self.gate = gate
        self.variables = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/v1/credentials?pod=1"}

    def decide(self, request):
        if (request.target, request.method) != ("/v1/credentials?pod=1", "GET"):
            return Answer(404, b"no such pod")
        issued = self.gate.issue(request.headers.get("authorization", "anyone"))
        return Answer(body=as_json(issued, "Token").encode())


class Instance(MockServer):
    """An instance's metadata service, which demands a token unless `refuses_token` is set."""

    ROLE_FOLDER = "/latest/meta-data/iam/security-credentials/"

    def __init__(self, gate):
        super().__init__(self.decide)
        self.gate = gate
        self.variables = {METADATA_ENDPOINT: f"{self.url}/", "AWS_EC2_METADATA_DISABLED": None}
        self.key = "instance"
        self.refuses_token = None
        self.answers = {}  # by target, in place of the usual

    def decide(self, request):
        if (request.method, request.target) == ("PUT", "/latest/api/token"):
            assert 0 < int(request.headers["x-aws-ec2-metadata-token-ttl-seconds"]) <= 21600
            return self.refuses_token or Answer(body=b"hush-session==")
        expected = None if self.refuses_token else "hush-session=="
        if request.headers.get("x-aws-ec2-metadata-token") != expected:
            return Answer(401)
        usual = {
            self.ROLE_FOLDER: Answer(body=b"node+gpu@1"),
            self.ROLE_FOLDER + "node+gpu@1": Answer(
                body=as_json(self.gate.issue(self.key), "Token", Code="Success").encode()
            ),
        }
        return (usual | self.answers).get(request.target, Answer(404))
