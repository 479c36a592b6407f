"""Drains the outbox while this process is the delivery leader.

Each thread has two queues. New messages are sent one at a time, in order. Edits run concurrently with them,
so that an answer never waits for a card. No queue waits for another, so a blocked channel delays no other.
"""

import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial

from agents.api import (
    FIRING_ID_INFIX,
    ConversationStatusChanged,
    Database,
    DeliveryLeader,
    Notification,
    OutboxEvent,
    OutboxEventAdded,
    PartialAnswer,
    TaskProgressChanged,
    TaskSupervisor,
    Thread,
    Transaction,
    delete_delivered_events,
    list_in_doubt_ids,
    list_outbox_backlog,
    list_pending_events,
    list_running_task_ids,
)
from bot.db.delivery_state import list_conversation_ids_with_status
from bot.db.dm_transcript import record_answer
from bot.db.slack_threads import find_slack_thread
from bot.delays import CoalescingTimer
from bot.delivery.agent_status import AgentStatusUpdater
from bot.delivery.event_handlers import OutboxEventHandler
from bot.delivery.firing_admission import FiringAdmitter
from bot.delivery.home_publisher import HomePublisher
from bot.delivery.mentions import MentionResolver
from bot.delivery.message_updater import MessageUpdater
from bot.delivery.sender import LeadershipLostError, MessageSender
from bot.delivery.streaming import AnswerStreamer
from bot.delivery.task_cards import TaskCardUpdater
from bot.delivery.task_throttle import TaskDeliveryThrottle
from bot.delivery.thread_opener import ThreadOpener
from bot.delivery.thread_publisher import DeliveryTarget, ThreadPublisher, load_delivery_target
from bot.slack.installation import SlackInstallation

_EDIT_EVENT_KINDS = ("task_changed", "request_settled")
_HOME_EVENT_KINDS = (*_EDIT_EVENT_KINDS, "request", "schedule")
_ELAPSED_TIME_REFRESH_SECONDS = 60.0


class OutboxDispatcher:
    def __init__(
        self,
        database: Database,
        installation: SlackInstallation,
        leader: DeliveryLeader,
        supervisor: TaskSupervisor,
        timer: CoalescingTimer,
        home: HomePublisher,
    ) -> None:
        self._database = database
        self._installation = installation
        self._leader = leader
        # The queues outlive a term, so that a send in flight ends before the next term searches for it.
        self._supervisor = supervisor
        self._timer = timer
        self._home = home
        self._session: LeaderSession | None = None

    @property
    def is_leader(self) -> bool:
        return self._get_session() is not None

    def handle_notification(self, notification: Notification) -> None:
        if (session := self._get_session()) is None:
            return
        match notification:
            case OutboxEventAdded(thread_id, kind):
                if kind == "answer":  # its run may continue, and must not stream this text again
                    session.partial_answers.pop(thread_id, None)
                self._schedule_event(thread_id, kind)
            case PartialAnswer(conversation_id):
                session.partial_answers[conversation_id] = notification
                self._schedule_messages(conversation_id)
            case TaskProgressChanged(task_id):
                session.task_cards.mark_progress_changed(task_id)
                self._schedule_progress()
            case ConversationStatusChanged(conversation_id):
                if FIRING_ID_INFIX in conversation_id:  # its schedule may have a new outcome
                    self._home.handle_thread_change(conversation_id)
                self._schedule_agent_status(conversation_id)

    async def poll_outbox(self) -> None:
        """Start a session if this process has become leader, and find the work of lost notifications."""
        if (term := self._leader.term) is None:
            return
        session = self._get_session() or await self._start_session(term)
        for entry in await self._database.read(list_outbox_backlog):
            self._schedule_event(entry.thread_id, entry.kind)
        for conversation_id in await session.agent_status.list_outdated_conversation_ids():
            self._schedule_agent_status(conversation_id)
        if await session.mark_elapsed_times_changed():
            self._schedule_progress()

    def _get_session(self) -> LeaderSession | None:
        """Return None unless the session's term is still current."""
        return self._session if self._session and self._session.sender.is_leader else None

    async def _start_session(self, term: int) -> LeaderSession:
        sender = MessageSender(self._installation, self._leader, term)
        self._session = LeaderSession(
            self._database,
            sender,
            FiringAdmitter(self._database, self._installation, sender, self._timer),
            MentionResolver(self._database, self._installation),
            self._timer,
            in_doubt_ids=await self._database.read(list_in_doubt_ids),
            conversation_ids_with_status=await self._database.read(list_conversation_ids_with_status),
        )
        return self._session

    def _schedule_event(self, thread_id: str, kind: str) -> None:
        if kind in _HOME_EVENT_KINDS:
            self._home.handle_thread_change(thread_id)
        if kind in _EDIT_EVENT_KINDS:
            self._run_in_queue(
                ("edits", thread_id),
                lambda session: session.deliver_edits(thread_id),
                self._timer.delays.before_edits,
            )
        else:
            self._schedule_messages(thread_id)

    def _schedule_messages(self, thread_id: str) -> None:
        self._run_in_queue(("messages", thread_id), lambda session: session.deliver_messages(thread_id))

    def _schedule_agent_status(self, conversation_id: str) -> None:
        self._run_in_queue(
            ("agent_status", conversation_id),
            lambda session: session.agent_status.sync_status(conversation_id),
            self._timer.delays.before_agent_status,
        )

    def _schedule_progress(self) -> None:
        self._run_in_queue("progress", lambda session: session.task_cards.sync_progress())

    def _run_in_queue(
        self,
        queue_key: Hashable,
        operation: Callable[[LeaderSession], Awaitable[None]],
        delay_seconds: float = 0,
    ) -> None:
        async def run_if_leader() -> None:
            if session := self._get_session():
                with suppress(LeadershipLostError):
                    await operation(session)

        delay = partial(self._timer.sleep, delay_seconds) if delay_seconds else None
        self._supervisor.run_coalesced(queue_key, run_if_leader, delay=delay)


