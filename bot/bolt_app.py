"""Configures Bolt, and connects it through Socket Mode or HTTP."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import (
    ClientConnectionResetError,
    ClientHandlerType,
    ClientRequest,
    ClientResponse,
    ClientSession,
    ClientTimeout,
    web,
)
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from bot.listeners import actions, events, shortcut, slash_command
from bot.listeners.context import ListenerContext
from bot.slack.auth import SlackCredentials, fetch_socket_url
from bot.slack.client import SlackClient
from bot.slack.types import Json

log = logging.getLogger(__name__)

_HANDSHAKE_TIMEOUT = ClientTimeout(total=10)


class _SocketModeHandler(AsyncSocketModeHandler):
    async def handle(self, client: SocketModeClient, req: SocketModeRequest) -> None:  # type: ignore[override]
        try:
            await super().handle(client, req)
        except ClientConnectionResetError:
            # Routine at a shutdown or a refresh. Slack sends the event again, and it counts once.
            log.info("The socket closed before an ack: envelope=%s", req.envelope_id)


def create_bolt_app(context: ListenerContext, credentials: SlackCredentials) -> AsyncApp:
    client, identity = context.installation.client, context.installation.identity
    authorization = AuthorizeResult(
        enterprise_id=identity.enterprise_id,
        team_id=identity.team_id,
        bot_token=credentials.bot_token,
        bot_id=identity.bot_id,
        bot_user_id=identity.user_id,
    )

    async def get_authorization() -> AuthorizeResult:
        return authorization

    app = AsyncApp(
        # At each event Bolt copies `logger`'s level to the logger of this name, so it must not be ours.
        name="slack_bolt.app",
        logger=logging.getLogger("slack_bolt"),
        # Given a token, Bolt would test it at the first event, and ack and drop that event on a failure.
        client=AsyncWebClient(base_url=credentials.api_url, session=client.session),
        authorize=get_authorization,
        signing_secret=credentials.signing_secret,
        request_verification_enabled=credentials.app_token is None,
        # By default Bolt acks an event before its listener has stored it.
        process_before_response=True,
        # The parser drops the bot's own messages, but the listener needs their deletion events.
        ignoring_self_events_enabled=False,
        attaching_conversation_kwargs_enabled=False,
    )
    app.client.proxy = client.web_client.proxy
    events.register_listeners(app, context)
    actions.register_listeners(app, context)
    shortcut.register_listeners(app, context)
    slash_command.register_listeners(app, context)
    return app


async def dispatch_http_request(app: AsyncApp, request: web.Request) -> web.Response:
    return await to_aiohttp_response(await app.async_dispatch(await to_bolt_request(request)))


@asynccontextmanager
async def connect_socket_mode(
    app: AsyncApp, client: SlackClient, app_token: str, on_connect: Callable[[], None]
) -> AsyncIterator[AsyncSocketModeHandler]:
    """Call `on_connect` after every connection, including a reconnection."""
    socket_url = await fetch_socket_url(client, app_token)  # the SDK would retry an invalid token for ever
    handler = _SocketModeHandler(app, app_token, ping_interval=5)
    handler.client.wss_uri = socket_url
    handler.client.proxy = client.web_client.proxy

    async def discard_url(request: ClientRequest, send_request: ClientHandlerType) -> ClientResponse:
        """A URL is valid once. The SDK would retry a refused one for ever, but fetches one if it has none."""
        handler.client.wss_uri = None
        return await send_request(request)

    await handler.client.aiohttp_client_session.close()
    handler.client.aiohttp_client_session = ClientSession(
        timeout=_HANDSHAKE_TIMEOUT, middlewares=[discard_url]
    )

    async def handle_frame(_client: object, frame: Json, _raw_frame: object) -> None:
        if frame.get("type") == "hello":
            on_connect()

    handler.client.message_listeners.append(handle_frame)
    try:
        await handler.connect_async()  # type: ignore[no-untyped-call]
        yield handler
    finally:
        await handler.close_async()  # type: ignore[no-untyped-call]
