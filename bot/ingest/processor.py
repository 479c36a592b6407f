"""Stores each message before its ack, then processes each Slack thread's messages in order, exactly once."""

import asyncio
import time
from functools import partial
from typing import Any

from cachetools import TTLCache

from agents.api import (
    Database,
    InputRequest,
    TaskSupervisor,
    Transaction,
    call_with_retry,
    list_requests_open_at,
)
from bot.db.dm_transcript import delete_expired_messages
from bot.db.inbound_events import (
    InboundEvent,
    delete_processed_events,
    has_earlier_unprocessed_event,
    has_unprocessed_events,
    insert_inbound_event,
    list_unprocessed_events,
    list_unprocessed_roots,
    mark_event_processed,
)
from bot.db.slack_threads import SlackThread, find_slack_thread_by_root
from bot.delays import Delays
from bot.ingest.backfill import MAX_BACKFILL_AGE_SECONDS, Backfiller
from bot.ingest.change_events import SLACK_RETRY_WINDOW_SECONDS, Deletion, Edit, store_edit
from bot.ingest.enrichment import EnrichedMessage, MessageEnricher
from bot.ingest.message_changes import route_deletion, route_edit
from bot.ingest.parser import InboundMessage, parse_message
from bot.ingest.request_matching import list_channel_requests_open_at
from bot.ingest.router import route_message
from bot.ingest.routing_result import DeliveryPendingError, RoutingResult
from bot.slack.access_control import UserRateLimiter
from bot.slack.group_approvers import refresh_group_members
from bot.slack.installation import SlackInstallation
from bot.slack.types import MAX_SESSION_TITLE_LENGTH, BotIdentity, Json, MessageRef
from bot.text import MessagePayload, find_addressed_ids, truncate_line
from bot.views import notices

# Longer than backfill reaches, and than the day for which Slack may redeliver an event.
_DEDUPLICATION_WINDOW_SECONDS = MAX_BACKFILL_AGE_SECONDS + 86_400
_DM_ORDERING_TIMEOUT_SECONDS = 30


