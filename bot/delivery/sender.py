"""Sends messages idempotently. Each carries a key in its metadata, by which a retry finds an earlier send."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from agents.api import DeliveryLeader
from bot.delivery.fallbacks import PayloadFallbacks
from bot.slack.errors import SlackCallError, retry_slack_call
from bot.slack.installation import SlackInstallation
from bot.slack.types import METADATA_TYPE, Json, MessageRef
from bot.text import MessagePayload

log = logging.getLogger(__name__)

ROOT_DELETED = "root_deleted"  # a `SlackCallError.code` that Slack itself never sends
_MAX_CLOCK_SKEW_SECONDS = 60
_PRIORITY_POLL_SECONDS = 0.3


class LeadershipLostError(Exception):
    """Another process may now be the delivery leader."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OutboundMessage:
    idempotency_key: str
    destination: MessageRef
    payload: MessagePayload
    earliest_sent_at: float  # bounds the search for an earlier send
    may_be_sent: bool
    is_high_priority: bool = True


class MessageSender:
    """Valid for one leader term."""

    def __init__(self, installation: SlackInstallation, leader: DeliveryLeader, term: int) -> None:
        self.client = installation.client
        self.identity = installation.identity
        self.users = installation.users
        self.user_groups = installation.user_groups
        self.fallbacks = PayloadFallbacks()
        self._leader = leader
        self._term = term
        self._prioritized_keys: set[str] = set()
        self._high_priority_counts: Counter[str] = Counter()  # waiting messages, by channel id

    @property
    def is_leader(self) -> bool:
        return self._leader.term == self._term

    def check_leadership(self) -> None:
        if not self.is_leader:
            raise LeadershipLostError

    @contextmanager
    def raise_priority(self, idempotency_key: str) -> Iterator[None]:
        """Treat a message as high priority, because a high-priority message is waiting for it."""
        self._prioritized_keys.add(idempotency_key)
        try:
            yield
        finally:
            self._prioritized_keys.discard(idempotency_key)

    async def send_message(self, message: OutboundMessage) -> MessageRef:
        """Retry transient errors. Raise `SlackCallError` if the destination is unusable."""

        async def attempt_send() -> MessageRef:
            nonlocal message
            await self._wait_for_channel(message)
            if message.may_be_sent and (copies := await self._find_sent_copies(message)):
                return copies[0]
            self.check_leadership()
            try:
                return await self._post_message(message)
            except SlackCallError as error:
                message = replace(message, may_be_sent=error.retry_strategy == "verify")
                has_fallback = self.fallbacks.try_enable_fallback(message.idempotency_key, error)
                # The operator can grant a missing scope, so keep the message.
                if not has_fallback and error.code != "missing_scope":
                    raise
                raise SlackCallError(error.code, retry_strategy="wait") from error

        return await retry_slack_call(attempt_send)

    async def update_message(
        self, message: MessageRef, payload: MessagePayload, idempotency_key: str | None = None
    ) -> None:
        self.check_leadership()
        await self.client.call_once(
            "chat.update",
            channel=message.channel_id,
            ts=message.ts,
            text=payload.text,
            blocks=payload.blocks,
            parse="none",
            metadata=_build_metadata(idempotency_key) if idempotency_key else None,
        )

    async def delete_message(self, message: MessageRef) -> None:
        try:
            await self.client.call_with_retry("chat.delete", channel=message.channel_id, ts=message.ts)
        except SlackCallError as error:
            log.info("Could not delete a message: channel=%s error=%s", message.channel_id, error.code)

    async def list_own_messages(self, destination: MessageRef, sent_after: float) -> list[Json]:
        """Return the bot's messages in a thread, or at the top level of a channel."""
        messages = self.client.paginate(
            "conversations.replies" if destination.ts else "conversations.history",
            "messages",
            channel=destination.channel_id,
            ts=destination.ts or None,
            oldest=f"{max(sent_after - _MAX_CLOCK_SKEW_SECONDS, 0):.6f}",
            include_all_metadata="true",
        )
        return [
            message
            async for message in messages
            if message.get("bot_id") == self.identity.bot_id and message["ts"] != destination.ts
        ]

    async def _find_sent_copies(self, message: OutboundMessage) -> list[MessageRef]:
        channel_id = message.destination.channel_id
        try:
            own_messages = await self.list_own_messages(message.destination, message.earliest_sent_at)
        except SlackCallError as error:
            if error.code != "thread_not_found":
                raise
            # An earlier attempt may have been posted at the top level, as in `_post_message`.
            for copy in await self._find_sent_copies(replace(message, destination=MessageRef(channel_id))):
                await self.delete_message(copy)
            raise SlackCallError(ROOT_DELETED) from None
        return [
            MessageRef(channel_id, own_message["ts"])
            for own_message in own_messages
            if get_idempotency_key(own_message) == message.idempotency_key
        ]

    async def _post_message(self, message: OutboundMessage) -> MessageRef:
        payload = self.fallbacks.select_payload(message.idempotency_key, message.payload)
        response = await self.client.call_once(
            "chat.postMessage",
            channel=message.destination.channel_id,
            thread_ts=message.destination.ts or None,
            text=payload.text,
            blocks=payload.blocks,
            metadata=_build_metadata(message.idempotency_key),
            unfurl_links=False,
            unfurl_media=False,
        )
        sent = MessageRef(response["channel"], response["ts"])
        if message.destination.ts and not response["message"].get("thread_ts"):
            await self.delete_message(sent)  # Slack posts a reply to a deleted root at the top level
            raise SlackCallError(ROOT_DELETED)
        if self.is_leader:
            return sent
        # A process that froze between the check and the call may have duplicated the next leader's send.
        other_copies = [copy for copy in await self._find_sent_copies(message) if copy != sent]
        if not other_copies:
            return sent
        await self.delete_message(sent)
        return other_copies[0]

    async def _wait_for_channel(self, message: OutboundMessage) -> None:
        """A channel's messages share one rate limit, and answers and requests use it first."""
        channel_id = message.destination.channel_id
        was_busy = False
        while not (message.is_high_priority or message.idempotency_key in self._prioritized_keys):
            is_rate_limited = self.client.get_rate_limit_delay("chat.postMessage", channel_id) > 0
            is_busy = is_rate_limited or self._high_priority_counts[channel_id] > 0
            if not (is_busy or was_busy):  # the extra iteration lets high-priority messages go first
                return
            was_busy = is_busy
            await asyncio.sleep(_PRIORITY_POLL_SECONDS)
        self._high_priority_counts[channel_id] += 1
        try:
            await self.client.wait_for_rate_limit("chat.postMessage", channel_id)
        finally:
            self._high_priority_counts[channel_id] -= 1


def get_idempotency_key(message: Json) -> str | None:
    metadata = message.get("metadata") or {}
    if metadata.get("event_type") != METADATA_TYPE:
        return None
    idempotency_key: str | None = metadata.get("event_payload", {}).get("key")
    return idempotency_key


def _build_metadata(idempotency_key: str) -> Json:
    return {"event_type": METADATA_TYPE, "event_payload": {"key": idempotency_key}}
