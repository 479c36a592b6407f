"""The steps of a sign-in that a browser drives. Any process can take any step."""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Mapping
from dataclasses import replace

from yarl import URL

from agents.core.errors import NotFoundError, PermissionDeniedError, UpstreamError
from agents.core.oauth_entities import SignIn
from agents.db.database import Database
from agents.db.oauth import delete_client, find_sign_in, insert_sign_in, take_sign_in
from agents.db.transaction import Transaction
from agents.oauth.http_client import parse_error_code
from agents.oauth.token_requests import TokenRefusedError, exchange_code
from agents.services.sign_ins import (
    SIGN_IN_LIFETIME_SECONDS,
    decline_sign_in,
    find_open_request,
    store_new_grant,
)

_STATE_PREFIX = "state:"  # so that a link's token is never accepted as a `state`
_EXPIRED = "This link has expired or was already used."


def get_link_sign_in(transaction: Transaction, link_token: str) -> SignIn:
    """Does not use up the link, which a preview or a virus scanner may open first."""
    sign_in = find_sign_in(transaction, link_token)
    if sign_in is None or sign_in.code_verifier:
        raise NotFoundError(_EXPIRED)
    if sign_in.request_id and not find_open_request(transaction, sign_in.request_id):
        raise NotFoundError("Nothing is waiting for this sign-in any more.")
    return sign_in


def start_authorization(transaction: Transaction, link_token: str, browser_id: str) -> str:
    """Use up the link, and return the URL of the authorization request."""
    sign_in = get_link_sign_in(transaction, link_token)
    if take_sign_in(transaction, link_token) is None:
        raise NotFoundError(_EXPIRED)
    state, code_verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    sign_in = replace(sign_in, code_verifier=code_verifier, browser_id=browser_id)
    insert_sign_in(transaction, _STATE_PREFIX + state, sign_in, SIGN_IN_LIFETIME_SECONDS)
    client = sign_in.client
    code_challenge = base64.urlsafe_b64encode(hashlib.sha256(code_verifier.encode()).digest())
    parameters = {
        "response_type": "code",
        "client_id": client.client_id,
        "redirect_uri": client.redirect_uri,
        "resource": client.resource,
        "state": state,
        "code_challenge": code_challenge.decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    if sign_in.scope:
        parameters["scope"] = sign_in.scope
    return str(URL(client.authorization_endpoint).update_query(parameters))


async def complete_authorization(
    database: Database, parameters: Mapping[str, str], browser_id: str
) -> SignIn:
    """Handle the callback's `parameters`. Raises `UserFacingError` unless a grant was stored."""
    sign_in = await database.write(take_sign_in, _STATE_PREFIX + parameters.get("state", ""))
    if sign_in is None:
        raise NotFoundError("This sign-in has expired or was already completed.")
    # Otherwise someone could send their authorization URL to a colleague, and get the colleague's account.
    if not hmac.compare_digest(browser_id.encode(errors="replace"), sign_in.browser_id.encode()):
        raise PermissionDeniedError("This sign-in was started in another browser, so nothing was connected.")
    client, issuer = sign_in.client, parameters.get("iss")
    if issuer != client.issuer and (issuer is not None or client.requires_issuer_parameter):
        raise PermissionDeniedError("The answer came from the wrong server, so nothing was connected.")
    if parameters.get("error") == "access_denied":
        await database.write(decline_sign_in, sign_in)
        raise PermissionDeniedError("Access was declined, so nothing was connected.")
    if not (code := parameters.get("code")):
        error_code = parse_error_code(parameters.get("error")) or "no reason given"
        raise UpstreamError(f"{client.server_name} refused the sign-in ({error_code}).")
    try:
        grant = await exchange_code(sign_in, code)
    except TokenRefusedError as error:
        if error.is_client_unknown and client.registered_at:
            await database.write(delete_client, client.server_name)
        raise
    await database.write(store_new_grant, grant)
    return sign_in
