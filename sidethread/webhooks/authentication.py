"""The three ways in which a sender proves that it knows a trigger's secret. All compare in constant time."""

import hmac
from collections.abc import Mapping

from standardwebhooks import Webhook, WebhookVerificationError

GITHUB_SIGNATURE = "X-Hub-Signature-256"
STANDARD_SIGNATURE = "webhook-signature"


def is_signed(headers: Mapping[str, str]) -> bool:
    """Whether verification needs the body. `headers` must ignore case."""
    return GITHUB_SIGNATURE in headers or STANDARD_SIGNATURE in headers


def verify_request(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _is_equal(token.strip(), secret):
        return True
    if signature := headers.get(GITHUB_SIGNATURE):
        return _is_equal(signature.lower(), f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}")
    return _verify_standard_signature(secret, headers, body)


def _verify_standard_signature(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    key = secret if secret.startswith("whsec_") else secret.encode()  # the library decodes a `str` as base64
    try:
        Webhook(key).verify(body, dict(headers), json_parse=False)
    except WebhookVerificationError, ValueError:  # such as a header that is not UTF-8
        return False
    return True


def _is_equal(received: str, expected: str) -> bool:
    return hmac.compare_digest(received.encode(errors="replace"), expected.encode())
