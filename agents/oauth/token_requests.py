"""Requests to the token and revocation endpoints."""

import base64
import logging
import time
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from agents.core.errors import UpstreamError
from agents.core.oauth_entities import Grant, OAuthClient, SignIn
from agents.oauth.http_client import JsonResponse, fetch_json

log = logging.getLogger(__name__)

_EXPIRY_MARGIN_SECONDS = 60
_TRANSIENT_ERROR_CODES = ("", "server_error", "slow_down", "temporarily_unavailable")


class TokenRefusedError(UpstreamError):
    """The authorization server will never accept this code or refresh token."""

    def __init__(self, error_code: str) -> None:
        super().__init__(f"The authorization server refused the token request ({error_code}).")
        self.is_client_unknown = error_code == "invalid_client"


async def exchange_code(sign_in: SignIn, code: str) -> Grant:
    grant = Grant(
        client=sign_in.client,
        user_id=sign_in.user_id,
        scope=sign_in.scope,
        access_token="",
        refresh_token="",
        refresh_at=None,
    )
    return await _request_tokens(
        grant,
        grant_type="authorization_code",
        code=code,
        code_verifier=sign_in.code_verifier,
        redirect_uri=sign_in.client.redirect_uri,
    )


async def refresh_tokens(grant: Grant) -> Grant:
    """The caller must hold the grant's refresh lease."""
    return await _request_tokens(grant, grant_type="refresh_token", refresh_token=grant.refresh_token)


async def revoke_tokens(grant: Grant) -> None:
    """Logs a failure: the grant is already deleted, and its tokens expire."""
    client = grant.client
    if not client.revocation_endpoint:
        return
    tokens_by_hint = {"refresh_token": grant.refresh_token, "access_token": grant.access_token}
    for hint, token in tokens_by_hint.items():
        if not token:
            continue
        try:
            response = await _post_form(client, client.revocation_endpoint, token=token, token_type_hint=hint)
            if response.status >= 300:
                raise UpstreamError(response.describe_failure())
        except UpstreamError as error:
            log.warning("Cannot revoke the %s of MCP server %r: %s", hint, client.server_name, error)


async def _request_tokens(grant: Grant, **form: str) -> Grant:
    """Return `grant` with the new tokens."""
    client = grant.client
    response = await _post_form(client, client.token_endpoint, resource=client.resource, **form)
    # Some servers report an error with status 200.
    if response.status in (200, 400, 401, 403) and response.error_code not in _TRANSIENT_ERROR_CODES:
        raise TokenRefusedError(response.error_code)
    access_token = response.body.get("access_token")
    if response.status != 200 or not _is_header_value(access_token):
        raise UpstreamError(f"The authorization server issued no token ({response.describe_failure()}).")
    return replace(
        grant,
        access_token=str(access_token),
        refresh_token=str(response.body.get("refresh_token") or grant.refresh_token),
        refresh_at=_compute_refresh_time(response.body.get("expires_in")),
    )


def _is_header_value(value: object) -> bool:
    return isinstance(value, str) and bool(value) and value.isascii() and value.isprintable()


def _compute_refresh_time(expires_in: object) -> float | None:
    with suppress(ValueError):
        if (seconds := float(str(expires_in))) > 0:
            return time.time() + seconds - min(_EXPIRY_MARGIN_SECONDS, seconds / 2)
    return None


async def _post_form(client: OAuthClient, url: str, **form: str) -> JsonResponse:
    headers = {}
    if client.auth_method == "client_secret_basic":
        credentials = f"{quote(client.client_id, safe='')}:{quote(client.client_secret, safe='')}"
        headers["Authorization"] = f"Basic {base64.b64encode(credentials.encode()).decode()}"
    else:
        form["client_id"] = client.client_id
    if client.auth_method == "client_secret_post":
        form["client_secret"] = client.client_secret
    return await fetch_json("POST", url, headers, data=form)
