"""Makes a thread's origin follow the messages that its turn reads, and not those that are still unread."""

from collections.abc import Sequence

from agents.core.entities import InboxMessage, Origin, Thread
from agents.core.notifications import ConversationStatusChanged
from agents.core.trigger_entities import FiringSpec
from agents.db.firings import find_firing
from agents.db.transaction import Transaction


def build_origin(firing: FiringSpec, *, is_attended: bool = False) -> Origin:
    return Origin(firing.kind, firing.name, firing.id, firing.editor_id, is_attended)


def record_origin(transaction: Transaction, thread: Thread, messages: Sequence[InboxMessage]) -> None:
    """`messages` start the turn, or join it. Call this before their step is marked as saved.

    A turn that works for a person stays attended to its end, even if it also reads a firing.
    """
    if (origin := thread.origin) is None:
        return
    is_attended = thread.resume_state == "resumable" and origin.is_attended
    for message in messages:
        if not message.triggers_run:
            continue
        if message.id == origin.firing_id:
            origin = origin._replace(is_attended=False)
        elif message.kind == "result":
            task = transaction.find_thread(message.tag_attributes.get("task_id", ""))
            is_attended |= task is not None and not task.is_unattended
        elif message.kind == "message":
            firing = find_firing(transaction, message.id)
            origin = build_origin(firing) if firing else origin
            is_attended |= firing is None
    was_unattended = thread.is_unattended
    thread.origin = origin._replace(is_attended=is_attended or origin.is_attended)
    if thread.is_unattended != was_unattended and not (thread.is_task or thread.is_finished):
        transaction.publish_after_commit(ConversationStatusChanged(thread.id))  # shown only if attended
