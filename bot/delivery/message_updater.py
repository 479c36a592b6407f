"""Keeps a Slack message equal to its rendering from the database, with coalesced edits."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from agents.api import Database, Transaction
from bot.delays import CoalescingTimer
from bot.delivery.sender import MessageSender, OutboundMessage
from bot.slack.errors import SlackCallError, retry_slack_call
from bot.slack.types import MessageRef
from bot.text import MessagePayload

log = logging.getLogger(__name__)


class ExistingMessage(NamedTuple):
    ref: MessageRef
    payload: MessagePayload


class NewMessage(NamedTuple):
    outbound: OutboundMessage
    store_ref: Callable[[Transaction, MessageRef], None]

    @property
    def payload(self) -> MessagePayload:
        return self.outbound.payload


type UpdatableMessage = ExistingMessage | NewMessage
# Returns None if there is nothing to post or edit.
type MessageRenderer = Callable[[Transaction], UpdatableMessage | None]


class _SentVersion(NamedTuple):
    payload_hash: int = 0
    edited_at: float = 0.0


@dataclass
class _UpdateLock:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    current_as_of: float = 0.0


class MessageUpdater:
    def __init__(self, database: Database, sender: MessageSender, timer: CoalescingTimer) -> None:
        self._database = database
        self._sender = sender
        self._timer = timer
        self._update_locks: WeakValueDictionary[str, _UpdateLock] = WeakValueDictionary()
        self._sent_versions: LRUCache[str, _SentVersion] = LRUCache(5_000)

    def get_edit_time(self, idempotency_key: str) -> float:
        """Return the monotonic time of the message's last edit, or 0."""
        return self._sent_versions.get(idempotency_key, _SentVersion()).edited_at

    async def sync_message(self, idempotency_key: str, render: MessageRenderer) -> None:
        """Post or edit the message. Each attempt renders again, so accumulated changes become one edit."""
        update_lock = self._update_locks.setdefault(idempotency_key, _UpdateLock())
        requested_at = time.monotonic()
        async with update_lock.lock:
            if update_lock.current_as_of <= requested_at:  # otherwise the last holder included this change
                attempt_sync = partial(self._attempt_sync, idempotency_key, render)
                update_lock.current_as_of = await retry_slack_call(attempt_sync)

    async def _attempt_sync(self, idempotency_key: str, render: MessageRenderer) -> float:
        """Return the time of the database read that Slack now reflects."""
        while True:
            read_at = time.monotonic()
            if (message := await self._database.read(render)) is None:
                return 0.0  # the next holder's renderer may have something to show
            sent_version = self._sent_versions.get(idempotency_key, _SentVersion())
            payload_hash = hash(repr(message.payload))
            if payload_hash == sent_version.payload_hash:
                return read_at
            if isinstance(message, NewMessage):
                if not await self._post_message(message):
                    return read_at
                if message.outbound.may_be_sent:
                    continue  # the sender may have found an earlier copy, which may be outdated
                self._sent_versions[idempotency_key] = _SentVersion(payload_hash)
                return read_at
            if await self._wait_before_edit(sent_version.edited_at):
                continue
            await self._edit_message(idempotency_key, message)
            self._sent_versions[idempotency_key] = _SentVersion(payload_hash, time.monotonic())
            return read_at

    async def _wait_before_edit(self, last_edited_at: float) -> bool:
        """Return whether it waited, in which case the message must be rendered again."""
        coalescing_delay = last_edited_at + self._timer.delays.between_message_edits - time.monotonic()
        if coalescing_delay > 0 and not self._timer.is_skipping:
            await self._timer.sleep(coalescing_delay)
            return True
        if self._sender.client.get_rate_limit_delay("chat.update"):
            await self._sender.client.wait_for_rate_limit("chat.update")
            return True
        return False

    async def _post_message(self, message: NewMessage) -> bool:
        """Return False if Slack rejects the destination."""
        try:
            ref = await self._sender.send_message(message.outbound)
        except SlackCallError as error:
            log.info("Could not post %s: %s", message.outbound.idempotency_key, error.code)
            return False
        await self._database.write(message.store_ref, ref)
        return True

    async def _edit_message(self, idempotency_key: str, message: ExistingMessage) -> None:
        fallbacks = self._sender.fallbacks
        payload = fallbacks.select_payload(idempotency_key, message.payload)
        try:
            await self._sender.update_message(message.ref, payload)
        except SlackCallError as error:
            if error.is_retryable:
                raise
            if fallbacks.try_enable_fallback(idempotency_key, error):
                raise SlackCallError(error.code, retry_strategy="wait") from error
            log.info("Could not edit %s: %s", idempotency_key, error.code)
