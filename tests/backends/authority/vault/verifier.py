"""A simulation of an attestation service: it signs whatever measurement it is given."""

import base64
import json
import time

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

ISSUER = "https://verifier.invalid"
MEASUREMENTS = {"writer": "a1" * 48, "restorer": "b2" * 48}


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class Verifier:
    def __init__(self):
        self.key = rsa.generate_private_key(65537, 2048)

    def public_key(self):
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        return self.key.public_key().public_bytes(*form)

    def jwt(self, image, **changes):
        claims = {"iss": ISSUER, "aud": "flashstore", "exp": int(time.time()) + 600}
        claims |= {"iat": int(time.time()) - 7200, "measurement": MEASUREMENTS[image]}
        parts = [{"alg": "RS256", "typ": "JWT"}, claims | {"debug": False} | changes]
        signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
        signature = self.key.sign(signed, padding.PKCS1v15(), hashes.SHA256())
        return (signed + b"." + encode(signature)).decode()
