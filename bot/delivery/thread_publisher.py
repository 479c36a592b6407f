"""Sends messages and files to a thread's Slack thread, or to its requester's DM if Slack refuses them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from agents.api import Blob, Database, OutboxEvent, Thread, Transaction
from bot.db.delivery_state import has_open_stream
from bot.db.slack_threads import SlackThread, find_slack_thread, mark_root_deleted
from bot.delivery.sender import ROOT_DELETED, MessageSender, OutboundMessage
from bot.delivery.streaming import AnswerStreamer
from bot.delivery.thread_opener import ThreadOpener
from bot.delivery.uploads import upload_file
from bot.slack.errors import SlackCallError
from bot.slack.types import MessageRef
from bot.text import MessagePayload
from bot.views import notices

log = logging.getLogger(__name__)


@dataclass(slots=True, kw_only=True)
class DeliveryTarget:
    """Where a thread's messages go. Delivery keeps it current from one event to the next."""

    thread: Thread
    slack_thread: SlackThread | None
    has_open_stream: bool

    @property
    def needs_root(self) -> bool:
        """Whether a firing started this conversation, and nothing has been posted for it."""
        return self.slack_thread is None and self.thread.origin is not None and not self.thread.is_task

    @property
    def usable_root(self) -> MessageRef | None:
        if self.slack_thread is None or self.slack_thread.is_root_deleted:
            return None
        return self.slack_thread.root


class Delivery(NamedTuple):
    event: OutboxEvent
    target: DeliveryTarget
    may_be_sent: bool
    notifies_users: bool = False  # Slack notifies nobody of a mention that an edit adds


class UploadResult(NamedTuple):
    is_shared: bool
    error_code: str  # of the first destination that refused the file, if any did

    @property
    def is_redirected(self) -> bool:
        """Whether the thread refused the file, and the requester's DM accepted it."""
        return self.is_shared and bool(self.error_code)


class ThreadPublisher:
    def __init__(
        self, database: Database, sender: MessageSender, streamer: AnswerStreamer, opener: ThreadOpener
    ) -> None:
        self._database = database
        self._sender = sender
        self._streamer = streamer
        self._opener = opener
        self._upload_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def upload_file(
        self, idempotency_key: str, target: DeliveryTarget, name: str, content: bytes | Blob
    ) -> UploadResult:
        error_code = ""
        async for destination, is_fallback in self._iterate_destinations(target):
            # The fallback's key contains the first destination's key. That is the stored format.
            idempotency_key = f"file:{idempotency_key}:{destination.channel_id}"
            if is_fallback and isinstance(content, Blob):
                # A task's thread and its conversation share the same blob, and have the same fallback.
                idempotency_key = f"file:{content.id}:{name}:{destination.channel_id}"
            comment = notices.format_fallback_note(target.thread.channel_id) if is_fallback else None
            try:
                async with self._upload_locks.setdefault(idempotency_key, asyncio.Lock()):
                    await upload_file(
                        self._database,
                        self._sender,
                        idempotency_key=idempotency_key,
                        thread_id=target.thread.id,
                        destination=destination,
                        name=name,
                        content=content,
                        comment=comment,
                    )
                return UploadResult(True, error_code)
            except SlackCallError as error:
                log.warning("Could not upload: channel=%s error=%s", destination.channel_id, error.code)
                error_code = error_code or error.code
        return UploadResult(False, error_code)

    async def send_payloads(
        self, delivery: Delivery, payloads: list[MessagePayload], key_suffix: str = ""
    ) -> MessageRef | None:
        """Return the last message, or None if it could not be sent."""
        last_ref = None
        for index, payload in enumerate(payloads):
            last_ref = await self._send_payload(delivery, payload, f"{delivery.event.id}{key_suffix}:{index}")
        return last_ref

    async def _send_payload(
        self, delivery: Delivery, payload: MessagePayload, idempotency_key: str
    ) -> MessageRef | None:
        target, thread = delivery.target, delivery.target.thread
        if root := await self._post_as_root(delivery, payload, idempotency_key):
            return root
        async for destination, is_fallback in self._iterate_destinations(target):
            message = OutboundMessage(
                idempotency_key=idempotency_key,
                destination=destination,
                payload=notices.prepend_fallback_note(payload, thread.channel_id) if is_fallback else payload,
                earliest_sent_at=delivery.event.created_at,
                may_be_sent=delivery.may_be_sent,
                # Tasks are cancelled in batches, and each one's card shows it too.
                is_high_priority=not (thread.is_task and delivery.event.kind == "stopped"),
            )
            if target.has_open_stream and not is_fallback:
                target.has_open_stream = False
                can_edit = not (delivery.may_be_sent or delivery.notifies_users)
                if ref := await self._streamer.replace_stream(thread.id, message, can_edit=can_edit):
                    return ref
            try:
                return await self._sender.send_message(message)
            except SlackCallError as error:
                channel_id = destination.channel_id
                log.warning(
                    "Could not post: thread=%s channel=%s error=%s", thread.id, channel_id, error.code
                )
                if error.code == ROOT_DELETED:
                    await self._database.write(mark_root_deleted, destination)
                    target.slack_thread = None
        return None

    async def _post_as_root(
        self, delivery: Delivery, payload: MessagePayload, idempotency_key: str
    ) -> MessageRef | None:
        """Return the root of the Slack thread, if `payload` opens it or did so in an earlier attempt."""
        target = delivery.target
        if target.needs_root and delivery.event.kind == "answer":
            target.slack_thread = await self._opener.open_thread(
                target.thread.id, may_be_sent=delivery.may_be_sent, answer=payload, answer_key=idempotency_key
            )
        elif not (delivery.may_be_sent and target.thread.origin):
            return None
        return await self._opener.find_root_answer(target.thread.id, idempotency_key)

    async def _iterate_destinations(self, target: DeliveryTarget) -> AsyncIterator[tuple[MessageRef, bool]]:
        """Yield `(destination, is_fallback)`: the Slack thread, and then the requester's DM."""
        if target.needs_root:
            target.slack_thread = await self._opener.open_thread(target.thread.id, may_be_sent=True)
        if root := target.usable_root:
            yield root, False
        thread = target.thread
        try:
            response = await self._sender.client.call_with_retry(
                "conversations.open", users=thread.requester_id
            )
        except SlackCallError as error:
            log.error("No destination accepts a message: thread=%s error=%s", thread.id, error.code)
        else:
            yield MessageRef(response["channel"]["id"]), True


def load_delivery_target(transaction: Transaction, thread_id: str) -> DeliveryTarget:
    thread = transaction.get_thread(thread_id)
    return DeliveryTarget(
        thread=thread,
        slack_thread=find_slack_thread(transaction, thread_id),
        has_open_stream=not thread.is_task and has_open_stream(transaction, thread_id),
    )
