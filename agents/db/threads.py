"""Queries on `threads`. Results are snapshots: `Transaction.get_thread` returns one that can be changed."""

from collections.abc import Collection
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Select, bindparam, func, or_, select, text

from agents.core.entities import RunJob, Status, Thread, WorkerPool, get_worker_pool
from agents.db.schema import outbox_events, threads
from agents.db.transaction import Transaction

TaskFilterColumn = Literal["conversation_id", "channel_id", "requester_id"]

MAX_REQUESTER_TASK_COUNT = 10
_IS_TASK = threads.c.id != threads.c.conversation_id
_IS_UNFINISHED = threads.c.ended_at.is_(None)
_SELECT_TASK_STATES = (
    select(threads.c.id, threads.c.status, threads.c.is_ready)
    .where(threads.c.conversation_id == bindparam("conversation_id"), _IS_UNFINISHED, _IS_TASK)
    .order_by(threads.c.updated_at)
)
_SELECT_JOB_COLUMNS = select(threads.c.id, threads.c.conversation_id, threads.c.epoch)
_SELECT_READY = _SELECT_JOB_COLUMNS.where(text("is_ready"), threads.c.worker_id.is_(None)).order_by(
    threads.c.updated_at
)
_IS_LEASED_BY_WORKER = threads.c.worker_id == bindparam("worker_id")
_SELECT_LEASES = select(threads.c.id, threads.c.epoch).where(_IS_LEASED_BY_WORKER)
_COUNT_LEASES = select(func.count()).where(_IS_LEASED_BY_WORKER)
_COUNT_CRASHED_LEASES = _COUNT_LEASES.where(threads.c.crash_count >= bindparam("min_crash_count"))


class TaskState(NamedTuple):
    id: str
    status: Status
    is_ready: bool


class Lease(NamedTuple):
    thread_id: str
    epoch: int


def list_unfinished_tasks(
    transaction: Transaction,
    column: TaskFilterColumn | None = None,
    value: str = "",
    *,
    limit: int = 1_000_000,
) -> list[Thread]:
    """Oldest first. With `column`, only the tasks in which it equals `value`."""
    return _load_threads(transaction, _select_unfinished_tasks(column), value=value, limit=limit)


def list_finished_tasks(
    transaction: Transaction,
    column: TaskFilterColumn | None = None,
    value: str = "",
    *,
    limit: int,
    channel_ids: Collection[str] | None = None,
) -> list[Thread]:
    """Most recently ended first."""
    statement = _select_finished_tasks(column)
    if channel_ids is not None:
        # As an expression, so that the planner keeps to the index that gives the order.
        statement = statement.where(threads.c.channel_id.concat("").in_(channel_ids))
    return _load_threads(transaction, statement, value=value, limit=limit)


def list_conversation_tasks(transaction: Transaction, conversation_id: str) -> list[Thread]:
    """Oldest first."""
    return _load_threads(transaction, _select_tasks_by_age("conversation_id"), value=conversation_id)


def find_channel_tasks(transaction: Transaction, channel_id: str, task_ids: Collection[str]) -> list[Thread]:
    """Return those of `task_ids` that belong to `channel_id`."""
    statement = _select_tasks("channel_id").where(threads.c.id.in_(task_ids))
    return _load_threads(transaction, statement, value=channel_id)


def list_requester_tasks(
    transaction: Transaction, conversation: Thread, requester_id: str, *, is_finished: bool
) -> list[Thread]:
    """Return the newest tasks of `requester_id` in the channel's other conversations."""
    return _load_threads(
        transaction,
        _select_requester_tasks(is_finished),
        value=requester_id,
        channel_id=conversation.channel_id,
        conversation_id=conversation.id,
        limit=MAX_REQUESTER_TASK_COUNT,
    )


def list_threads(transaction: Transaction, thread_ids: Collection[str]) -> list[Thread]:
    """Unlike `Transaction.get_thread`, this locks no conversation."""
    return _load_threads(transaction, select(threads).where(threads.c.id.in_(thread_ids)))


def list_channel_threads_active_at(
    transaction: Transaction, channel_id: str, timestamp: float
) -> list[Thread]:
    """Return the conversations and tasks that are unfinished or ended after `timestamp`, oldest first."""
    is_active = or_(_IS_UNFINISHED, threads.c.ended_at > timestamp)
    statement = select(threads).where(is_active, threads.c.channel_id == channel_id)
    return _load_threads(transaction, statement.order_by(threads.c.created_at))


def list_task_states(transaction: Transaction, conversation_id: str) -> list[TaskState]:
    """Of the unfinished tasks, least recently updated first."""
    transaction.flush_threads()
    return [
        TaskState(*row) for row in transaction.fetch_all(_SELECT_TASK_STATES, conversation_id=conversation_id)
    ]


def list_running_task_ids(transaction: Transaction) -> list[str]:
    statement = select(threads.c.id).where(_IS_TASK, _IS_UNFINISHED, threads.c.status == "running")
    return [row.id for row in transaction.fetch_all(statement)]


