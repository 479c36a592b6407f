"""Queries on `sent_messages`, which maps an idempotency key to a Slack message."""

from sqlalchemy import bindparam, select

from agents.api import Transaction
from bot.db.schema import sent_messages
from bot.db.thread_rows import insert_thread_row
from bot.slack.types import MessageRef

_SELECT_BY_KEY = select(sent_messages.c.channel_id, sent_messages.c.ts).where(
    sent_messages.c.idempotency_key == bindparam("idempotency_key")
)
_SELECT_BY_THREAD = select(sent_messages).where(sent_messages.c.thread_id == bindparam("thread_id"))


def build_request_key(request_id: str, thread_id: str) -> str:
    """Return the idempotency key of the request's copy in `thread_id`."""
    return f"request:{request_id}:{thread_id}"


def find_sent_message(transaction: Transaction, idempotency_key: str) -> MessageRef | None:
    row = transaction.fetch_one(_SELECT_BY_KEY, idempotency_key=idempotency_key)
    return MessageRef(*row) if row else None


def list_sent_messages(transaction: Transaction, thread_id: str, key_prefix: str) -> dict[str, MessageRef]:
    """Return the messages of `thread_id` whose key starts with `key_prefix`, by key."""
    return {
        row.idempotency_key: MessageRef(row.channel_id, row.ts)
        for row in transaction.fetch_all(_SELECT_BY_THREAD, thread_id=thread_id)
        if row.idempotency_key.startswith(key_prefix)
    }


def insert_sent_message(
    transaction: Transaction, idempotency_key: str, thread_id: str, message: MessageRef
) -> None:
    insert_thread_row(
        transaction,
        sent_messages,
        thread_id,
        idempotency_key=idempotency_key,
        channel_id=message.channel_id,
        ts=message.ts,
    )
