"""Fires schedules and ends waits. SQL has their due times, and a `TimerJob` in the queue is only the alarm.

A job exists only for a second within `TIMER_HORIZON_SECONDS`, because each poll of PGQueuer's in-memory
adapter scans all deferred jobs.
"""

import logging
import math
from collections.abc import Callable

from agents.core.cron import format_local_time
from agents.core.entities import SLEEP_PROGRESS_PREFIX, InboxMessage, Thread
from agents.core.errors import LimitExceededError
from agents.core.trigger_entities import FiringSpec, Schedule
from agents.db.database import Database
from agents.db.inbox import find_user_timezone
from agents.db.input_requests import list_open_requests
from agents.db.known_urls import insert_known_urls
from agents.db.schedules import find_schedule, lock_schedule, update_schedule
from agents.db.timers import deactivate_waits, get_or_create_wait, list_due_timers, list_due_times
from agents.db.transaction import TIMER_HORIZON_SECONDS, Transaction
from agents.services.commands import add_context_messages
from agents.services.firings import start_firing
from agents.services.provenance import add_exposure
from agents.services.schedules import compute_next_run
from agents.services.state_machine import mark_ready, set_status

log = logging.getLogger(__name__)

MAX_WAIT_DAYS = 30


async def enqueue_upcoming_timers(database: Database) -> None:
    """Call this at least twice in each `TIMER_HORIZON_SECONDS`. Safe to run in every process at once."""

    def list_upcoming_times(transaction: Transaction) -> list[float]:
        return list_due_times(transaction, transaction.now + TIMER_HORIZON_SECONDS)

    def request_timers(transaction: Transaction) -> None:
        for due_at in due_times:
            transaction.request_timer(due_at)

    if due_times := await database.read(list_upcoming_times):
        await database.write(request_timers)


async def fire_due_timers(database: Database) -> None:
    """One transaction each, so that replies are not held up. Safe to run in every process at once."""

    async def fire_each(fire: Callable[[Transaction, str], None], subject_ids: list[str]) -> None:
        for subject_id in subject_ids:
            try:
                await database.write(fire, subject_id)
            except Exception:  # it stays due, and must not block the others
                log.exception("A timer failed; it will fire again: id=%s", subject_id)

    due_timers = await database.read(list_due_timers)
    await fire_each(_wake_task, due_timers.task_ids)
    await fire_each(_fire_schedule, due_timers.schedule_ids)


def suspend_task(transaction: Transaction, task: Thread, call_key: str, seconds: float) -> bool:
    """Return False if the wait that `call_key` started has elapsed."""
    if not 0 < seconds <= MAX_WAIT_DAYS * 86_400:
        raise LimitExceededError(f"seconds must be above 0, and at most {MAX_WAIT_DAYS} days.")
    due_at = get_or_create_wait(transaction, task.id, call_key, math.ceil(transaction.now + seconds))
    if due_at is None or due_at <= transaction.now:
        return False
    timezone = find_user_timezone(transaction, task.conversation_id, task.requester_id)
    task.progress_text = f"{SLEEP_PROGRESS_PREFIX} {format_local_time(due_at, timezone)} ({timezone})"
    set_status(transaction, task, "waiting")
    transaction.request_timer(due_at)
    return True


def _wake_task(transaction: Transaction, task_id: str) -> None:
    task = transaction.find_thread(task_id)
    if task and deactivate_waits(transaction, task_id, transaction.now) and task.status == "waiting":
        task.progress_text = ""
        if not list_open_requests(transaction, task):
            set_status(transaction, task, "running")
        mark_ready(transaction, task)


def _fire_schedule(transaction: Transaction, schedule_id: str) -> None:
    conversation_id = _lock_conversation_to_continue(transaction, schedule_id)
    schedule = lock_schedule(transaction, schedule_id)
    if schedule is None or schedule.is_paused or schedule.is_running:
        return
    if schedule.next_run_at is None or schedule.next_run_at > transaction.now:
        return
    spec = _build_firing_spec(schedule, schedule.next_run_at)
    conversation = start_firing(transaction, spec, schedule.channel_id, conversation_id)
    update_schedule(
        transaction,
        schedule,
        is_running=conversation is not None,
        last_run_at=transaction.now,
        next_run_at=compute_next_run(schedule, transaction.now),  # after an outage, only one firing is late
    )
    if conversation:
        _add_schedule_context(transaction, conversation, schedule, spec.id)


def _lock_conversation_to_continue(transaction: Transaction, schedule_id: str) -> str:
    """Return the id of a one-time schedule's conversation, unless that is deleted or waits for a person."""
    schedule = find_schedule(transaction, schedule_id)
    if schedule is None or schedule.cron:
        return ""
    conversation = transaction.find_thread(schedule.conversation_id)
    return conversation.id if conversation and conversation.status != "waiting" else ""


def _build_firing_spec(schedule: Schedule, due_at: float) -> FiringSpec:
    return FiringSpec(
        id=f"schedule:{schedule.id}:{due_at:.0f}",
        kind="schedule",
        name=schedule.id,
        owner_id=schedule.owner_id,
        prompt=schedule.task,
        editor_id=schedule.editor_id,
        notifies_owner=not schedule.cron,
        due_at=due_at,
    )


def _add_schedule_context(
    transaction: Transaction, conversation: Thread, schedule: Schedule, firing_id: str
) -> None:
    add_exposure(conversation, schedule.exposure)
    insert_known_urls(transaction, conversation.id, schedule.known_urls, "given")
    if schedule.last_report:
        report = InboxMessage(
            id=f"{firing_id}:report",
            kind="overheard",
            text=schedule.last_report,
            sent_at=0,
            author_id=schedule.owner_id,  # `schedule.exposure` covers what it may repeat
            tag_attributes={"from": "you, in your last report for this schedule"},
        )
        add_context_messages(transaction, conversation, [report])
