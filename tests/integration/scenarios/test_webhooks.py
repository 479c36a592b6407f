"""`POST /webhooks/<name>`."""

import base64
import hmac
import time

import aiohttp
import pytest

from sidethread.webhooks.authentication import verify_request
from sidethread.webhooks.receiver import MAX_BODY_BYTES
from tests.support.servers import find_free_port

KEY = b"a key of twenty-four byte"
SECRET = f"whsec_{base64.b64encode(KEY).decode()}"
BEARER = {"Authorization": f"Bearer {SECRET}"}


def sign_as_github(body, secret=SECRET):
    return {"X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}"}


def sign_as_standard(body, age_seconds=0):
    timestamp = str(int(time.time() - age_seconds))
    signature = base64.b64encode(hmac.digest(KEY, f"msg_1.{timestamp}.".encode() + body, "sha256")).decode()
    return {
        "webhook-id": "msg_1",
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,b2xk v1,{signature}",
    }


def test_the_example_signature_in_githubs_documentation_is_accepted():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert verify_request(
        "It's a Secret to Everybody", {"X-Hub-Signature-256": f"sha256={digest}"}, b"Hello, World!"
    )


@pytest.mark.parametrize(
    "build_headers",
    [
        dict,
        lambda: {"Authorization": "Bearer "},
        lambda: {"Authorization": f"Bearer {SECRET}é\udc80"},
        lambda: sign_as_github(b"{}", "another secret"),
        lambda: sign_as_github(b"[]"),
        lambda: sign_as_standard(b"[]"),
        lambda: sign_as_standard(b"{}", age_seconds=400),
        lambda: sign_as_standard(b"{}") | {"webhook-id": "msg_2"},
        lambda: sign_as_standard(b"{}") | {"webhook-signature": "v1,\udc80"},
    ],
)
def test_wrong_credentials_are_refused(build_headers):
    assert not verify_request(SECRET, build_headers(), b"{}")


async def test_each_authentic_delivery_starts_one_conversation(harness, start_bot, monkeypatch):
    monkeypatch.setattr("agents.services.event_firings.RATE_LIMITS", [(3, 600, "10 minutes")])
    trigger = {"type": "webhook", "name": "ci", "channel": harness.channel, "owner": harness.ann}
    port = find_free_port()
    await start_bot(
        triggers=[trigger | {"prompt": "Explain it", "secret": SECRET}],
        settings={"port": port, "host": "127.0.0.1"},
    )

    async def send_webhook(body, headers, name="ci"):
        async with aiohttp.request(
            "POST", f"http://127.0.0.1:{port}/webhooks/{name}", data=body, headers=headers
        ) as response:
            return response.status

    async def stream_oversize_body():
        yield b"x" * (MAX_BODY_BYTES + 1)

    assert await send_webhook(b"{}", BEARER, "other") == 404
    assert await send_webhook(b"{}", {}) == 401
    assert await send_webhook(b"{}", sign_as_github(b"[]")) == 401
    assert await send_webhook(b"", BEARER | {"Content-Length": str(MAX_BODY_BYTES + 1)}) == 413
    assert await send_webhook(stream_oversize_body(), BEARER) == 413
    assert await send_webhook(b"{}", sign_as_github(b"{}") | {"X-GitHub-Event": "ping"}) == 200
    long_body = b"long " * 5000 + b"\xff\0"
    for body, headers in [
        (f"build 1 {SECRET}".encode(), BEARER | {"Idempotency-Key": "1"}),
        (long_body, sign_as_github(long_body) | {"X-GitHub-Delivery": "2"}),
        (b"build 3", sign_as_standard(b"build 3")),
    ]:
        assert [await send_webhook(body, headers) for _ in range(2)] == [202, 200]
    assert await send_webhook(b"build 4", BEARER) == 429
    await harness.wait_until_idle()
    posts = harness.slack.list_messages(harness.channel)
    assert ["Heard: Explain it" in post.content for post in posts] == [True] * 3
    inputs = "\n".join(prompt.text for prompt in harness.model.prompts)
    assert all(text in inputs for text in ("build 1 [secret:", "/workspace/webhook.txt", "build 3"))
