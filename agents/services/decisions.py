"""Applies a person's decision, a reminder or an expiry to an open request."""

import json
from contextlib import suppress
from typing import Any, Literal

from agents.core.entities import Exposure, InputRequest, Resolution, Thread, Usage
from agents.core.errors import PermissionDeniedError, UserFacingError
from agents.core.redaction import reject_placeholders
from agents.db.database import Database
from agents.db.input_requests import (
    get_request,
    list_open_requests,
    list_requests_with_expired_timer,
    update_request,
)
from agents.db.transaction import Transaction
from agents.services.approvers import get_approver_ids, is_within_disclosure_scope
from agents.services.argument_validation import validate_value
from agents.services.askers import record_decider
from agents.services.budgets import renew_schedule_budget
from agents.services.completion import terminate_thread
from agents.services.forms import parse_form, parse_form_reply
from agents.services.input_requests import close_request, is_pull_request
from agents.services.provenance import add_exposure, record_user_urls
from agents.services.state_machine import mark_ready, set_status

Decision = Literal["approve", "allow", "edit", "reject", "answer"]


class NotApproverError(PermissionDeniedError):
    def __init__(self, approver_ids: frozenset[str]) -> None:
        super().__init__("That is for somebody else to decide.")
        self.approver_ids = approver_ids


def get_decidable_request(transaction: Transaction, request_id: str, user_id: str) -> InputRequest:
    """Raise `UserFacingError` unless `user_id` may decide the request now."""
    transaction.get_thread(get_request(transaction, request_id).thread_id)
    request = get_request(transaction, request_id)  # again, now that its conversation is locked
    if request.status != "open":
        raise UserFacingError(f"That request was already {request.status}.")
    if _get_expiry_time(transaction, request) <= transaction.now:
        raise UserFacingError("That request has expired.")
    if user_id not in (approver_ids := get_approver_ids(transaction.policy, request)):
        raise NotApproverError(approver_ids)
    return request


def apply_decision(
    transaction: Transaction,
    request_id: str,
    user_id: str,
    decision: Decision,
    reply: str = "",
    args: dict[str, Any] | None = None,
    *,
    reply_message_id: str = "",
) -> None:
    request = get_decidable_request(transaction, request_id, user_id)
    thread = transaction.get_thread(request.thread_id)
    if decision not in (allowed_decisions := list_allowed_decisions(request)):
        if request.kind == "sign_in":
            raise UserFacingError("I am still waiting for your sign-in. The Sign in button gives you a link.")
        raise UserFacingError(f"That request takes only: {', '.join(allowed_decisions)}.")
    if reply:
        record_user_urls(transaction, thread, reply)
        add_exposure(thread, Exposure(author_ids=(user_id,)))
        update_request(transaction, request, reply_message_id=reply_message_id)
    if reply or decision == "edit":
        record_decider(thread, user_id)
    match decision:
        case "approve":
            resolve_request(transaction, thread, request, "approved", user_id)
        case "edit" if json.dumps(args, sort_keys=True) == json.dumps(request.args, sort_keys=True):
            resolve_request(transaction, thread, request, "approved", user_id)
        case "edit":
            _validate_arguments(request, args)
            resolve_request(transaction, thread, request, "approved", user_id, edited_args=args)
        case "allow":
            thread.auto_approved_tools = {**thread.auto_approved_tools, request.tool_name: user_id}
            for other in list_open_requests(transaction, thread):
                is_covered = (
                    other.tool_name == request.tool_name
                    and "allow" in list_allowed_decisions(other)
                    and is_within_disclosure_scope(other, request)
                )
                if is_covered and user_id in get_approver_ids(transaction.policy, other):
                    resolve_request(transaction, thread, other, "approved", user_id, is_auto_approved=True)
        case "reject":
            resolve_request(transaction, thread, request, "rejected", user_id, reply=reply)
        case "answer" if request.is_form:
            schema = request.args_schema
            values = parse_form_reply(schema, reply) if args is None else parse_form(schema, args)
            resolve_request(
                transaction, thread, request, "answered", user_id, reply=reply, edited_args=values
            )
        case "answer":
            value = _parse_answer(request, reply)
            resolve_request(transaction, thread, request, "answered", user_id, reply=reply, edited_args=value)


