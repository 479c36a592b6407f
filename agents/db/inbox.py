"""Queries on `inbox_messages`. A message is unread until the checkpoint that holds it is saved."""

from collections.abc import Collection
from dataclasses import fields

from sqlalchemy import bindparam, func, select, text

from agents.core.entities import InboxMessage, Thread
from agents.core.message_ids import get_source_id
from agents.core.redaction import redact_secrets
from agents.db.schema import inbox_messages, threads
from agents.db.transaction import Transaction, convert_to_row

_IN_THREAD = inbox_messages.c.thread_id == bindparam("owner_id")
_SELECT_UNREAD = (
    select(*(inbox_messages.c[field.name] for field in fields(InboxMessage)))
    .where(_IN_THREAD, text("is_unread"))
    .order_by(inbox_messages.c.sent_at, inbox_messages.c.seq)
)
_SELECT_LATEST_ID = (
    select(inbox_messages.c.id)
    .where(_IN_THREAD, inbox_messages.c.kind == "message")
    .order_by(inbox_messages.c.seq.desc())
    .limit(1)
)
_SELECT_LATEST_INPUT_TIME = select(func.max(inbox_messages.c.sent_at)).where(
    _IN_THREAD, inbox_messages.c.kind != "overheard"
)
_SELECT_LATEST_INPUT_KIND = (
    select(inbox_messages.c.kind)
    .where(_IN_THREAD, inbox_messages.c.triggers_run)
    .order_by(inbox_messages.c.seq.desc())
    .limit(1)
)
_SELECT_LATEST_ATTRIBUTES = (
    select(inbox_messages.c.tag_attributes)
    .join(threads)
    .where(
        threads.c.conversation_id == bindparam("conversation_id"),
        inbox_messages.c.author_id == bindparam("author_id"),
        inbox_messages.c.kind == "message",
    )
    .order_by(inbox_messages.c.seq.desc())
    .limit(1)
)
_UPDATE = inbox_messages.update().where(_IN_THREAD, inbox_messages.c.id == bindparam("message_id"))
_DISCARD_DEFERRED = (
    inbox_messages.update()
    .where(_IN_THREAD, text("is_unread"), inbox_messages.c.is_deferred)
    .values(is_unread=False, text="")
)


def insert_inbox_message(transaction: Transaction, thread: Thread, message: InboxMessage) -> bool:
    """Return False if `thread` has had a message with this id."""
    values = convert_to_row(message) | {"text": redact_secrets(message.text)}
    return transaction.insert_row(inbox_messages, **values, thread_id=thread.id, is_unread=True)


def list_unread_messages(transaction: Transaction, thread: Thread) -> list[InboxMessage]:
    return [
        InboxMessage(**row._asdict()) for row in transaction.fetch_all(_SELECT_UNREAD, owner_id=thread.id)
    ]


def find_latest_user_message_id(transaction: Transaction, thread_id: str) -> str | None:
    message_id: str | None = transaction.fetch_scalar(_SELECT_LATEST_ID, owner_id=thread_id)
    return message_id and get_source_id(message_id)


def get_latest_input_time(transaction: Transaction, thread_id: str) -> float:
    """Return when the thread was last sent anything but context, or 0."""
    return transaction.fetch_scalar(_SELECT_LATEST_INPUT_TIME, owner_id=thread_id) or 0


def is_latest_input_a_result(transaction: Transaction, thread_id: str) -> bool:
    """Among the messages that trigger a run."""
    return bool(transaction.fetch_scalar(_SELECT_LATEST_INPUT_KIND, owner_id=thread_id) == "result")


def find_user_attributes(transaction: Transaction, conversation_id: str, author_id: str) -> dict[str, str]:
    """Return the `tag_attributes` of the latest message of `author_id` in a conversation or its tasks."""
    attributes = transaction.fetch_scalar(
        _SELECT_LATEST_ATTRIBUTES, conversation_id=conversation_id, author_id=author_id
    )
    return attributes or {}


def find_user_timezone(transaction: Transaction, conversation_id: str, author_id: str) -> str:
    """Return the IANA zone on the latest message of `author_id`, or UTC."""
    return find_user_attributes(transaction, conversation_id, author_id).get("timezone", "UTC")


def mark_messages_read(transaction: Transaction, thread: Thread, message_ids: Collection[str]) -> None:
    """The text is now in the history. The row stays, so that its id is never accepted again."""
    _update_messages(transaction, thread, message_ids, is_unread=False, text="")


def mark_context_only(transaction: Transaction, thread: Thread, message_ids: Collection[str]) -> None:
    """The messages trigger no run any more, but are read at the next turn."""
    _update_messages(transaction, thread, message_ids, triggers_run=False)


def mark_deliverable(transaction: Transaction, thread: Thread, message_id: str) -> None:
    _update_messages(transaction, thread, [message_id], is_deferred=False)


def discard_deferred_messages(transaction: Transaction, thread: Thread) -> None:
    transaction.execute(_DISCARD_DEFERRED, owner_id=thread.id)


def _update_messages(
    transaction: Transaction, thread: Thread, message_ids: Collection[str], **values: object
) -> None:
    transaction.execute_many(
        _UPDATE, [{"owner_id": thread.id, "message_id": message_id, **values} for message_id in message_ids]
    )
