"""Finds the input request that a typed message refers to."""

from agents.api import (
    Decision,
    InputRequest,
    NotApproverError,
    Thread,
    Transaction,
    apply_decision,
    get_approver_ids,
    get_latest_input_time,
    get_restore_time,
    list_channel_threads_active_at,
    list_open_requests,
    list_pending_events,
    list_requests_open_at,
    list_thread_requests,
)
from bot.db.sent_messages import build_request_key, find_sent_message
from bot.ingest.enrichment import EnrichedMessage
from bot.ingest.routing_result import DeliveryPendingError, RoutingResult
from bot.ingest.typed_decisions import TypedDecision
from bot.views import notices

_DUPLICATE_DECISION_WINDOW_SECONDS = 30


def list_requests_for_author(
    transaction: Transaction, thread: Thread, enriched: EnrichedMessage
) -> list[InputRequest]:
    """Return the open requests that the author may decide, and could see when sending the message."""
    return [
        request
        for request in list_open_requests(transaction, thread)
        if enriched.author.id in get_approver_ids(transaction.policy, request)
        and was_posted_before(transaction, thread.id, request, enriched.inbound.ts)
    ]


def list_channel_requests_open_at(
    transaction: Transaction, channel_id: str, timestamp: float
) -> list[InputRequest]:
    """Return the requests in the channel's threads that are open, or were decided after `timestamp`."""
    return [
        request
        for thread in list_channel_threads_active_at(transaction, channel_id, timestamp)
        for request in list_requests_open_at(transaction, thread, timestamp)
        if request.thread_id == thread.id
    ]


def apply_typed_decision(
    transaction: Transaction,
    thread: Thread,
    enriched: EnrichedMessage,
    typed: TypedDecision,
    *,
    is_direct: bool,
) -> RoutingResult | None:
    """Return None if `typed` should be treated as an ordinary message.

    A phrase such as "yes" decides only if it `is_direct`, which means that it can only be meant for the bot.
    """
    message_ts, user_id = enriched.inbound.ts, enriched.author.id
    # As of when it was sent: a late `approve` must not apply to whichever request remains.
    pending = list_requests_open_at(transaction, thread, float(message_ts))
    visible = [
        request for request in pending if was_posted_before(transaction, thread.id, request, message_ts)
    ]
    current = [
        request for request in visible if typed.is_command or _is_current(transaction, thread, request)
    ]
    decidable = [request for request in current if request.kind != "question"]
    if not decidable:
        if any(request.kind == "question" and request.thread_id == thread.id for request in visible):
            return None
        is_plain_answer = is_direct and not typed.is_command and len(current) == len(visible) == 1
        if is_plain_answer and user_id in get_approver_ids(transaction.policy, current[0]):
            answer_question(transaction, current[0], enriched, enriched.text)
            return RoutingResult()
        if _is_stale_decision(transaction, thread, typed, had_open_request=bool(pending)):
            return RoutingResult(notices.NOTHING_TO_DECIDE)
        return None
    is_approver = any(user_id in get_approver_ids(transaction.policy, request) for request in decidable)
    if typed.is_command:
        candidates = decidable
        matches = [request for request in decidable if typed.request_number in (None, request.number)]
    elif is_direct and is_approver:
        candidates = matches = visible  # a plain yes or no can refer to any request in this Slack thread
    else:
        return None
    if len(matches) == 1:
        decide_request(transaction, matches[0], enriched, typed)
    elif not is_approver:
        raise NotApproverError(get_approver_ids(transaction.policy, decidable[0]))
    elif open_requests := [request for request in candidates if request.status == "open"]:
        transaction.add_outbox_event(thread.id, "notice", notices.format_ambiguous_decision(open_requests))
    else:
        return RoutingResult(notices.NOTHING_TO_DECIDE)
    return RoutingResult()


def decide_request(
    transaction: Transaction, request: InputRequest, enriched: EnrichedMessage, typed: TypedDecision
) -> None:
    decision: Decision = "approve" if typed.is_approval else "reject"
    user_id, ts = enriched.author.id, enriched.inbound.ts
    apply_decision(transaction, request.id, user_id, decision, typed.reason, reply_message_id=ts)


def answer_question(
    transaction: Transaction, question: InputRequest, enriched: EnrichedMessage, answer: str
) -> None:
    user_id, ts = enriched.author.id, enriched.inbound.ts
    apply_decision(transaction, question.id, user_id, "answer", answer, reply_message_id=ts)


def _is_current(transaction: Transaction, thread: Thread, request: InputRequest) -> bool:
    """Return whether a plain yes or no in `thread` can only be a reply to `request`.

    After a task's request, it could reply to any answer of the orchestrator except the one that announces
    the task.
    """
    if request.thread_id == thread.id:
        return True
    if request.is_form:  # its copy here asks for the Answer button
        return False
    if thread.ended_at is not None and thread.ended_at <= request.created_at:
        return True
    return (
        get_latest_input_time(transaction, thread.id) <= transaction.get_thread(request.thread_id).created_at
    )


def _is_stale_decision(
    transaction: Transaction, thread: Thread, typed: TypedDecision, *, had_open_request: bool
) -> bool:
    """Return whether a decision that matches no request was nevertheless meant for one."""
    requests = list_thread_requests(transaction, thread.id)
    last_decided_at = max((request.decided_at or 0 for request in requests), default=0)
    if typed.is_command:
        return bool(last_decided_at) or had_open_request
    is_recent = transaction.now - last_decided_at < _DUPLICATE_DECISION_WINDOW_SECONDS
    # Forwarded as a message, a second "yes" would interrupt the call that the first one approved.
    return thread.is_task and not thread.is_finished and is_recent and not typed.reason


def was_posted_before(transaction: Transaction, thread_id: str, request: InputRequest, ts: str) -> bool:
    """Return whether `request` was in `thread_id` before message `ts`, by Slack's clock."""
    # Read first: delivery stores the sent message before it deletes the event.
    is_delivery_pending = any(
        event.kind == "request" and event.subject_id == request.id
        for event in list_pending_events(transaction, thread_id)
    )
    if sent_message := find_sent_message(transaction, build_request_key(request.id, thread_id)):
        # A restore asks again: an earlier answer may already have had its effect.
        return max(float(sent_message.ts), get_restore_time(transaction)) < float(ts)
    if is_delivery_pending:
        raise DeliveryPendingError
    return False