class LeaderSession:
    """The in-memory state of one leader term. It is invalid once another process may have delivered."""

    def __init__(
        self,
        database: Database,
        sender: MessageSender,
        admitter: FiringAdmitter,
        mentions: MentionResolver,
        timer: CoalescingTimer,
        *,
        in_doubt_ids: set[str],
        conversation_ids_with_status: list[str],
    ) -> None:
        updater = MessageUpdater(database, sender, timer)
        self.sender = sender
        self.agent_status = AgentStatusUpdater(database, sender, timer.delays, conversation_ids_with_status)
        self.task_cards = TaskCardUpdater(sender, updater, timer, in_doubt_ids)
        self.partial_answers: dict[str, PartialAnswer] = {}  # the latest unsent one, by conversation id
        self._database = database
        self._in_doubt_ids = in_doubt_ids
        self._streamer = AnswerStreamer(database, sender)
        self._admitter = admitter
        self._task_throttle = TaskDeliveryThrottle(timer)
        self._opener = ThreadOpener(database, sender)
        publisher = ThreadPublisher(database, sender, self._streamer, self._opener)
        self._event_handler = OutboxEventHandler(
            database, sender, updater, self.task_cards, publisher, mentions
        )
        self._elapsed_time_due_at = time.monotonic() + _ELAPSED_TIME_REFRESH_SECONDS

    async def deliver_messages(self, thread_id: str) -> None:
        events, target = await self._database.read(_load_message_events, thread_id)
        if target:
            await self._task_throttle.wait_for_start(target.thread)
        if target and target.slack_thread is None and target.thread.is_task:
            if target.thread.origin and not await self._reveal_task(target.thread):
                await self._database.write(delete_delivered_events, events)
                return
            await self.task_cards.ensure_card_posted(thread_id)
            target = await self._database.read(load_delivery_target, thread_id)
        for event in events:
            assert target
            if target.has_open_stream:
                self.agent_status.invalidate_status(thread_id)
            may_be_sent = event.id in self._in_doubt_ids
            self._in_doubt_ids.add(event.id)  # in case an exception interrupts this delivery
            if event.kind != "firing":
                await self._event_handler.deliver_event(event, target, may_be_sent=may_be_sent)
                await self._database.write(_complete_message_event, target.thread, event)
            elif not await self._admitter.process_event(event, target.thread):
                return
            self._in_doubt_ids.discard(event.id)
        if partial_answer := self.partial_answers.pop(thread_id, None):
            await self._streamer.stream_partial_answer(partial_answer)

    async def _reveal_task(self, task: Thread) -> bool:
        """Return False while the task's conversation has nothing to show. It reports the result itself."""
        if not await self._database.read(_is_task_visible, task):
            return False
        await self._opener.open_thread(task.conversation_id, may_be_sent=True)
        return True

    async def deliver_edits(self, thread_id: str) -> None:
        events, thread = await self._database.read(_load_edit_events, thread_id)
        request_ids = [event.subject_id for event in events if event.kind == "request_settled"]
        for request_id in dict.fromkeys(request_ids):
            await self._event_handler.show_resolution(request_id)
        if thread and any(event.kind == "task_changed" for event in events):
            await self._task_throttle.wait_for_start(thread)
            await self.task_cards.sync_card_and_summary(thread)
        if events:
            await self._database.write(delete_delivered_events, events)

    async def mark_elapsed_times_changed(self) -> bool:
        """Mark the cards of running tasks for an update. Return False if that is not yet due."""
        if time.monotonic() < self._elapsed_time_due_at:
            return False
        self._elapsed_time_due_at = time.monotonic() + _ELAPSED_TIME_REFRESH_SECONDS
        for task_id in await self._database.read(list_running_task_ids):
            self.task_cards.mark_progress_changed(task_id)
        return True


def _is_task_visible(transaction: Transaction, task: Thread) -> bool:
    # In this order: a conversation's first message event is deleted only after its Slack thread is stored.
    events = list_pending_events(transaction, task.conversation_id)
    has_messages = any(event.kind not in ("firing", *_EDIT_EVENT_KINDS) for event in events)
    is_open = find_slack_thread(transaction, task.conversation_id) is not None
    return has_messages or is_open or not task.notify_parent


def _complete_message_event(transaction: Transaction, thread: Thread, event: OutboxEvent) -> None:
    record_answer(transaction, thread, event)
    delete_delivered_events(transaction, [event])


def _load_edit_events(transaction: Transaction, thread_id: str) -> tuple[list[OutboxEvent], Thread | None]:
    events = list_pending_events(transaction, thread_id)
    edit_events = [event for event in events if event.kind in _EDIT_EVENT_KINDS]
    return edit_events, transaction.find_thread(thread_id)


def _load_message_events(
    transaction: Transaction, thread_id: str
) -> tuple[list[OutboxEvent], DeliveryTarget | None]:
    events = list_pending_events(transaction, thread_id)
    message_events = [event for event in events if event.kind not in _EDIT_EVENT_KINDS]
    return message_events, load_delivery_target(transaction, thread_id) if message_events else None
