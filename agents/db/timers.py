"""Queries on `waits`, and on the times at which waits and schedules are due."""

from typing import NamedTuple

from sqlalchemy import bindparam, select, text

from agents.db.transaction import Transaction
from agents.db.trigger_schema import schedules, waits

_IS_SCHEDULE_DUE = (
    text("NOT is_paused"),
    ~schedules.c.is_running,
    schedules.c.next_run_at <= bindparam("until"),
)
_IS_WAIT_DUE = (text("is_active"), waits.c.due_at <= bindparam("until"))
_SELECT_DUE_SCHEDULE_IDS = select(schedules.c.id).where(*_IS_SCHEDULE_DUE).order_by(schedules.c.next_run_at)
_SELECT_DUE_TASK_IDS = select(waits.c.thread_id).where(*_IS_WAIT_DUE).distinct()
_SELECT_DUE_TIMES = (
    select(schedules.c.next_run_at)
    .where(*_IS_SCHEDULE_DUE)
    .union(select(waits.c.due_at).where(*_IS_WAIT_DUE))
)
_IN_TASK = waits.c.thread_id == bindparam("task_id")
_SELECT_ACTIVE_WAIT = select(waits.c.due_at).where(
    _IN_TASK, waits.c.call_key == bindparam("key"), waits.c.is_active
)
_DEACTIVATE_WAITS = waits.update().where(_IN_TASK, *_IS_WAIT_DUE).values(is_active=False)


class DueTimers(NamedTuple):
    schedule_ids: list[str]
    task_ids: list[str]  # with an elapsed wait


def list_due_timers(transaction: Transaction) -> DueTimers:
    return DueTimers(
        [row.id for row in transaction.fetch_all(_SELECT_DUE_SCHEDULE_IDS, until=transaction.now)],
        [row.thread_id for row in transaction.fetch_all(_SELECT_DUE_TASK_IDS, until=transaction.now)],
    )


def list_due_times(transaction: Transaction, until: float) -> list[float]:
    return [row[0] for row in transaction.fetch_all(_SELECT_DUE_TIMES, until=until)]


def get_or_create_wait(transaction: Transaction, task_id: str, call_key: str, due_at: float) -> float | None:
    """Return the time that the first call with `call_key` stored, or None if a timer has ended that wait."""
    transaction.insert_row(waits, thread_id=task_id, call_key=call_key, due_at=due_at, is_active=True)
    row = transaction.fetch_one(_SELECT_ACTIVE_WAIT, task_id=task_id, key=call_key)
    return float(row.due_at) if row else None


def deactivate_waits(transaction: Transaction, task_id: str, until: float) -> bool:
    """Return whether the task had an active wait that is due by `until`."""
    return transaction.execute(_DEACTIVATE_WAITS, task_id=task_id, until=until) > 0
