"""The unfinished tasks that an orchestrator is told of before each model call."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, null, select, union_all

from agents.core.entities import Status, Thread
from agents.db.schema import threads
from agents.db.threads import MAX_REQUESTER_TASK_COUNT
from agents.db.transaction import Transaction

_MAX_DESCRIPTION_LENGTH = 100
_IS_IN_CONVERSATION = threads.c.conversation_id == bindparam("conversation_id")
_SELECT_UNFINISHED = select(threads.c.created_at, threads.c.id, threads.c.agent_name, threads.c.status).where(
    threads.c.id != threads.c.conversation_id, threads.c.ended_at.is_(None)
)
_OWN_TASKS = _SELECT_UNFINISHED.add_columns(
    func.substr(threads.c.description, 1, _MAX_DESCRIPTION_LENGTH).label("description")
).where(_IS_IN_CONVERSATION)
_OTHER_TASKS = (
    _SELECT_UNFINISHED.add_columns(null())
    .where(
        threads.c.requester_id == bindparam("requester_id"),
        threads.c.channel_id == bindparam("channel_id"),
        ~_IS_IN_CONVERSATION,
    )
    .order_by(threads.c.created_at.desc(), threads.c.id)
    .limit(MAX_REQUESTER_TASK_COUNT)
)
_SELECT = union_all(_OWN_TASKS, _OTHER_TASKS.subquery().select())


class TrackedTask(NamedTuple):
    created_at: float
    id: str
    agent_name: str
    status: Status
    # None for another conversation's task. It may be untrusted text, whose reading the task tools record.
    description: str | None


def list_tracked_tasks(
    transaction: Transaction, conversation: Thread, requester_id: str
) -> list[TrackedTask]:
    """Those of `conversation`, and the newest of `requester_id` elsewhere in its channel. Oldest first."""
    transaction.flush_threads()
    rows = transaction.fetch_all(
        _SELECT,
        conversation_id=conversation.id,
        channel_id=conversation.channel_id,
        requester_id=requester_id,
    )
    return sorted(TrackedTask(*row) for row in rows)