class InboundProcessor:
    def __init__(
        self, database: Database, installation: SlackInstallation, supervisor: TaskSupervisor, delays: Delays
    ) -> None:
        self.backfiller = Backfiller(database, installation.client, self.receive_event)
        self._database = database
        self._installation = installation
        self._supervisor = supervisor
        self._late_threshold_seconds = delays.late_event_threshold
        self._enricher = MessageEnricher(database, installation)
        self._user_groups = installation.user_groups
        self._rate_limiter = UserRateLimiter(installation.access_policy.messages_per_minute)
        self._store_tasks: dict[MessageRef, asyncio.Task[None]] = {}
        self._rate_limit_warnings: TTLCache[str, bool] = TTLCache(10_000, ttl=60)  # by user id

    async def receive_event(self, event: Json) -> None:
        """Return once `event` is stored, or is known to be irrelevant."""
        message = await self._parse_event(event)
        if message is None or not (message.can_start_conversation or message.is_reply):
            return
        # A mention arrives as two concurrent events, which share one write.
        key = message.ref
        if key not in self._store_tasks:
            self._store_tasks[key] = self._supervisor.spawn_task(self._store_and_schedule(message))
            self._store_tasks[key].add_done_callback(lambda _: self._store_tasks.pop(key))
        await asyncio.shield(self._store_tasks[key])

    async def receive_edit(self, edit: Edit) -> None:
        message, previous = await self._parse_event(edit.current), await self._parse_event(edit.previous)
        if message is None or previous is None:
            return
        adds_mention = message.can_start_conversation and not previous.can_start_conversation
        if await self._database.write(_store_edit_if_relevant, message, adds_mention=adds_mention):
            self._schedule_thread(message.root)

    async def receive_deletion(self, deletion: Deletion) -> None:
        if new_title := await self._database.write(route_deletion, deletion):
            self._rename_session(deletion.root, new_title)

    async def resume_unprocessed_events(self) -> None:
        """Process the events that a process stored before it died."""
        for root in await self._database.read(list_unprocessed_roots):
            self._schedule_thread(root)

    async def delete_expired_events(self) -> None:
        await self._database.write(delete_processed_events, time.time() - _DEDUPLICATION_WINDOW_SECONDS)
        await self._database.write(delete_expired_messages)

    async def _parse_event(self, event: Json) -> InboundMessage | None:
        identity = self._installation.identity
        message = parse_message(event, identity)
        if message and any(target.startswith("S") for target in find_addressed_ids(event)):  # a user group
            return parse_message(
                event | {"bot_group_ids": await self._user_groups.list_bot_group_ids()}, identity
            )
        return message

    async def _store_and_schedule(self, message: InboundMessage) -> None:
        is_stored = await self._database.write(_store_if_relevant, message)
        root_age = time.time() - float(message.root.ts)
        if not is_stored and root_age < self._late_threshold_seconds:
            # After this wait the root is either stored, or so late that its replies will be backfilled.
            await asyncio.sleep(self._late_threshold_seconds - max(root_age, 0))
            is_stored = await self._database.write(_store_if_relevant, message)
        if is_stored:
            self._schedule_thread(message.root)

    def _schedule_thread(self, root: MessageRef) -> None:
        self._supervisor.run_coalesced(root, partial(self._process_thread, root))

    async def _process_thread(self, root: MessageRef) -> None:
        events, slack_thread = await self._database.read(_load_unprocessed_events, root)
        for event in events:
            message = parse_message(event.payload, self._installation.identity)
            assert message
            starts_conversation = slack_thread is None and message.can_start_conversation
            enriched = await self._enricher.enrich_message(
                message,
                starts_conversation=starts_conversation,
                before_slow_fetch=partial(self._add_receipt_reaction, message),
            )
            if starts_conversation and not enriched.denial_reason:
                await self._process_first_message(enriched, event.received_at)
                if event is not events[-1]:
                    self._schedule_thread(root)  # reload, because backfill may have stored earlier messages
                return
            await self._process_message(enriched)

    async def _process_first_message(self, enriched: EnrichedMessage, received_at: float) -> None:
        """Start a conversation, in whatever order this message and its neighbours arrived."""
        message = enriched.inbound
        if await self._has_earlier_unprocessed_message(enriched):
            self._schedule_thread(message.root)
            return
        if message.is_reply or received_at - float(message.ts) > self._late_threshold_seconds:
            # While the message is unprocessed, so that a crash cannot lose replies that arrived before it.
            await self.backfiller.backfill_thread(message.root, message.addressed_ts)
        await self._process_message(enriched)

    async def _has_earlier_unprocessed_message(self, enriched: EnrichedMessage) -> bool:
        """Store the history's messages to the bot whose events may still be in transit.

        Such a message must go first, or it would be read as history and then again as a message.
        """
        if not enriched.history.messages:
            return False
        candidates = await asyncio.to_thread(_list_recent_mentions, enriched, self._installation.identity)
        if not candidates:
            return False
        for message in candidates:
            await self._database.write(_store_if_relevant, message)
        events = await self._database.read(list_unprocessed_events, enriched.inbound.root)
        return bool(events) and float(events[0].payload["ts"]) < float(enriched.inbound.ts)

    async def _process_message(self, enriched: EnrichedMessage) -> None:
        message = enriched.inbound
        is_rate_limited = not enriched.denial_reason and not self._rate_limiter.try_acquire(message.user_id)
        if message.decision and not message.decision.is_stop:
            requests = await self._database.read(_list_addressable_requests, message)
            await refresh_group_members(self._database, self._user_groups, requests)
        result = await call_with_retry(
            lambda: self._database.write(
                _route_once, self._installation.identity, enriched, is_rate_limited=is_rate_limited
            ),
            is_retryable=lambda error: isinstance(error, DeliveryPendingError),
            initial_delay=0.01,
            max_delay=0.25,
        )
        if result.has_steered_task:
            self._add_receipt_reaction(message)
        if result.new_title:
            self._rename_session(message.root, result.new_title)
        if result.ephemeral:
            self._send_ephemeral_reply(message, result.ephemeral)

    def _send_ephemeral_reply(self, message: InboundMessage, reply: str | MessagePayload) -> None:
        if reply == notices.RATE_LIMITED:
            if message.user_id in self._rate_limit_warnings:
                return
            self._rate_limit_warnings[message.user_id] = True
        self._call_in_background(
            "chat.postEphemeral",
            channel=message.root.channel_id,
            user=message.user_id,
            # Slack shows an ephemeral message in a thread only if the thread already exists.
            thread_ts=message.root.ts if message.is_reply else None,
            text=reply if isinstance(reply, str) else reply.text,
            blocks=None if isinstance(reply, str) else reply.blocks,
        )

    def _add_receipt_reaction(self, message: InboundMessage) -> None:
        self._call_in_background(
            "reactions.add", channel=message.root.channel_id, timestamp=message.ts, name="eyes"
        )

    def _rename_session(self, root: MessageRef, title: str) -> None:
        title = truncate_line(title, MAX_SESSION_TITLE_LENGTH)
        self._call_in_background(
            "agents.sessions.rename", channel_id=root.channel_id, thread_ts=root.ts, title=title
        )

    def _call_in_background(self, method: str, **arguments: Any) -> None:
        async def call_slack() -> None:
            await self._installation.client.try_call(method, **arguments)

        self._supervisor.spawn_task(call_slack())


