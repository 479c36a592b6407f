"""Checks the Slack tokens, the granted scopes, the views and the event transport."""

from collections.abc import AsyncIterator

import aiohttp
from slack_sdk.errors import SlackApiError
from yarl import URL

from agents.core.errors import ConfigurationError
from agents.core.redaction import format_error
from bot.manifest import EVENTS_PATH, OPTIONAL_SCOPES, SCOPES
from bot.slack.auth import fetch_bot_identity, fetch_socket_url
from bot.slack.client import SlackClient, create_http_session
from sidethread.doctor.check_result import CheckResult, run_check
from sidethread.doctor.views import check_views
from sidethread.settings import Settings

SCOPE_FIX = "Add to its bot token scopes under OAuth & Permissions, then reinstall it."


async def check_slack(settings: Settings) -> AsyncIterator[CheckResult]:
    try:
        settings.validate_for_role("run")
    except ConfigurationError as error:
        yield CheckResult("FAIL", "Slack", str(error))
    async with create_http_session() as session:
        client = SlackClient(settings.slack_bot_token or "", settings.api_url, session)
        if settings.slack_bot_token:
            token_result = await run_check("Bot token", _check_bot_token(client))
            yield token_result
            if token_result.status == "ok":
                yield await _check_scopes(client)
                async for result in check_views(client):
                    yield result
        if settings.slack_app_token:
            yield await run_check("Socket Mode", _check_socket_mode(client, settings.slack_app_token))
        elif settings.slack_signing_secret and settings.port:
            yield CheckResult(
                "warn",
                "HTTP",
                f"Only Slack can test the signing secret. With the bot running, verify {EVENTS_PATH} on port "
                f"{settings.port}, by its public address, under Event Subscriptions.",
            )


async def _check_bot_token(client: SlackClient) -> str:
    identity = await fetch_bot_identity(client)
    return f"The bot is {identity.user_id} at {identity.workspace_url}"


async def fetch_granted_scopes(client: SlackClient) -> set[str]:
    try:
        # Slack reports the granted scopes only in a response header.
        headers = (await client.web_client.auth_test()).headers
    except SlackApiError, aiohttp.ClientError, TimeoutError:
        raise ConfigurationError("Slack stopped answering. Try again.") from None
    return {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}


async def _check_scopes(client: SlackClient) -> CheckResult:
    try:
        granted_scopes = await fetch_granted_scopes(client)
    except ConfigurationError as error:
        return CheckResult("FAIL", "Scopes", str(error))
    if missing_scopes := [scope for scope in SCOPES if scope not in granted_scopes]:
        return CheckResult("FAIL", "Scopes", f"The app lacks {', '.join(missing_scopes)}. {SCOPE_FIX}")
    additions = [
        f"{scope} for {use}" for scope, use in OPTIONAL_SCOPES.items() if scope not in granted_scopes
    ]
    if additions:
        return CheckResult("warn", "Scopes", f"The app works, but lacks {', '.join(additions)}. {SCOPE_FIX}")
    return CheckResult("ok", "Scopes", f"All {len(SCOPES) + len(OPTIONAL_SCOPES)} are granted.")


async def _check_socket_mode(client: SlackClient, app_token: str) -> str:
    """Open no WebSocket, because Slack would route some of a running bot's events to it."""
    url = URL(await fetch_socket_url(client, app_token))
    origin = url.origin().with_scheme("https" if url.scheme == "wss" else "http")
    try:
        async with client.session.head(origin, proxy=client.web_client.proxy):
            return f"Slack accepts the app token, and {origin.host} answers."
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ConfigurationError(
            f"{origin} cannot be reached. Allow it in your firewall. {format_error(error)}"
        ) from None
