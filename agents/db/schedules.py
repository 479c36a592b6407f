"""Queries on `schedules`."""

from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, or_, select

from agents.core.trigger_entities import Schedule
from agents.db.transaction import Transaction, convert_to_row
from agents.db.trigger_schema import schedules

_HAS_ID = schedules.c.id == bindparam("schedule_id")
_SELECT_BY_ID = select(schedules).where(_HAS_ID)
_UPDATE_BY_ID = schedules.update().where(_HAS_ID)
_SELECT_UPCOMING = (
    select(schedules)
    .where(
        or_(schedules.c.channel_id == bindparam("channel_id"), schedules.c.owner_id == bindparam("owner_id")),
        schedules.c.next_run_at.is_not(None),
    )
    .order_by(schedules.c.is_paused, schedules.c.next_run_at, schedules.c.id)
)


def find_schedule(transaction: Transaction, schedule_id: str) -> Schedule | None:
    row = transaction.fetch_one(_SELECT_BY_ID, schedule_id=schedule_id)
    return Schedule(**row._asdict()) if row else None


def lock_schedule(transaction: Transaction, schedule_id: str) -> Schedule | None:
    """Call this before any change, and after locking any existing conversation."""
    transaction.acquire_lock(f"schedule {schedule_id}")
    return find_schedule(transaction, schedule_id)


def list_schedules(transaction: Transaction, *, channel_id: str = "", owner_id: str = "") -> list[Schedule]:
    """Return those in `channel_id` and those of `owner_id` that will run again, soonest first."""
    rows = transaction.fetch_all(_SELECT_UPCOMING, channel_id=channel_id, owner_id=owner_id)
    return [Schedule(**row._asdict()) for row in rows]


def list_declared_schedule_ids(transaction: Transaction) -> set[str]:
    statement = select(schedules.c.id).where(schedules.c.conversation_id == "")
    return {row.id for row in transaction.fetch_all(statement)}


def pause_upcoming_schedules(transaction: Transaction) -> list[Schedule]:
    """Pause every active schedule that will run again, and return those, soonest first."""
    is_upcoming = (~schedules.c.is_paused, schedules.c.next_run_at.is_not(None))
    statement = schedules.update().where(*is_upcoming).values(is_paused=True).returning(schedules)
    rows = sorted(transaction.fetch_all(statement), key=lambda row: row.next_run_at)
    return [Schedule(**row._asdict()) for row in rows]


def insert_schedule(transaction: Transaction, schedule: Schedule) -> None:
    transaction.insert_row(schedules, **convert_to_row(schedule))


def update_schedule(transaction: Transaction, schedule: Schedule, **values: Any) -> Schedule:
    transaction.execute(_UPDATE_BY_ID, schedule_id=schedule.id, **values)
    return replace(schedule, **values)


def delete_schedule(transaction: Transaction, schedule_id: str) -> None:
    transaction.execute(schedules.delete().where(_HAS_ID), schedule_id=schedule_id)
