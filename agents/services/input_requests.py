"""Opens, consumes and withdraws approvals and questions. `decisions` applies what people answer."""

import hashlib
from typing import Any

from agents.core.entities import InputRequest, InputRequestSpec, Resolution, Thread
from agents.core.errors import UserFacingError
from agents.db.input_requests import (
    find_request,
    get_next_request_number,
    insert_request,
    list_open_requests,
    list_unresumed_requests,
    update_request,
)
from agents.db.transaction import Transaction, convert_to_row
from agents.services.approvers import apply_auto_approval, has_possible_approver
from agents.services.askers import get_form_recipient_id, list_asker_user_ids
from agents.services.state_machine import set_status


def is_pull_request(request: InputRequest) -> bool:
    """Each one has its own diff, which a person must see."""
    return request.tool_name == "open_pull_request" and isinstance(request.args.get("diff"), str)


def find_request_by_key(
    transaction: Transaction, thread: Thread, idempotency_key: str
) -> InputRequest | None:
    return find_request(transaction, _derive_request_id(thread, idempotency_key))


def list_interrupt_approvals(
    transaction: Transaction, thread: Thread, tool_name: str, args: dict[str, Any]
) -> list[InputRequest]:
    """Return the unresumed approval requests for a call with `args`, as requested or as edited."""
    return [
        request
        for request in list_unresumed_requests(transaction, thread)
        if request.tool_name == tool_name and args in (request.args, request.final_args)
    ]


def list_resumable_requests(transaction: Transaction, thread: Thread) -> list[InputRequest]:
    """Return the unresumed requests whose interrupt has all its decisions."""
    requests = list_unresumed_requests(transaction, thread)
    undecided_ids = {request.interrupt_id for request in requests if request.status == "open"}
    return [request for request in requests if request.interrupt_id not in undecided_ids]


def get_or_create_request(transaction: Transaction, thread: Thread, spec: InputRequestSpec) -> InputRequest:
    if existing := find_request_by_key(transaction, thread, spec.idempotency_key):
        return existing
    request = InputRequest(
        **convert_to_row(spec),
        id=_derive_request_id(thread, spec.idempotency_key),
        thread_id=thread.id,
        conversation_id=thread.conversation_id,
        number=get_next_request_number(transaction, thread.conversation_id),
        requester_id=get_form_recipient_id(thread) if spec.is_form else thread.requester_id,
        asker_ids=list_asker_user_ids(thread),
        created_at=transaction.now,
        next_timer_at=transaction.now + transaction.policy.request_expiry_seconds / 2,
    )
    if not has_possible_approver(transaction.policy, request):
        raise UserFacingError(
            "Not run: whoever asked for or changed this call cannot approve it, and no other approver is set."
        )
    request = apply_auto_approval(transaction, thread, request)
    insert_request(transaction, request)
    if request.status == "open":
        set_status(transaction, thread, "waiting")
        for thread_id in dict.fromkeys([thread.conversation_id, thread.id]):
            transaction.add_outbox_event(thread_id, "request", subject_id=request.id)
    return request


def consume_approval(transaction: Transaction, thread: Thread, spec: InputRequestSpec) -> InputRequest:
    """Return the request for a call that is about to start. An approval permits one start, recorded here."""
    request = get_or_create_request(transaction, thread, spec)
    while request.status == "approved" and request.call_started:
        repeat_spec = InputRequestSpec(
            kind="unknown",
            idempotency_key=f"{request.idempotency_key}+",
            tool_name=request.tool_name,
            args=request.args,
            approvers=request.approvers,
            allow_self_approval=request.allow_self_approval,
        )
        repeat_request = get_or_create_request(transaction, thread, repeat_spec)
        request = update_request(transaction, repeat_request, edited_args=request.edited_args)
    if request.status == "approved":
        return update_request(transaction, request, call_started=True)
    return request


def consume_approvals(
    transaction: Transaction, thread: Thread, approved: list[InputRequest]
) -> InputRequest | None:
    """For calls that can only start together. Return a request that blocks them, and then consume none."""
    requests = [
        consume_approval(
            transaction, thread, InputRequestSpec(kind="approval", idempotency_key=request.idempotency_key)
        )
        for request in approved
    ]
    blocking = [request for request in requests if request.status != "approved"]
    if not blocking:
        return None
    for request in requests:
        release_approval(transaction, thread, request)
    return min(blocking, key=lambda request: request.status == "open")


def release_approval(transaction: Transaction, thread: Thread, request: InputRequest) -> None:
    """The call paused cleanly, so its approval still holds."""
    update_request(transaction, request, call_started=False)


def close_request(
    transaction: Transaction, request: InputRequest, resolution: Resolution, user_id: str = "", **values: Any
) -> None:
    transaction.add_outbox_event(request.thread_id, "request_settled", subject_id=request.id)
    update_request(
        transaction, request, status=resolution, decided_by=user_id, decided_at=transaction.now, **values
    )


def withdraw_requests(transaction: Transaction, thread: Thread) -> None:
    for request in list_open_requests(transaction, thread):
        close_request(transaction, request, "withdrawn")
    for request in list_unresumed_requests(transaction, thread):
        update_request(transaction, request, interrupt_id="")


def _derive_request_id(thread: Thread, idempotency_key: str) -> str:
    seed = f"{thread.id} {idempotency_key}".encode(errors="replace")
    return hashlib.blake2s(seed, digest_size=10).hexdigest()