def _list_recent_mentions(enriched: EnrichedMessage, identity: BotIdentity) -> list[InboundMessage]:
    """Return the history's messages that could start a conversation, and that Slack may still deliver."""
    cutoff = float(enriched.inbound.ts) - SLACK_RETRY_WINDOW_SECONDS
    messages = [
        parse_message({**payload, "channel": enriched.inbound.root.channel_id}, identity)
        for payload in enriched.history.messages
        if float(payload["ts"]) > cutoff and "edited" not in payload
    ]
    return [message for message in messages if message and message.can_start_conversation]


def _is_relevant(transaction: Transaction, message: InboundMessage) -> bool:
    # The order matters: a thread's first message goes from unprocessed to having a SlackThread, never back.
    return (
        message.can_start_conversation
        or message.is_reply_to_bot
        or has_unprocessed_events(transaction, message.root)
        or find_slack_thread_by_root(transaction, message.root) is not None
    )


def _store_if_relevant(transaction: Transaction, message: InboundMessage) -> bool:
    if is_relevant := _is_relevant(transaction, message):
        insert_inbound_event(transaction, message.root, message.ts, message.event)
    return is_relevant


def _store_edit_if_relevant(transaction: Transaction, message: InboundMessage, *, adds_mention: bool) -> bool:
    if is_relevant := _is_relevant(transaction, message):
        store_edit(transaction, message, adds_mention=adds_mention)
    return is_relevant


def _load_unprocessed_events(
    transaction: Transaction, root: MessageRef
) -> tuple[list[InboundEvent], SlackThread | None]:
    return list_unprocessed_events(transaction, root), find_slack_thread_by_root(transaction, root)


def _list_addressable_requests(transaction: Transaction, message: InboundMessage) -> list[InputRequest]:
    """Return the open requests that a decision in `message` could refer to."""
    if slack_thread := find_slack_thread_by_root(transaction, message.root):
        thread = transaction.find_thread(slack_thread.thread_id)
        return list_requests_open_at(transaction, thread, transaction.now) if thread else []
    return list_channel_requests_open_at(transaction, message.root.channel_id, transaction.now)


def _route_once(
    transaction: Transaction, identity: BotIdentity, enriched: EnrichedMessage, *, is_rate_limited: bool
) -> RoutingResult:
    if not mark_event_processed(transaction, enriched.inbound.ref, enriched.inbound.version):
        return RoutingResult()
    if enriched.inbound.edit_kind and (result := route_edit(transaction, enriched)):
        return result
    # Each unthreaded DM has its own root, yet it follows on from the message before it.
    cutoff = transaction.now - _DM_ORDERING_TIMEOUT_SECONDS
    if enriched.inbound.is_unthreaded_dm and has_earlier_unprocessed_event(
        transaction, enriched.inbound.ref, cutoff
    ):
        raise DeliveryPendingError
    return route_message(transaction, identity, enriched, is_rate_limited=is_rate_limited)