def list_allowed_decisions(request: InputRequest) -> list[Decision]:
    if request.kind == "question":
        return ["answer", "reject"] if request.is_form else ["answer"]
    can_approve = "approve" in request.allowed_decisions
    is_in_task = request.thread_id != request.conversation_id
    is_allowed: dict[Decision, bool] = {
        "approve": can_approve,
        "reject": True,
        "edit": "edit" in request.allowed_decisions,
        "allow": can_approve and request.kind == "approval" and is_in_task and not is_pull_request(request),
    }
    return [decision for decision in is_allowed if is_allowed[decision]]


async def fire_request_timers(database: Database) -> None:
    """Safe to run in every process at once."""
    for request in await database.read(list_requests_with_expired_timer):
        await database.write(remind_or_expire, request)


def remind_or_expire(transaction: Transaction, request: InputRequest) -> None:
    thread = transaction.get_thread(request.thread_id)
    request = get_request(transaction, request.id)
    if request.status != "open" or request.next_timer_at > transaction.now:
        return
    if (expiry_time := _get_expiry_time(transaction, request)) <= transaction.now:
        resolve_request(transaction, thread, request, "expired")
        return
    if not request.reminder_sent:
        transaction.add_outbox_event(request.conversation_id, "reminder", subject_id=request.id)
    update_request(transaction, request, reminder_sent=True, next_timer_at=expiry_time)


def _get_expiry_time(transaction: Transaction, request: InputRequest) -> float:
    return request.created_at + transaction.policy.request_expiry_seconds


def resolve_request(
    transaction: Transaction,
    thread: Thread,
    request: InputRequest,
    resolution: Resolution,
    user_id: str = "",
    **values: Any,
) -> None:
    close_request(transaction, request, resolution, user_id, **values)
    # A graph's own question cannot be resumed with "no answer": any value might be read as a yes.
    cannot_resume = request.kind == "question" and request.interrupt_id and resolution == "expired"
    if cannot_resume or (request.kind == "limit" and resolution != "approved"):
        terminate_thread(transaction, thread, user_id, status="cancelled" if user_id else "timeout")
        return
    if request.kind == "limit":
        thread.budget_usage, thread.wake_count = Usage(), 0
        thread.daily_limit_waived |= request.tool_name == "max_daily_dollars"
        if request.tool_name == "max_schedule_dollars":
            renew_schedule_budget(transaction, thread)
    open_requests = list_open_requests(transaction, thread)
    if not open_requests:
        set_status(transaction, thread, "running")
    if request.is_form:
        return  # its call is in flight, and polls for the answer
    # A call runs as soon as it is approved, unless its interrupt takes several decisions at once.
    if not (
        request.interrupt_id and any(other.interrupt_id == request.interrupt_id for other in open_requests)
    ):
        mark_ready(transaction, thread)


def _parse_answer(request: InputRequest, reply: str) -> dict[str, Any] | None:
    """Convert `reply` to the type in the question's schema, if it has one."""
    schema = request.args_schema
    if not schema:
        return None
    value: object = reply.strip()
    if schema.get("type") != "string":
        word = reply.strip(" .!`*_\n").lower()
        with suppress(ValueError, RecursionError):
            value = json.loads({"yes": "true", "no": "false"}.get(word, reply.strip("` \n")))
    validate_value(value, schema)
    return {"value": value}


def _validate_arguments(request: InputRequest, args: object) -> None:
    if not isinstance(args, dict):
        raise UserFacingError("The arguments must be a JSON object.")
    reject_placeholders(args)
    schema = request.args_schema or {}
    # A mistyped name would otherwise be dropped silently.
    validate_value(args, {"additionalProperties": False, **schema} if "properties" in schema else schema)
