"""Queries on `direct_messages`, the recent exchange in each DM."""

from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, select

from agents.api import Transaction
from bot.db.schema import direct_messages
from bot.db.thread_rows import insert_thread_row
from bot.slack.types import MessageRef

_SELECT_LATEST = (
    select(direct_messages)
    .where(
        direct_messages.c.channel_id == bindparam("channel_id"),
        direct_messages.c.sent_at >= bindparam("cutoff"),
    )
    .order_by(direct_messages.c.sent_at.desc())
    .limit(bindparam("limit"))
)
_HAS_KEY = (direct_messages.c.channel_id == bindparam("channel_id"), direct_messages.c.id == bindparam("ts"))
_SELECT_ONE = select(direct_messages).where(*_HAS_KEY)
_DELETE_ONE = direct_messages.delete().where(*_HAS_KEY)
_DELETE_EXPIRED = direct_messages.delete().where(direct_messages.c.sent_at < bindparam("cutoff"))


@dataclass(frozen=True, slots=True, kw_only=True)
class DirectMessage:
    channel_id: str
    id: str  # the `ts` of a person's message, or the outbox event id of an answer
    thread_id: str  # its conversation
    sent_at: float
    author_label: str  # empty for an answer
    text: str


def insert_direct_message(transaction: Transaction, message: DirectMessage) -> None:
    insert_thread_row(transaction, direct_messages, **asdict(message))


def find_direct_message(transaction: Transaction, message: MessageRef) -> DirectMessage | None:
    row = transaction.fetch_one(_SELECT_ONE, **message._asdict())
    return DirectMessage(**row._asdict()) if row else None


def delete_direct_message(transaction: Transaction, message: MessageRef) -> None:
    transaction.execute(_DELETE_ONE, **message._asdict())


def list_latest_direct_messages(
    transaction: Transaction, channel_id: str, cutoff: float, limit: int
) -> list[DirectMessage]:
    """Of those sent since `cutoff`, newest first."""
    rows = transaction.fetch_all(_SELECT_LATEST, channel_id=channel_id, cutoff=cutoff, limit=limit)
    return [DirectMessage(**row._asdict()) for row in rows]


def delete_direct_messages(transaction: Transaction, cutoff: float) -> None:
    """Delete those sent before `cutoff`."""
    transaction.execute(_DELETE_EXPIRED, cutoff=cutoff)
