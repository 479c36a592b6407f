"""The state that a run reloads before each model call."""

from typing import NamedTuple

from agents.core.entities import InboxMessage, Memory, Thread
from agents.db.inbox import list_unread_messages
from agents.db.memories import list_memories
from agents.db.tracked_tasks import TrackedTask, list_tracked_tasks
from agents.db.transaction import Transaction


class StepInput(NamedTuple):
    messages: list[InboxMessage]
    tasks: list[TrackedTask]
    memories: list[Memory]


def load_step_input(
    transaction: Transaction, thread: Thread, messages: list[InboxMessage] | None = None
) -> StepInput:
    if messages is None:
        messages = list_deliverable_messages(transaction, thread)
    if thread.is_task:
        return StepInput(messages, [], [])
    author_ids = [m.author_id for m in messages if m.kind == "message" and m.triggers_run]
    tasks = list_tracked_tasks(transaction, thread, author_ids[-1] if author_ids else thread.requester_id)
    return StepInput(messages, tasks, list_memories(transaction, thread.channel_id))


def list_deliverable_messages(transaction: Transaction, thread: Thread) -> list[InboxMessage]:
    return [message for message in list_unread_messages(transaction, thread) if not message.is_deferred]
