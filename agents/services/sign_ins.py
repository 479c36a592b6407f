"""The input requests that wait for a person's sign-in, or for their consent to the use of their account."""

import secrets
import sys

from agents.core.entities import InputRequest, InputRequestSpec, Thread
from agents.core.errors import UserFacingError
from agents.core.oauth_entities import SHARED_USER_ID, SIGN_IN_PATH, Grant, OAuthClient, SignIn
from agents.db.input_requests import find_request, list_all_open_requests
from agents.db.oauth import find_client, insert_sign_in, replace_grant
from agents.db.transaction import Transaction
from agents.services.decisions import get_decidable_request, resolve_request

SIGN_IN_LIFETIME_SECONDS = 600  # of a link, and again of the authorization request that it starts


def build_sign_in_spec(
    key: str, server_name: str, user_id: str, *, scope: str, is_shared: bool
) -> InputRequestSpec:
    """`scope` is needed beyond the client's default."""
    return InputRequestSpec(
        kind="sign_in",
        idempotency_key=f"sign_in:{server_name}:{user_id}:{key}",
        tool_name=server_name,
        args={"scope": scope, "is_shared": is_shared},
        allowed_decisions=["reject"],
        approvers=[user_id],
    )


def build_consent_spec(thread: Thread, server_name: str, user_id: str) -> InputRequestSpec:
    """A consent holds until the turn ends, or until someone else steers it."""
    return InputRequestSpec(
        kind="consent",
        idempotency_key=f"consent:{server_name}:{thread.askers_version}",
        tool_name=server_name,
        approvers=[user_id],
    )


def create_request_link(transaction: Transaction, request_id: str, user_id: str, user_name: str) -> str:
    """Raise `UserFacingError` unless the sign-in request is open and waits for `user_id`."""
    request = get_decidable_request(transaction, request_id, user_id)
    if request.kind != "sign_in" or (client := find_client(transaction, request.tool_name)) is None:
        raise UserFacingError("That sign-in is no longer possible. Decline it, and ask me again.")
    return create_sign_in_link(
        transaction,
        client,
        SHARED_USER_ID if request.args["is_shared"] else user_id,
        user_name,
        scope=request.args["scope"],
        request_id=request.id,
    )


def create_sign_in_link(
    transaction: Transaction,
    client: OAuthClient,
    user_id: str,
    user_name: str = "",
    *,
    scope: str = "",
    request_id: str = "",
) -> str:
    scope = " ".join(dict.fromkeys([*client.default_scope.split(), *scope.split()]))
    sign_in = SignIn(client=client, user_id=user_id, user_name=user_name, scope=scope, request_id=request_id)
    token = secrets.token_hex(24)
    insert_sign_in(transaction, token, sign_in, SIGN_IN_LIFETIME_SECONDS)
    return f"{client.redirect_uri.rpartition('/oauth/')[0]}{SIGN_IN_PATH}?token={token}"


def find_open_request(transaction: Transaction, request_id: str) -> InputRequest | None:
    """In a write transaction, also lock its conversation."""
    if request := find_request(transaction, request_id):
        transaction.find_thread(request.thread_id)
        request = find_request(transaction, request_id)
    return request if request and request.status == "open" else None


def store_new_grant(transaction: Transaction, grant: Grant) -> None:
    """Also resume all the work that waits for `grant`."""
    requests = [
        request
        for request in list_all_open_requests(transaction, grant.user_id or None, limit=sys.maxsize)
        if request.kind == "sign_in"
        and request.tool_name == grant.client.server_name
        and grant.user_id == (SHARED_USER_ID if request.args["is_shared"] else request.approvers[0])
    ]
    # Conversations are locked in one order, and before the grant, as a run locks them.
    for listed_request in sorted(requests, key=lambda request: request.conversation_id):
        if request := find_open_request(transaction, listed_request.id):
            thread = transaction.get_thread(request.thread_id)
            resolve_request(transaction, thread, request, "answered", request.approvers[0])
    replace_grant(transaction, grant)


def decline_sign_in(transaction: Transaction, sign_in: SignIn) -> None:
    if request := find_open_request(transaction, sign_in.request_id):
        thread = transaction.get_thread(request.thread_id)
        resolve_request(transaction, thread, request, "rejected", request.approvers[0])
