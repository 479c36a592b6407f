"""Authenticates a webhook, and stores it as a firing before it responds."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from urllib.parse import unquote_plus

from aiohttp import web

from agents.core.entities import Exposure, InboxMessage
from agents.core.errors import UserFacingError
from agents.core.redaction import redact_secrets, register_secret
from agents.core.trigger_definitions import Trigger, WebhookTrigger
from agents.core.trigger_entities import FiringSpec
from agents.db.blobs import Blob
from agents.db.database import Database
from agents.db.transaction import Transaction
from agents.services.blobs import store_blob
from agents.services.commands import add_context_messages
from agents.services.event_firings import start_event_firing
from agents.services.files import add_upload
from agents.services.provenance import add_exposure
from sidethread.webhooks.authentication import is_signed, verify_request

WEBHOOK_PATH = "/webhooks/{name}"
MAX_BODY_BYTES = 1 << 20
MAX_QUOTED_LENGTH = 20_000
_TIMEOUT_SECONDS = 8  # GitHub waits for 10
# `webhook-id` is first because it is signed, so a replay cannot change it.
_DELIVERY_ID_HEADERS = ("webhook-id", "Idempotency-Key", "X-GitHub-Delivery")
_RETRY_HEADERS = {"Retry-After": "600"}


class WebhookReceiver:
    def __init__(self, database: Database, triggers: Iterable[Trigger]) -> None:
        self._database = database
        self.triggers = {item.name: item for item in triggers if isinstance(item, WebhookTrigger)}
        for name, trigger in self.triggers.items():
            register_secret(f"webhook-{name}", trigger.secret.get_secret_value())

    async def handle_request(self, request: web.Request) -> web.Response:
        if (trigger := self.triggers.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound(text="No such webhook. `sidethread run` and `worker` serve webhooks.")
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                body = await _read_verified_body(request, trigger.secret.get_secret_value())
                if request.headers.get("X-GitHub-Event") == "ping":  # sent when the webhook is created
                    return web.json_response({"status": "ignored"})
                status = await self._store_delivery(trigger, request, body)
        except TimeoutError, UserFacingError:
            raise web.HTTPServiceUnavailable(text="The webhook may not be stored. Send it again.") from None
        if status == "rate_limited":
            return web.json_response({"status": status}, status=429, headers=_RETRY_HEADERS)
        return web.json_response({"status": status}, status=202 if status == "accepted" else 200)

    async def _store_delivery(self, trigger: WebhookTrigger, request: web.Request, body: bytes) -> str:
        text = body.decode("utf-8-sig", errors="replace")
        # curl declares this type for JSON too.
        if request.content_type == "application/x-www-form-urlencoded" and text.startswith("payload="):
            text = unquote_plus(text.removeprefix("payload="))
        text = redact_secrets(text)
        blob = await store_blob(self._database, _yield_bytes(text)) if len(text) > MAX_QUOTED_LENGTH else None
        delivery_id = next(filter(None, map(request.headers.get, _DELIVERY_ID_HEADERS)), uuid.uuid4().hex)
        digest = hashlib.sha256(delivery_id.encode(errors="backslashreplace")).hexdigest()
        spec = FiringSpec(
            id=f"webhook:{trigger.name}:{digest}",
            kind="webhook",
            name=trigger.name,
            owner_id=trigger.owner,
            prompt=trigger.prompt,
        )
        source = f"the {request.headers.get('X-GitHub-Event', '')[:100]} webhook that fired the trigger"
        return await self._database.write(
            _start_webhook_firing, spec, trigger.channel, " ".join(source.split()), text, blob
        )


async def _read_verified_body(request: web.Request, secret: str) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
    request = request.clone(client_max_size=MAX_BODY_BYTES)  # for a chunked or compressed body
    signed_body = await request.read() if is_signed(request.headers) else b""
    if not verify_request(secret, request.headers, signed_body):
        raise web.HTTPUnauthorized(text="The secret or the signature is wrong, missing or too old.")
    return await request.read()


async def _yield_bytes(text: str) -> AsyncIterator[bytes]:
    yield text.encode()


def _start_webhook_firing(
    transaction: Transaction, spec: FiringSpec, channel_id: str, source: str, text: str, blob: Blob | None
) -> str:
    conversation = start_event_firing(transaction, spec, channel_id)
    if isinstance(conversation, str):
        return conversation
    if blob:
        text = f"{text[:MAX_QUOTED_LENGTH]}\n[Truncated.]"
        with suppress(UserFacingError):
            text += f"\n[Attached: {add_upload(transaction, conversation.id, 'webhook.txt', blob)}]"
    add_exposure(conversation, Exposure(untrusted_source="a webhook"))
    event = InboxMessage(
        id=f"event:{spec.id}", kind="overheard", text=text, sent_at=0, tag_attributes={"from": source}
    )
    add_context_messages(transaction, conversation, [event])
    return "accepted"
