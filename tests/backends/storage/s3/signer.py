"""Signature version 4 as botocore, AWS's own library, computes it. Nothing here sends anything."""

import hashlib
from urllib.parse import parse_qsl, quote, unquote

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from s3_server import REGION


def signed_headers(method, host, target, moment, region, key, secret, token=None, payer=None):
    """The target is unescaped and escaped again, so only the canonical escaping agrees."""
    path, _, query = target.partition("?")
    headers = {"host": host, "x-amz-date": moment, "x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
    headers |= {"x-amz-security-token": token} if token else {}
    headers |= {"x-amz-request-payer": payer} if payer else {}
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    request = AWSRequest(method, f"http://{host}{quote(unquote(path))}", headers, params=parameters)
    signer = S3SigV4Auth(Credentials(key, secret, token), "s3", region)
    return headers | {"authorization": authorization(signer, request)}


def sts_authorization(received, key, secret):
    """It covers the body, and each header that must be signed."""
    names = ("host", "content-type", "x-amz-")
    headers = {name: value for name, value in received.headers.items() if name.startswith(names)}
    if "x-amz-content-sha256" in headers:
        headers["x-amz-content-sha256"] = hashlib.sha256(received.body).hexdigest()
    url = f"http://{headers['host']}{received.target}"
    signer = SigV4Auth(Credentials(key, secret), "sts", REGION)
    return authorization(signer, AWSRequest("POST", url, headers, received.body))


def authorization(signer, request):
    request.context["timestamp"] = request.headers["x-amz-date"]
    statement = signer.string_to_sign(request, signer.canonical_request(request))
    names = signer.signed_headers(signer.headers_to_sign(request))
    return (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
        f"SignedHeaders={names}, Signature={signer.signature(statement, request)}"
    )
