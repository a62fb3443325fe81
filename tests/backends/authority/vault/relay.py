"""A proxy before a real Vault, which counts calls and does the faults that a test gives it.

A fault takes the request and a function that forwards one, and gives the answer.
"""

import dataclasses
import json

from mock_server import Answer, MockServer


def kind_of(request):
    if request.target.endswith("/login"):
        return "login"
    if request.target.endswith("/revoke-self"):
        return "revoke"
    if "/sys/" in request.target:
        return "leader" if request.target.endswith("/leader") else "mount"
    return "read" if request.method == "GET" else "write"


def pass_on(request, forward):
    return forward(request)


def answer_with(status, headers=None, **document):
    return lambda request, forward: Answer(status, json.dumps(document).encode(), headers or {})


def lose_reply(request, forward):
    return dataclasses.replace(forward(request), sent_bytes=-1)


def lose_request(request, forward):
    return Answer(sent_bytes=-1)


class Relay(MockServer):
    def __init__(self, vault, tls=None):
        super().__init__(self.decide, tls)
        self.vault = vault
        self.next = {}  # by kind, a fault for each of the next requests
        self.always = {}  # by kind, for those after them

    def decide(self, request):
        kind = kind_of(request)
        fault = self.next[kind].pop(0) if self.next.get(kind) else self.always.get(kind, pass_on)
        return fault(request, self.forward)

    def forward(self, request):
        sent = request.method, request.target, request.body, request.headers
        status, body, headers = self.vault.exchange(*sent)
        headers.pop("Transfer-Encoding", None)
        return Answer(status, body, headers)

    def take_calls(self):
        calls, self.requests = self.requests, []
        return [kind_of(request) for request in calls]
