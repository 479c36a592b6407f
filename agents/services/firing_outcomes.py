"""Records what a firing answered, and ends it once its conversation and all its tasks have finished."""

from agents.core.entities import Thread
from agents.core.errors import UserFacingError
from agents.core.redaction import redact_secrets
from agents.core.trigger_entities import Firing, FiringStatus
from agents.db.firings import list_running_firings, update_firing
from agents.db.inbox import list_unread_messages
from agents.db.threads import list_task_states
from agents.db.transaction import Transaction
from agents.services.schedule_outcomes import record_schedule_outcome

_MAX_DETAIL_LENGTH = 4_000


def record_firing_answer(transaction: Transaction, conversation: Thread, text: str) -> str:
    """Return the text to post: a firing's first answer gets its owner's mention and its footnote."""
    unread_ids = {message.id for message in list_unread_messages(transaction, conversation)}
    detail = redact_secrets(text)[:_MAX_DETAIL_LENGTH]
    for firing in list_running_firings(transaction, conversation.id):
        if firing.id in unread_ids:  # this answers an earlier message
            continue
        update_firing(transaction, firing, detail=detail, has_answer=True)
        if not firing.has_answer:
            text = _annotate_answer(firing, text)
    return text


def record_no_reply(transaction: Transaction, conversation: Thread, reason: str) -> None:
    if not conversation.is_unattended:
        raise UserFacingError("A person wrote to you, so answer them.")
    for firing in list_running_firings(transaction, conversation.id):
        if not firing.has_answer:
            update_firing(transaction, firing, detail=redact_secrets(reason)[:_MAX_DETAIL_LENGTH])


def end_finished_firings(transaction: Transaction, thread: Thread) -> None:
    """Call this when `thread`, a conversation or a task, has finished."""
    conversation = transaction.get_thread(thread.conversation_id)
    if not (conversation.origin and conversation.is_finished):
        return
    if list_task_states(transaction, conversation.id):
        return
    for firing in list_running_firings(transaction, conversation.id):
        end_firing(transaction, firing, _get_outcome(conversation, firing))


def end_firing(transaction: Transaction, firing: Firing, status: FiringStatus) -> None:
    firing = update_firing(transaction, firing, status=status)
    if firing.kind == "schedule":
        record_schedule_outcome(transaction, firing)


def _get_outcome(conversation: Thread, firing: Firing) -> FiringStatus:
    if conversation.status == "success":
        return "answered" if firing.has_answer else "silent"
    return "cancelled" if conversation.status == "cancelled" else "failed"


def _annotate_answer(firing: Firing, text: str) -> str:
    mention = f"<@{firing.owner_id}>"
    if firing.notifies_owner and mention not in text:
        # A heading, list or code fence must start its line.
        text = f"{mention} {text}" if text[0].isalpha() else f"{mention}\n\n{text}"
    return f"{text}\n\n{firing.footnote}" if firing.footnote else text
