"""Creates, changes and deletes schedules. `timers` fires them."""

from collections.abc import Sequence
from typing import Any

from agents.core.cron import iterate_run_times
from agents.core.entities import Exposure, Thread
from agents.core.errors import LimitExceededError, NotFoundError, PermissionDeniedError, UserFacingError
from agents.core.redaction import redact_secrets
from agents.core.trigger_definitions import ScheduleTrigger
from agents.core.trigger_entities import Schedule
from agents.core.urls import find_urls
from agents.db import schedules as schedule_rows
from agents.db.inbox import find_user_timezone
from agents.db.known_urls import find_url_origin
from agents.db.transaction import Transaction
from agents.services.askers import find_other_asker_id
from agents.services.commands import derive_short_id
from agents.services.schedule_timing import TimingArguments, parse_timing

MAX_SCHEDULES_PER_OWNER = 25
MAX_TASK_LENGTH = 2_000


def create_schedule(
    transaction: Transaction,
    conversation: Thread,
    call_key: str,
    owner_id: str,
    task: str,
    timing: TimingArguments,
) -> Schedule:
    """The id is derived from `call_key`, so a repeated call creates nothing new."""
    schedule_id = derive_short_id(f"schedule {conversation.id} {call_key}", length=8)
    if existing := schedule_rows.find_schedule(transaction, schedule_id):
        return existing
    transaction.acquire_lock(f"schedules of {owner_id}")
    owned_schedules = schedule_rows.list_schedules(transaction, owner_id=owner_id)
    if sum(not owned.is_declared for owned in owned_schedules) >= MAX_SCHEDULES_PER_OWNER:
        raise LimitExceededError(f"A person can have {MAX_SCHEDULES_PER_OWNER} schedules. Delete one first.")
    timezone = find_user_timezone(transaction, conversation.id, owner_id)
    schedule = Schedule(
        id=schedule_id,
        channel_id=conversation.channel_id,
        conversation_id=conversation.id,
        owner_id=owner_id,
        editor_id=find_other_asker_id(conversation, owner_id),
        created_at=transaction.now,
        **_build_task_values(transaction, conversation, task, Exposure()),
        **parse_timing(timing, timezone, transaction.now)._asdict(),
    )
    schedule_rows.insert_schedule(transaction, schedule)
    transaction.request_timer(schedule.next_run_at)
    show_schedule(transaction, conversation, schedule)
    return schedule


def show_schedule(transaction: Transaction, conversation: Thread, schedule: Schedule) -> None:
    """The event carries the task, so that people can create a deleted schedule again."""
    transaction.add_outbox_event(conversation.id, "schedule", schedule.task, schedule.id)


def edit_schedule(
    transaction: Transaction,
    conversation: Thread,
    schedule: Schedule,
    user_id: str,
    task: str,
    timing: TimingArguments,
) -> Schedule:
    """`schedule` is from `lock_editable_schedule`."""
    _reject_declared(schedule)
    values = _build_task_values(transaction, conversation, task, schedule.exposure) if task else {}
    if any(timing):
        if not (timing.in_minutes or timing.at or timing.cron):  # only the zone changes
            timing = timing._replace(cron=schedule.cron)
        values |= parse_timing(timing, schedule.timezone, transaction.now)._asdict()
    if user_id != schedule.owner_id:
        values["editor_id"] = user_id
    elif task:
        values["editor_id"] = find_other_asker_id(conversation, user_id)
    schedule = schedule_rows.update_schedule(transaction, schedule, **values)
    transaction.request_timer(schedule.next_run_at)
    return schedule


def set_schedule_paused(transaction: Transaction, schedule: Schedule, *, is_paused: bool) -> Schedule:
    """On resuming, a recurring schedule skips the runs that it missed, and an overdue one-time one fires."""
    if is_paused == schedule.is_paused:
        return schedule
    next_run_at = compute_next_run(schedule, transaction.now) or schedule.next_run_at
    transaction.request_timer(next_run_at)
    return schedule_rows.update_schedule(
        transaction, schedule, is_paused=is_paused, next_run_at=next_run_at, failure_count=0
    )


def remove_schedule(transaction: Transaction, schedule: Schedule) -> None:
    _reject_declared(schedule)
    schedule_rows.delete_schedule(transaction, schedule.id)


def lock_editable_schedule(
    transaction: Transaction, schedule_id: str, user_id: str, channel_id: str | None = None
) -> Schedule:
    """Raise `UserFacingError` unless `user_id` may change it. `channel_id` restricts the search."""
    schedule = schedule_rows.lock_schedule(transaction, schedule_id)
    if schedule is None or channel_id not in (None, schedule.channel_id):
        raise NotFoundError("There is no such schedule here. It may have run, or been deleted.")
    if user_id != schedule.owner_id and user_id not in transaction.policy.approvers:
        raise PermissionDeniedError("Only its owner or an approver can change that schedule.")
    return schedule


def compute_next_run(schedule: Schedule, after: float) -> float | None:
    """Return None for a one-time schedule."""
    return next(iterate_run_times(schedule.cron, schedule.timezone, after), None) if schedule.cron else None


def sync_declared_schedules(transaction: Transaction, triggers: Sequence[ScheduleTrigger]) -> None:
    """Make the declared schedules equal `triggers`. One whose timing is unchanged keeps its next run."""
    transaction.acquire_lock("declared schedules")
    declared_names = {trigger.name for trigger in triggers}
    for schedule_id in schedule_rows.list_declared_schedule_ids(transaction) - declared_names:
        schedule_rows.delete_schedule(transaction, schedule_id)
    for trigger in triggers:
        stored = schedule_rows.lock_schedule(transaction, trigger.name)
        values: dict[str, Any] = {
            "channel_id": trigger.channel,
            "owner_id": trigger.owner,
            "task": redact_secrets(trigger.prompt),
            "known_urls": find_urls(trigger.prompt),
            "cron": trigger.cron,
            "timezone": trigger.timezone,
        }
        if stored is None or (stored.cron, stored.timezone) != (trigger.cron, trigger.timezone):
            values["next_run_at"] = next(iterate_run_times(trigger.cron, trigger.timezone, transaction.now))
            transaction.request_timer(values["next_run_at"])
        if stored is None:
            schedule = Schedule(id=trigger.name, created_at=transaction.now, **values)
            schedule_rows.insert_schedule(transaction, schedule)
            continue
        if stored.channel_id != trigger.channel:  # the new channel's members may not read it
            values["last_report"] = ""
        schedule_rows.update_schedule(transaction, stored, **values)


def _build_task_values(
    transaction: Transaction, conversation: Thread, task: str, exposure: Exposure
) -> dict[str, Any]:
    """A model wrote `task`, so each run inherits what that model had read, and trusts no URL of its own."""
    task = redact_secrets(task).strip()
    if not 0 < len(task) <= MAX_TASK_LENGTH:
        raise LimitExceededError(f"task must have 1 to {MAX_TASK_LENGTH} characters.")
    urls = [url for url in find_urls(task) if find_url_origin(transaction, conversation.id, url) == "given"]
    return {"task": task, "known_urls": urls, "exposure": exposure.merge_exposure(conversation.exposure)}


def _reject_declared(schedule: Schedule) -> None:
    if schedule.is_declared:
        raise UserFacingError("That schedule is in my configuration, so it can only be paused here.")