def list_active_thread_ids(transaction: Transaction, since: float, limit: int) -> list[str]:
    """The unfinished threads, and then those that ended after `since`, most recent first."""
    ids = select(threads.c.id).limit(limit)
    unfinished = transaction.fetch_all(ids.where(_IS_UNFINISHED))
    recent = transaction.fetch_all(ids.where(threads.c.ended_at >= since).order_by(threads.c.ended_at.desc()))
    return [row.id for row in [*unfinished, *recent]][:limit]


def list_ready_jobs(transaction: Transaction) -> list[RunJob]:
    """Return the job of each thread that needs a run."""
    return [RunJob(_get_pool(row), row.epoch, row.id) for row in transaction.fetch_all(_SELECT_READY)]


def list_leased_jobs(transaction: Transaction) -> list[RunJob]:
    """Return the job that claimed each leased thread."""
    statement = _SELECT_JOB_COLUMNS.where(threads.c.worker_id.is_not(None))
    return [RunJob(_get_pool(row), row.epoch - 1, row.id) for row in transaction.fetch_all(statement)]


def list_unclaimed_task_ids(transaction: Transaction) -> list[str]:
    """Of the tasks that are shown as running, but wait for a worker."""
    statement = _SELECT_READY.where(_IS_TASK, threads.c.status == "running")
    return [row.id for row in transaction.fetch_all(statement)]


def list_leases(transaction: Transaction, worker_id: str) -> set[Lease]:
    return {Lease(*row) for row in transaction.fetch_all(_SELECT_LEASES, worker_id=worker_id)}


def find_lost_leases(transaction: Transaction, worker_id: str, leases: set[Lease]) -> set[Lease]:
    """Return those of `leases` that `worker_id` no longer holds. Listing thousands is slow, so count first.

    A lease that is just starting or ending can hide a lost one, but only until the next call.
    """
    if transaction.fetch_scalar(_COUNT_LEASES, worker_id=worker_id) == len(leases):
        return set()
    return leases - list_leases(transaction, worker_id)


def count_crashed_leases(transaction: Transaction, worker_id: str, min_crash_count: int) -> int:
    return int(
        transaction.fetch_scalar(_COUNT_CRASHED_LEASES, worker_id=worker_id, min_crash_count=min_crash_count)
    )


def count_tasks_by_status(transaction: Transaction) -> dict[Status, int]:
    """Of the unfinished tasks."""
    statement = (
        select(threads.c.status, func.count()).where(_IS_UNFINISHED, _IS_TASK).group_by(threads.c.status)
    )
    return dict(transaction.fetch_all(statement))


def list_conversation_ids_ended_before(transaction: Transaction, cutoff: float) -> list[str]:
    statement = select(threads.c.id).where(threads.c.ended_at < cutoff, ~_IS_TASK)
    return [row.id for row in transaction.fetch_all(statement)]


def is_conversation_active(transaction: Transaction, conversation_id: str, since: float) -> bool:
    """Whether it or one of its tasks is unfinished, ended after `since`, or has undelivered events."""
    thread_ids = select(threads.c.id).where(threads.c.conversation_id == conversation_id)
    active_threads = thread_ids.where(or_(_IS_UNFINISHED, threads.c.ended_at >= since))
    events = select(outbox_events.c.seq).where(outbox_events.c.thread_id.in_(thread_ids))
    return bool(transaction.fetch_one(active_threads) or transaction.fetch_one(events))


def delete_conversation(transaction: Transaction, conversation_id: str) -> None:
    """With its tasks and, through foreign keys, all their rows in other tables."""
    transaction.execute(threads.delete().where(threads.c.conversation_id == conversation_id))


def _get_pool(row: Any) -> WorkerPool:
    return get_worker_pool(row.id, row.conversation_id)


def _load_threads(transaction: Transaction, statement: Select[Any], **parameters: object) -> list[Thread]:
    transaction.flush_threads()
    return [Thread(**row._asdict()) for row in transaction.fetch_all(statement, **parameters)]


def _select_tasks(column: TaskFilterColumn | None) -> Select[Any]:
    tasks = select(threads).where(_IS_TASK)
    return tasks.where(threads.c[column] == bindparam("value")) if column else tasks


@cache
def _select_tasks_by_age(column: TaskFilterColumn | None) -> Select[Any]:
    return _select_tasks(column).order_by(threads.c.created_at, threads.c.id)


@cache
def _select_unfinished_tasks(column: TaskFilterColumn | None) -> Select[Any]:
    return _select_tasks_by_age(column).where(_IS_UNFINISHED).limit(bindparam("limit"))


@cache
def _select_finished_tasks(column: TaskFilterColumn | None) -> Select[Any]:
    finished = _select_tasks(column).where(threads.c.ended_at.is_not(None))
    return finished.order_by(threads.c.ended_at.desc()).limit(bindparam("limit"))


@cache
def _select_requester_tasks(is_finished: bool) -> Select[Any]:
    tasks = _select_tasks("requester_id").where(
        threads.c.channel_id == bindparam("channel_id"),
        threads.c.conversation_id != bindparam("conversation_id"),
        threads.c.ended_at.is_not(None) if is_finished else _IS_UNFINISHED,
    )
    order = threads.c.ended_at if is_finished else threads.c.created_at
    return tasks.order_by(order.desc(), threads.c.id).limit(bindparam("limit"))
