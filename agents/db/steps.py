"""Queries on `steps`."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Integer,
    bindparam,
    case,
    cast,
    exists,
    func,
    literal_column,
    select,
    text,
)

from agents.core.entities import Thread
from agents.core.message_ids import build_deletion_id
from agents.core.steps import Step, UsageGrouping, UsageTotal
from agents.db.column_types import SanitizedText
from agents.db.schema import inbox_messages, threads
from agents.db.step_schema import HAS_TOKENS, steps
from agents.db.transaction import Transaction, convert_to_row

_TEXT_COLUMN_NAMES = ("arguments", "result", "traceback")
_IN_THREAD = steps.c.thread_id == bindparam("owner_id")
_IN_CONVERSATION = steps.c.thread_id.in_(
    select(threads.c.id).where(threads.c.conversation_id == bindparam("conversation_id"))
)
_HAS_DELETION = exists().where(
    inbox_messages.c.thread_id == bindparam("owner_id"), inbox_messages.c.id.like(build_deletion_id("%"))
)
# Until the model has read this notice, its history still holds the deleted message.
_HAS_UNREAD_DELETION = _HAS_DELETION.where(text("is_unread"))
_INSERT = (
    steps.insert()
    .values(
        {
            name: case((_HAS_UNREAD_DELETION, ""), else_=bindparam(f"new_{name}", type_=SanitizedText))
            for name in _TEXT_COLUMN_NAMES
        }
    )
    .inline()
)
_SELECT_NEWEST_FIRST = (
    select(*(steps.c[field.name] for field in fields(Step)))
    .where(_IN_THREAD)
    .order_by(steps.c.started_at.desc(), steps.c.seq.desc())
    .limit(bindparam("limit"))
)
_SELECT_FIRST_PRIVATE_TIME = select(func.min(steps.c.started_at)).where(
    _IN_CONVERSATION, steps.c.private_user_id != "", steps.c.private_user_id != bindparam("viewer_id")
)
_CLEAR_TEXTS = steps.update().where(_IN_CONVERSATION).values(dict.fromkeys(_TEXT_COLUMN_NAMES, ""))


def insert_steps(transaction: Transaction, thread: Thread, new_steps: Sequence[Step]) -> None:
    rows = [convert_to_row(step) for step in new_steps]
    for row in rows:
        row |= {f"new_{name}": row.pop(name) for name in _TEXT_COLUMN_NAMES}
        row |= {"thread_id": thread.id, "owner_id": thread.id, "channel_id": thread.channel_id}
    transaction.execute_many(_INSERT, rows)


def list_steps(transaction: Transaction, thread_id: str, limit: int = 2**31 - 1) -> list[Step]:
    """Return the latest `limit` steps, oldest first."""
    rows = transaction.fetch_all(_SELECT_NEWEST_FIRST, owner_id=thread_id, limit=limit)
    return [Step(**row._asdict()) for row in reversed(rows)]


def list_start_times(transaction: Transaction, thread_id: str, since: float) -> set[float]:
    statement = select(steps.c.started_at).where(_IN_THREAD, steps.c.started_at >= since)
    return {row.started_at for row in transaction.fetch_all(statement, owner_id=thread_id)}


def has_deletion_notice(transaction: Transaction, thread_id: str) -> bool:
    return bool(transaction.fetch_scalar(select(_HAS_DELETION), owner_id=thread_id))


def find_first_private_time(transaction: Transaction, conversation_id: str, viewer_id: str) -> float | None:
    """Return when the conversation or a task of it first held private data of anyone but `viewer_id`."""
    started_at: float | None = transaction.fetch_scalar(
        _SELECT_FIRST_PRIVATE_TIME, conversation_id=conversation_id, viewer_id=viewer_id
    )
    return started_at


def clear_step_texts(transaction: Transaction, conversation_id: str) -> None:
    """Also in the conversation's tasks."""
    transaction.execute(_CLEAR_TEXTS, conversation_id=conversation_id)


def sum_usage(
    transaction: Transaction, grouping: UsageGrouping, since: float = 0, user_id: str | None = None
) -> list[UsageTotal]:
    """Return days in order, and other groups with the most expensive first."""
    key = _build_group_key(transaction, grouping)
    sums = [func.sum(steps.c[name]) for name in ("input_tokens", "output_tokens", "cost_usd")]
    statement = select(key, func.count(), *sums).where(text(HAS_TOKENS), steps.c.started_at >= since)
    if user_id is not None:
        statement = statement.where(steps.c.user_id == user_id)
    totals = [
        UsageTotal(_format_day(value) if grouping == "day" else value, count, int(inputs), int(outputs), cost)
        for value, count, inputs, outputs, cost in transaction.fetch_all(statement.group_by(key))
    ]
    if grouping == "day":
        return sorted(totals)
    return sorted(totals, key=lambda total: (-total.cost_usd, -total.input_tokens, total.key))


def _build_group_key(transaction: Transaction, grouping: UsageGrouping) -> ColumnElement[Any]:
    if grouping != "day":
        return {"user": steps.c.user_id, "channel": steps.c.channel_id, "agent": steps.c.agent_name}[grouping]
    days: ColumnElement[Any] = literal_column("started_at / 86400")
    # Postgres's cast rounds, and SQLAlchemy implements SQLite's `floor` in Python.
    return cast(days, Integer) if transaction.connection.dialect.name == "sqlite" else func.floor(days)


def _format_day(epoch_day: float) -> str:
    return datetime.fromtimestamp(epoch_day * 86_400, UTC).date().isoformat()
