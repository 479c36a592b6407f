"""Stores a message or reaction that fires a trigger before its ack, then starts the firing in its thread."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agents.api import (
    Database,
    FiringSpec,
    InboxMessage,
    TaskSupervisor,
    Thread,
    Transaction,
    add_context_messages,
    find_firing,
    record_given_urls,
    start_event_firing,
)
from bot.db.slack_threads import SlackThread, find_slack_thread_by_root, insert_slack_thread
from bot.db.trigger_events import (
    TriggerEvent,
    delete_trigger_event,
    insert_trigger_event,
    list_trigger_events,
)
from bot.ingest.enrichment import MessageEnricher, ThreadHistory
from bot.ingest.router import store_attachment
from bot.ingest.routing_result import DeliveryPendingError
from bot.ingest.trigger_matching import TriggerMatcher
from bot.slack.attachments import Attachment, AttachmentFetcher, list_files
from bot.slack.errors import SlackCallError
from bot.slack.installation import SlackInstallation
from bot.slack.types import Json, MessageRef

log = logging.getLogger(__name__)


class _Subject(NamedTuple):
    """The message that fired a trigger, or that was reacted to."""

    root: MessageRef
    ts: str
    link: str
    transcript: ThreadHistory  # of that message alone
    history: ThreadHistory  # of its thread before it
    attachments: Sequence[Attachment]


class TriggerProcessor:
    def __init__(
        self, database: Database, installation: SlackInstallation, supervisor: TaskSupervisor
    ) -> None:
        self._database = database
        self._installation = installation
        self._supervisor = supervisor
        self._matcher = TriggerMatcher(database, installation.identity)
        self._enricher = MessageEnricher(database, installation)
        self._attachment_fetcher = AttachmentFetcher(database, installation.client)

    async def receive_message(self, event: Json) -> None:
        await self._store_and_schedule(await self._matcher.match_message(event))

    async def receive_reaction(self, event: Json) -> None:
        await self._store_and_schedule(await self._matcher.match_reaction(event))

    async def resume_unprocessed_events(self) -> None:
        """Process the events that a process stored before it died."""
        for item in await self._database.read(list_trigger_events):
            self._schedule_event(item)

    async def _store_and_schedule(self, item: TriggerEvent | None) -> None:
        if item:
            await self._database.write(insert_trigger_event, item)
            self._schedule_event(item)

    def _schedule_event(self, item: TriggerEvent) -> None:
        self._supervisor.run_coalesced(item.id, partial(self._process_event, item))

    async def _process_event(self, item: TriggerEvent) -> None:
        subject = None
        if not await self._database.read(find_firing, item.spec.id):
            subject = await self._fetch_subject(item)
        with suppress(DeliveryPendingError):  # the event stays stored, for `resume_unprocessed_events`
            await self._database.write(_fire_once, item, subject)

    async def _fetch_subject(self, item: TriggerEvent) -> _Subject | None:
        """Return None if the event's author may not fire the trigger, or its message is gone."""
        if item.spec.kind == "reaction":
            channel_id = item.event["item"]["channel"]
            message = await self._fetch_reacted_message(item.event)
        else:
            channel_id = item.event["channel"]
            message = item.event if await self._is_author_allowed(item) else None
        if message is None:
            return None
        ts = message["ts"]
        root = MessageRef(channel_id, message.get("thread_ts") or ts)
        return _Subject(
            root,
            ts,
            self._installation.identity.build_permalink(root, ts),
            await self._enricher.build_history([message], channel_id),
            ThreadHistory() if ts == root.ts else await self._enricher.fetch_history(root, ts, ts),
            await self._attachment_fetcher.fetch_attachments(list_files(message)),
        )

    async def _is_author_allowed(self, item: TriggerEvent) -> bool:
        """Only users.info tells a bot or a guest from a member, and it may not answer before the ack."""
        if not item.requires_member:
            return True
        return (await self._installation.users.get_user(item.event["user"])).is_full_member

    async def _fetch_reacted_message(self, reaction: Json) -> Json | None:
        client, channel_id, ts = (
            self._installation.client,
            reaction["item"]["channel"],
            reaction["item"]["ts"],
        )
        user = await self._installation.users.get_user(reaction["user"])
        if denial_reason := await self._installation.fetch_denial_reason(user, channel_id):
            if user.is_full_member:
                await client.try_call(
                    "chat.postEphemeral", channel=channel_id, user=user.id, text=denial_reason
                )
            return None
        try:
            response = await client.call_with_retry(
                "conversations.replies", channel=channel_id, ts=ts, limit=1
            )
        except SlackCallError as error:
            log.warning("Could not read a reaction's message: channel=%s error=%s", channel_id, error.code)
            return None
        return next((message for message in response["messages"] if message["ts"] == ts), None)


def _fire_once(transaction: Transaction, item: TriggerEvent, subject: _Subject | None) -> None:
    if not delete_trigger_event(transaction, item) or subject is None:
        return
    spec, root = item.spec, subject.root
    slack_thread = find_slack_thread_by_root(transaction, root)
    thread = transaction.find_thread(slack_thread.thread_id) if slack_thread else None
    conversation = start_event_firing(
        transaction, spec, root.channel_id, thread.conversation_id if thread else ""
    )
    if isinstance(conversation, str):
        return
    if thread is None:
        _adopt_slack_thread(transaction, conversation, spec, subject)
    # Indented, like every continuation line of a transcript's entry.
    lines = [f"  {store_attachment(transaction, conversation, file)}" for file in subject.attachments]
    event = InboxMessage(
        id=f"event:{spec.id}",
        kind="overheard",
        text="\n".join([subject.transcript.text, *lines]),
        sent_at=float(subject.ts),
        tag_attributes={"from": "the message that the trigger is about", "link": subject.link},
        entry_ids=subject.transcript.entry_ids,
    )
    add_context_messages(transaction, conversation, [event])
    record_given_urls(transaction, conversation, [*subject.transcript.urls, *subject.history.urls])


def _adopt_slack_thread(
    transaction: Transaction, conversation: Thread, spec: FiringSpec, subject: _Subject
) -> None:
    other_ids = (subject.history.person_ids | subject.transcript.person_ids) - {spec.owner_id}
    slack_thread = SlackThread(
        thread_id=conversation.id,
        channel_id=subject.root.channel_id,
        thread_ts=subject.root.ts,
        creator_id=spec.owner_id,
        backfill_from_ts=subject.ts if spec.kind == "message" else f"{transaction.now:.6f}",
        # People discuss an alert with each other, so there even the owner must mention the bot.
        has_multiple_participants=spec.kind == "message" or bool(other_ids),
    )
    if not insert_slack_thread(transaction, slack_thread):
        raise DeliveryPendingError  # another conversation has just taken the thread
    if subject.history.text:
        add_context_messages(transaction, conversation, [subject.history.build_inbox_message()])
