"""Gives an unthreaded DM, which starts a conversation, the recent exchange as its first saved message."""

import re

from agents.api import (
    InboxMessage,
    Thread,
    Transaction,
    add_context_messages,
    copy_files,
    inherit_exposure,
    record_user_urls,
)
from bot.db.direct_messages import DirectMessage
from bot.db.dm_transcript import list_recent_messages
from bot.ingest.request_matching import list_channel_requests_open_at

MAX_CONTEXT_LENGTH = 12_000
_MAX_REQUEST_COUNT = 5
ATTACHMENT_LINE = re.compile(r"^\[Attached: (/workspace/[^/\n]+)\]$", re.MULTILINE)


def add_dm_context(transaction: Transaction, conversation: Thread) -> None:
    messages = _limit_length(list_recent_messages(transaction, conversation.channel_id))
    if not messages:
        return
    user_messages = [message for message in messages if message.author_label]
    attachments = [
        (message.thread_id, path, message.id)
        for message in user_messages
        for path in ATTACHMENT_LINE.findall(message.text)
    ]
    copied = copy_files(transaction, conversation, attachments)
    entries = [_format_entry(message, copied) for message in reversed(messages)]
    entries += [
        f"[A request to run {request.tool_name} is waiting for their decision in an earlier thread.]"
        for request in list_channel_requests_open_at(transaction, conversation.channel_id, transaction.now)
        if request.kind == "approval"
    ][:_MAX_REQUEST_COUNT]
    context = InboxMessage(
        id="dm_context",
        kind="overheard",
        text="\n".join(entries),
        sent_at=0,
        author_id=conversation.requester_id,
        tag_attributes={"from": "this DM so far"},
        entry_ids=[message.id for message in reversed(messages)] + [""] * (len(entries) - len(messages)),
    )
    add_context_messages(transaction, conversation, [context])
    inherit_exposure(transaction, conversation, {message.thread_id for message in messages})
    record_user_urls(transaction, conversation, "\n".join(message.text for message in user_messages))


def _limit_length(messages: list[DirectMessage]) -> list[DirectMessage]:
    total_length = 0
    for index, message in enumerate(messages):
        total_length += len(_format_entry(message, set()))
        if total_length > MAX_CONTEXT_LENGTH:
            return messages[:index]
    return messages


def _format_entry(message: DirectMessage, copied: set[tuple[str, str]]) -> str:
    def mark_if_missing(match: re.Match[str]) -> str:
        is_copied = (message.thread_id, match[1]) in copied
        return (
            match[0] if is_copied else f"[Attached, but readable only in that message's thread: {match[1]}]"
        )

    text = ATTACHMENT_LINE.sub(mark_if_missing, message.text)
    # Continuation lines are indented, so that they cannot be mistaken for another entry.
    return "\n  ".join(f"{message.author_label or 'You'}: {text}".splitlines())
