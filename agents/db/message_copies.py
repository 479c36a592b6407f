"""Finds and rewrites the rows of `inbox_messages` that hold the text of one person's message."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Text, bindparam, or_, select

from agents.core.entities import InboxMessageKind
from agents.core.redaction import redact_secrets
from agents.db.schema import inbox_messages, threads
from agents.db.transaction import Transaction


class MessageCopy(NamedTuple):
    thread_id: str
    id: str
    kind: InboxMessageKind
    text: str  # empty once read
    is_deferred: bool
    is_unread: bool


_COLUMNS = inbox_messages.c
_SELECT_COPIES = (
    select(*(_COLUMNS[name] for name in MessageCopy._fields))
    .where(
        _COLUMNS.thread_id.in_(bindparam("thread_ids", expanding=True)),
        or_(
            _COLUMNS.id == bindparam("message_id"),
            _COLUMNS.id.like(bindparam("id_pattern", type_=Text)),
            _COLUMNS.entry_ids.like(bindparam("entry_pattern", type_=Text)),
        ),
    )
    .order_by(_COLUMNS.thread_id, _COLUMNS.seq)
)
_SELECT_FORK_IDS = (
    select(threads.c.id)
    .join(inbox_messages)
    .where(threads.c.conversation_id == bindparam("conversation_id"), _COLUMNS.kind == "history")
)
_SELECT_FIRST_ID = (
    select(_COLUMNS.id)
    .where(_COLUMNS.thread_id == bindparam("owner_id"), _COLUMNS.kind == "message")
    .order_by(_COLUMNS.seq)
    .limit(1)
)
_UPDATE = inbox_messages.update().where(
    _COLUMNS.thread_id == bindparam("owner_id"), _COLUMNS.id == bindparam("message_id")
)


def list_message_copies(
    transaction: Transaction, thread_ids: Collection[str], message_id: str
) -> list[MessageCopy]:
    """Return the message, the rows whose id derives from `message_id`, and the transcripts that quote it."""
    rows = transaction.fetch_all(
        _SELECT_COPIES,
        thread_ids=list(thread_ids),
        message_id=message_id,
        id_pattern=f"{message_id}/%",
        entry_pattern=f'%"{message_id}"%',
    )
    return [MessageCopy(*row) for row in rows]


def list_fork_ids(transaction: Transaction, conversation_id: str) -> list[str]:
    """Return the tasks that started with a copy of the conversation's history."""
    return [row.id for row in transaction.fetch_all(_SELECT_FORK_IDS, conversation_id=conversation_id)]


def find_first_user_message_id(transaction: Transaction, thread_id: str) -> str | None:
    message_id: str | None = transaction.fetch_scalar(_SELECT_FIRST_ID, owner_id=thread_id)
    return message_id


def update_copy_text(transaction: Transaction, copy: MessageCopy, text: str) -> None:
    transaction.execute(_UPDATE, owner_id=copy.thread_id, message_id=copy.id, text=redact_secrets(text))
