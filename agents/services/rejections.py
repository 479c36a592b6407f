"""Turns a message that is waiting behind open requests into the reason for rejecting them."""

from collections.abc import Sequence

from agents.db.inbox import list_unread_messages, mark_messages_read
from agents.db.input_requests import get_request
from agents.db.transaction import Transaction
from agents.services.decisions import apply_decision


def reject_with_message(
    transaction: Transaction, request_ids: Sequence[str], user_id: str, message_id: str
) -> None:
    """Reject those of `request_ids`, which share a thread, that are open. Raise an error if none is."""
    thread = transaction.get_thread(get_request(transaction, request_ids[0]).thread_id)
    open_ids = [
        request_id for request_id in request_ids if get_request(transaction, request_id).status == "open"
    ]
    unread = list_unread_messages(transaction, thread)
    reason = next((message.text for message in unread if message.id == message_id), "")
    mark_messages_read(transaction, thread, [message_id])  # or the model would act on it twice
    for request_id in open_ids or request_ids[:1]:
        apply_decision(transaction, request_id, user_id, "reject", reason, reply_message_id=message_id)
