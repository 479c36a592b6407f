"""Records each DM's recent exchange, so that reading it costs no Slack call."""

from dataclasses import replace

from agents.api import (
    InboxMessage,
    OutboxEvent,
    Thread,
    Transaction,
    list_outbox_backlog,
    list_pending_events,
    redact_secrets,
)
from bot.db.direct_messages import (
    DirectMessage,
    delete_direct_message,
    delete_direct_messages,
    insert_direct_message,
    list_latest_direct_messages,
)
from bot.slack.types import MessageRef, is_direct_message

MAX_AGE_SECONDS = 3 * 86_400  # spans a weekend
MAX_MESSAGE_COUNT = 20
MAX_MESSAGE_LENGTH = 6_000


def record_user_message(transaction: Transaction, thread: Thread, message: InboxMessage) -> None:
    if _is_dm_conversation(thread):
        entry = DirectMessage(
            channel_id=thread.channel_id,
            id=message.id,
            thread_id=thread.id,
            sent_at=message.sent_at,
            author_label=f"{message.tag_attributes['from']} [{message.tag_attributes['time']}]",
            text=_truncate_middle(redact_secrets(message.text)),
        )
        insert_direct_message(transaction, entry)


def record_edit(transaction: Transaction, entry: DirectMessage, text: str) -> None:
    delete_direct_message(transaction, MessageRef(entry.channel_id, entry.id))
    insert_direct_message(transaction, replace(entry, text=_truncate_middle(redact_secrets(text))))


def record_answer(transaction: Transaction, thread: Thread, event: OutboxEvent) -> None:
    if event.kind == "answer" and _is_dm_conversation(thread):
        insert_direct_message(transaction, _convert_answer(thread.channel_id, event))


def list_recent_messages(transaction: Transaction, channel_id: str) -> list[DirectMessage]:
    """Newest first."""
    # An answer can be in Slack before it is recorded. Read first: it is recorded as its event is deleted.
    messages = [
        _convert_answer(channel_id, event)
        for entry in list_outbox_backlog(transaction)
        if entry.kind == "answer" and entry.thread_id.startswith(f"{channel_id}:")
        for event in list_pending_events(transaction, entry.thread_id)
        if event.kind == "answer"
    ]
    cutoff = transaction.now - MAX_AGE_SECONDS
    messages += list_latest_direct_messages(transaction, channel_id, cutoff, MAX_MESSAGE_COUNT)
    return sorted(set(messages), key=lambda message: -message.sent_at)[:MAX_MESSAGE_COUNT]


def delete_expired_messages(transaction: Transaction) -> None:
    delete_direct_messages(transaction, transaction.now - MAX_AGE_SECONDS)


def _is_dm_conversation(thread: Thread) -> bool:
    return is_direct_message(thread.channel_id) and not thread.is_task


def _convert_answer(channel_id: str, event: OutboxEvent) -> DirectMessage:
    return DirectMessage(
        channel_id=channel_id,
        id=event.id,
        thread_id=event.thread_id,
        sent_at=event.created_at,
        author_label="",
        text=_truncate_middle(event.text),
    )


def _truncate_middle(text: str) -> str:
    """The end has an answer's closing question, or a message's attachments."""
    if len(text) <= MAX_MESSAGE_LENGTH:
        return text
    half_length = MAX_MESSAGE_LENGTH // 2
    return f"{text[:half_length]} [The middle is left out.] {text[-half_length:]}"
