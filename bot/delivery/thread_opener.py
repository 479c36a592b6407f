"""Opens the Slack thread of a conversation that a firing started, once it has something to show."""

import asyncio
import logging
from weakref import WeakValueDictionary

from agents.api import Database, Thread, Transaction, list_finished_tasks, list_unfinished_tasks
from bot.db.sent_messages import find_sent_message, insert_sent_message
from bot.db.slack_threads import SlackThread, find_slack_thread, insert_slack_thread
from bot.delivery.sender import MessageSender, OutboundMessage, get_idempotency_key
from bot.slack.errors import SlackCallError
from bot.slack.types import MessageRef
from bot.text import MessagePayload
from bot.views.firings import render_root_message

log = logging.getLogger(__name__)


class ThreadOpener:
    def __init__(self, database: Database, sender: MessageSender) -> None:
        self._database = database
        self._sender = sender
        # A conversation and its tasks are delivered concurrently.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def open_thread(
        self,
        conversation_id: str,
        *,
        may_be_sent: bool,
        answer: MessagePayload | None = None,
        answer_key: str = "",
    ) -> SlackThread | None:
        """Post the root message unless there is one. Return None if Slack refuses it.

        If `answer` becomes the root, `find_root_answer` returns it for `answer_key`.
        """
        async with self._locks.setdefault(conversation_id, asyncio.Lock()):
            conversation, slack_thread, has_tasks = await self._database.read(_load_state, conversation_id)
            if slack_thread or conversation.origin is None:
                return slack_thread
            message = OutboundMessage(
                idempotency_key=_build_root_key(conversation_id, answer_key),
                destination=MessageRef(conversation.channel_id),
                payload=render_root_message(conversation, conversation.origin, answer),
                earliest_sent_at=conversation.created_at,
                may_be_sent=False,
            )
            try:
                sent_root = await self._find_sent_root(conversation) if may_be_sent or has_tasks else None
                key, root = sent_root or (message.idempotency_key, await self._sender.send_message(message))
            except SlackCallError as error:
                log.warning(
                    "Could not open a thread: channel=%s error=%s", conversation.channel_id, error.code
                )
                return None
            return await self._database.write(_store_root, conversation, key, root)

    async def find_root_answer(self, conversation_id: str, answer_key: str) -> MessageRef | None:
        return await self._database.read(find_sent_message, _build_root_key(conversation_id, answer_key))

    async def _find_sent_root(self, conversation: Thread) -> tuple[str, MessageRef] | None:
        """Return the key and the message of a root that any event posted before a crash, even a task's."""
        channel = MessageRef(conversation.channel_id)
        for message in await self._sender.list_own_messages(channel, conversation.created_at):
            if (key := get_idempotency_key(message)) and key.startswith(_build_root_key(conversation.id, "")):
                return key, MessageRef(channel.channel_id, message["ts"])
        return None


def _build_root_key(conversation_id: str, answer_key: str) -> str:
    return f"root:{conversation_id}:{answer_key}"


def _load_state(transaction: Transaction, conversation_id: str) -> tuple[Thread, SlackThread | None, bool]:
    """Return the conversation, its Slack thread, and whether it has tasks."""
    has_tasks = any(
        list_tasks(transaction, "conversation_id", conversation_id, limit=1)
        for list_tasks in (list_unfinished_tasks, list_finished_tasks)
    )
    return transaction.get_thread(conversation_id), find_slack_thread(transaction, conversation_id), has_tasks


def _store_root(
    transaction: Transaction, conversation: Thread, idempotency_key: str, root: MessageRef
) -> SlackThread:
    slack_thread = SlackThread(
        thread_id=conversation.id,
        channel_id=root.channel_id,
        thread_ts=root.ts,
        creator_id=conversation.requester_id,
        backfill_from_ts=root.ts,
    )
    insert_slack_thread(transaction, slack_thread)
    insert_sent_message(transaction, idempotency_key, conversation.id, root)
    for task in list_unfinished_tasks(transaction, "conversation_id", conversation.id):
        transaction.add_outbox_event(task.id, "task_changed")  # it has had no card so far
    return slack_thread
