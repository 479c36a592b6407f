"""Streams a partial answer. The conversation's next message replaces the streamed message."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from agents.api import Database, PartialAnswer, Transaction, list_pending_events
from bot.db.delivery_state import delete_open_stream, has_open_stream, insert_open_stream
from bot.db.slack_threads import SlackThread, find_slack_thread
from bot.delivery.sender import MessageSender, OutboundMessage, get_idempotency_key
from bot.slack.errors import SlackCallError
from bot.slack.types import MessageRef
from bot.text import find_markdown_user_ids, replace_control_sequences, sanitize_stream_text

_MAX_STREAM_LENGTH = 11_500
_MAX_NAME_LOOKUP_COUNT = 10


@dataclass(slots=True)
class _Stream:
    message: MessageRef
    sent_text: str


class _StreamTarget(NamedTuple):
    slack_thread: SlackThread
    recipient_id: str
    has_open_stream: bool


class AnswerStreamer:
    def __init__(self, database: Database, sender: MessageSender) -> None:
        self._database = database
        self._sender = sender
        self._client = sender.client
        self._streams: dict[str, _Stream] = {}  # by conversation id

    async def stream_partial_answer(self, answer: PartialAnswer) -> None:
        """Best effort, because the complete answer follows."""
        text = await self._render_partial_answer(answer.text)
        if not text.strip():
            return
        if (target := await self._database.read(_find_stream_target, answer)) is None:
            return
        self._sender.check_leadership()
        if stream := self._streams.get(answer.conversation_id):
            await self._append_text(stream, text)
        elif not target.has_open_stream:
            await self._start_stream(target, text)

    async def replace_stream(
        self, conversation_id: str, message: OutboundMessage, *, can_edit: bool
    ) -> MessageRef | None:
        """Edit the streamed message into `message`. Without `can_edit`, or on failure, delete it."""
        stream = self._streams.pop(conversation_id, None)
        replaced = None
        with suppress(SlackCallError):
            refs = [stream.message] if stream else await self._find_orphaned_streams(message.destination)
            for ref in refs:
                await self._client.try_call("chat.stopStream", channel=ref.channel_id, ts=ref.ts)
                if can_edit and replaced is None and await self._try_update(ref, message):
                    replaced = ref
                else:
                    await self._sender.delete_message(ref)
        await self._database.write(delete_open_stream, conversation_id)
        return replaced

    async def _render_partial_answer(self, markdown: str) -> str:
        names = {
            user_id: user.name
            for user_id in find_markdown_user_ids(markdown)[:_MAX_NAME_LOOKUP_COUNT]
            if (user := await self._sender.users.find_user(user_id))
        }
        return sanitize_stream_text(replace_control_sequences(markdown, names))[:_MAX_STREAM_LENGTH]

    async def _start_stream(self, target: _StreamTarget, text: str) -> None:
        if self._client.get_rate_limit_delay("chat.startStream"):
            return
        slack_thread = target.slack_thread
        recipient = await self._sender.users.find_user(target.recipient_id)
        # Stored before the call, because a stream carries no idempotency key by which to find it later.
        await self._database.write(insert_open_stream, slack_thread.thread_id)
        response = await self._client.try_call(
            "chat.startStream",
            channel=slack_thread.channel_id,
            thread_ts=slack_thread.thread_ts,
            recipient_user_id=target.recipient_id,
            recipient_team_id=(recipient and recipient.team_id) or self._sender.identity.team_id,
            markdown_text=text,
        )
        if response:
            ref = MessageRef(slack_thread.channel_id, response["ts"])
            self._streams[slack_thread.thread_id] = _Stream(ref, text)

    async def _append_text(self, stream: _Stream, text: str) -> None:
        if text == stream.sent_text or not text.startswith(stream.sent_text):
            return
        response = await self._client.try_call(
            "chat.appendStream",
            channel=stream.message.channel_id,
            ts=stream.message.ts,
            markdown_text=text.removeprefix(stream.sent_text),
        )
        if response:
            stream.sent_text = text

    async def _try_update(self, ref: MessageRef, message: OutboundMessage) -> bool:
        try:
            await self._sender.update_message(ref, message.payload, message.idempotency_key)
        except SlackCallError:
            return False
        return True

    async def _find_orphaned_streams(self, root: MessageRef) -> list[MessageRef]:
        """Return the streams from before a restart, and those whose start was never confirmed."""
        return [
            MessageRef(root.channel_id, message["ts"])
            for message in await self._sender.list_own_messages(root, sent_after=0)
            if get_idempotency_key(message) is None and not message.get("files")
        ]


def _find_stream_target(transaction: Transaction, answer: PartialAnswer) -> _StreamTarget | None:
    thread = transaction.find_thread(answer.conversation_id)
    slack_thread = find_slack_thread(transaction, answer.conversation_id)
    if thread is None or slack_thread is None or slack_thread.is_root_deleted:
        return None
    if thread.is_unattended:  # it may end with no reply
        return None
    # Neither after its run has ended, nor ahead of messages that must come first.
    if thread.epoch != answer.epoch or list_pending_events(transaction, thread.id):
        return None
    return _StreamTarget(slack_thread, thread.requester_id, has_open_stream(transaction, thread.id))
