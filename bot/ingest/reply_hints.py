"""Chooses the private hint for a reply that left its author's requests open."""

from agents.api import InputRequest, Thread, Transaction, get_approver_ids, list_requests_open_at
from bot.db.delivery_state import insert_notice_once
from bot.ingest.parser import InboundMessage
from bot.ingest.request_matching import list_channel_requests_open_at
from bot.text import MessagePayload
from bot.views.reply_hints import CANNOT_DECIDE_HINT, QUESTION_HINT, SIGN_IN_HINT, render_request_hint


def choose_reply_hint(
    transaction: Transaction,
    thread: Thread,
    message: InboundMessage,
    requests: list[InputRequest],
    *,
    is_direct: bool,
) -> MessagePayload | None:
    """`requests` are those of `thread` itself that the author may decide."""
    if message.addresses_other_user:
        return None
    if not requests:
        return _choose_other_thread_hint(transaction, thread, message) if is_direct else None
    # People who are talking to each other get one hint, unless a message looks like a decision.
    is_first_hint = insert_notice_once(transaction, f"hint:{requests[0].id}:{message.user_id}", thread.id)
    if not (is_direct or is_first_hint or message.decision):
        return None
    if not message.can_decide:
        return CANNOT_DECIDE_HINT
    if any(request.kind == "question" for request in requests):
        return QUESTION_HINT
    if any(request.kind == "sign_in" for request in requests):
        return SIGN_IN_HINT
    is_yes = message.decision is not None and message.decision.is_approval
    is_limit = any(request.kind == "limit" for request in requests)  # no model would read the reason
    reason_ts = "" if is_yes or is_limit else message.ts
    return render_request_hint(requests, needs_mention=not is_direct, reason_ts=reason_ts)


def _choose_other_thread_hint(
    transaction: Transaction, conversation: Thread, message: InboundMessage
) -> MessagePayload | None:
    """For an "ok" that decided no other thread's request, because it may acknowledge the orchestrator."""
    if message.decision is None or message.decision.is_stop:
        return None
    if message.is_unthreaded_dm:
        open_requests = list_channel_requests_open_at(transaction, conversation.channel_id, transaction.now)
    else:
        open_requests = list_requests_open_at(transaction, conversation, transaction.now)
    requests = [
        request
        for request in open_requests
        if request.kind not in ("question", "sign_in")
        and message.user_id in get_approver_ids(transaction.policy, request)
    ]
    return render_request_hint(requests) if requests else None
