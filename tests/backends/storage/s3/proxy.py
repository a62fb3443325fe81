"""A proxy before a real S3 server, which does the faults that a test gives it.

A fault takes the request and a function that forwards one, and gives the answer.
"""

import calendar
import dataclasses
import email.utils
import http.client
import re
import time

from mock_server import Answer, MockServer
from s3_server import REGION, WRITER
from signer import signed_headers

MOMENT = "%Y%m%dT%H%M%SZ"


def error(status, code, message="So says the proxy.", extra="", **headers):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message>{extra}</Error>"
    return Answer(status, body.encode(), headers)


def answer_with(answer):
    return lambda request, forward: answer


def cut_after(sent_bytes, then="reset"):
    """The server has done what was asked, but its answer does not arrive."""
    return lambda request, forward: dataclasses.replace(
        forward(request), sent_bytes=sent_bytes, then=then
    )


def with_range(replacement):
    def fault(request, forward):
        headers = {name: value for name, value in request.headers.items() if name != "range"}
        headers |= {"range": replacement} if replacement else {}
        return forward(dataclasses.replace(request, headers=headers))

    return fault


def pass_on(request, forward):
    return forward(request)


class Gate:
    """Simulates how AWS checks temporary credentials and the time, with botocore's signatures."""

    def __init__(self):
        self.valid = {}  # the secret and the token, by key id
        self.expired = set()
        self.admitted = []  # key ids
        self.clock_ahead = 0

    def issue(self, key, token=True):
        self.valid[key] = (f"hush/{key}+secret", f"hush-{key}-token==" if token else None)
        return key, *self.valid[key]

    def __call__(self, request, forward):
        headers = request.headers
        key = re.search("Credential=(.*?)/", headers["authorization"])[1]
        now = time.time() + self.clock_ahead
        what = (request.method, headers["host"], request.target)
        if key not in self.valid:
            return error(403, "InvalidAccessKeyId")
        signer = (key, *self.valid[key], headers.get("x-amz-request-payer"))
        expected = signed_headers(*what, headers["x-amz-date"], REGION, *signer)
        if not expected.items() <= headers.items():
            return error(403, "SignatureDoesNotMatch")
        if abs(calendar.timegm(time.strptime(headers["x-amz-date"], MOMENT)) - now) > 900:
            return error(403, "RequestTimeTooSkewed", Date=email.utils.formatdate(now, usegmt=True))
        if key in self.expired:
            return error(400, "ExpiredToken", "The provided token has expired.")
        self.admitted.append(key)
        ours = signed_headers(*what, time.strftime(MOMENT, time.gmtime()), REGION, *WRITER)
        kept = {name: value for name, value in headers.items() if not name.startswith("x-amz-")}
        return forward(dataclasses.replace(request, headers=kept | ours))


class Proxy(MockServer):
    def __init__(self, server, tls=None):
        super().__init__(self.decide, tls)
        self.server_behind = server
        self.next = []  # a fault for each of the next requests
        self.always = pass_on  # for those after them

    def decide(self, request):
        return (self.next.pop(0) if self.next else self.always)(request, self.forward)

    def forward(self, request):
        headers = {name: value for name, value in request.headers.items() if name != "expect"}
        connection = http.client.HTTPConnection("127.0.0.1", self.server_behind.port)
        try:
            connection.request(request.method, request.target, request.body, headers)
            response = connection.getresponse()
            kept = {n: v for n, v in response.getheaders() if n != "Transfer-Encoding"}
            return Answer(response.status, response.read(), kept)
        finally:
            connection.close()
