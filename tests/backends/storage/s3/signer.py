"""Signature version 4 as botocore, AWS's own library, computes it. Nothing here sends anything."""

from urllib.parse import parse_qsl, quote, unquote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials


def signed_headers(method, host, target, moment, region, key, secret, token=None):
    """The target is unescaped and escaped again, so only the canonical escaping agrees."""
    path, _, query = target.partition("?")
    headers = {"host": host, "x-amz-date": moment, "x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
    headers |= {"x-amz-security-token": token} if token else {}
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    request = AWSRequest(method, f"http://{host}{quote(unquote(path))}", headers, params=parameters)
    request.context["timestamp"] = moment
    signer = S3SigV4Auth(Credentials(key, secret, token), "s3", region)
    statement = signer.string_to_sign(request, signer.canonical_request(request))
    names = signer.signed_headers(signer.headers_to_sign(request))
    return headers | {
        "authorization": f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
        f"SignedHeaders={names}, Signature={signer.signature(statement, request)}"
    }
