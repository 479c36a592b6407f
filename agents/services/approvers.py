"""Who may decide a request, and which later calls their "Allow for this task" covers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agents.core.entities import InboxMessage, InputRequest, Thread
from agents.core.policy import RuntimePolicy
from agents.db.input_requests import list_all_open_requests, list_thread_requests, update_request
from agents.db.transaction import Transaction


def get_approver_ids(policy: RuntimePolicy, request: InputRequest) -> frozenset[str]:
    """Return the users who may decide `request`."""
    if request.is_form:
        return frozenset({request.requester_id})
    if request.kind == "question":
        return policy.approvers | {request.requester_id}
    if request.approvers:
        user_ids = frozenset(request.approvers).difference(request.group_ids).union(request.group_member_ids)
    else:
        user_ids = policy.approvers or frozenset({request.requester_id})
    return user_ids if request.allow_self_approval else user_ids - {request.requester_id, *request.asker_ids}


def has_possible_approver(policy: RuntimePolicy, request: InputRequest) -> bool:
    """A group counts, because its members can change while `request` is open."""
    return bool(request.group_ids or get_approver_ids(policy, request))


def list_decidable_requests(transaction: Transaction, user_id: str, limit: int) -> list[InputRequest]:
    policy = transaction.policy
    requests = list_all_open_requests(transaction, None if user_id in policy.approvers else user_id, limit)
    return [request for request in requests if user_id in get_approver_ids(policy, request)]


def store_group_members(
    transaction: Transaction, request: InputRequest, member_ids_by_group: Mapping[str, Sequence[str]]
) -> InputRequest:
    """A group that `member_ids_by_group` lacks has no members."""
    transaction.find_thread(request.thread_id)  # locks its conversation
    member_ids = {user_id for group in request.group_ids for user_id in member_ids_by_group.get(group, ())}
    return update_request(transaction, request, group_member_ids=sorted(member_ids))


def is_within_disclosure_scope(request: InputRequest, allowed: InputRequest | None) -> bool:
    """Return whether `request` could send out only the private data that `allowed` could."""
    return set(request.disclosure_scope).issubset(allowed.disclosure_scope if allowed else ())


def apply_auto_approval(transaction: Transaction, thread: Thread, request: InputRequest) -> InputRequest:
    """Return the new `request` as approved, if whoever allowed its tool for `thread` may decide it too."""
    approver_id = thread.auto_approved_tools.get(request.tool_name)
    if not (approver_id and request.kind == "approval" and "approve" in request.allowed_decisions):
        return request
    allowed = _find_allowed_request(transaction, thread, request.tool_name)
    if not is_within_disclosure_scope(request, allowed):
        return request
    has_same_groups = allowed and allowed.group_ids == request.group_ids
    approved = replace(
        request,
        status="approved",
        decided_by=approver_id,
        decided_at=transaction.now,
        is_auto_approved=True,
        group_member_ids=allowed.group_member_ids if allowed and has_same_groups else [],
    )
    return approved if approver_id in get_approver_ids(transaction.policy, approved) else request


def revoke_auto_approvals(transaction: Transaction, thread: Thread, messages: Iterable[InboxMessage]) -> None:
    """Revoke a tool's if one of `messages` steers the task and is from somebody who may not approve it."""
    author_ids = {message.author_id for message in messages if message.triggers_run and message.author_id}
    if not author_ids:
        return
    thread.auto_approved_tools = {
        tool_name: approver_id
        for tool_name, approver_id in thread.auto_approved_tools.items()
        if (allowed := _find_allowed_request(transaction, thread, tool_name))
        and author_ids <= get_approver_ids(transaction.policy, allowed)
    }


def _find_allowed_request(transaction: Transaction, thread: Thread, tool_name: str) -> InputRequest | None:
    """Return the latest request that "Allow for this task" approved."""
    requests = reversed(list_thread_requests(transaction, thread.id))
    return next((item for item in requests if item.tool_name == tool_name and item.is_auto_approved), None)
