"""The fake Slack server: routes, lifecycle and fault injection."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Self

from aiohttp import web
from aiohttp.typedefs import Handler

from sidethread.fake_slack.block_errors import validate_blocks
from sidethread.fake_slack.conversations import ConversationsApi
from sidethread.fake_slack.faults import BlockedCall, InjectedFailure
from sidethread.fake_slack.organization import list_teams, list_user_groups
from sidethread.fake_slack.search import SearchApi
from sidethread.fake_slack.user_actions import UserActions
from sidethread.fake_slack.web_api import MethodHandler, WebApi

HOST = "127.0.0.1"
MAX_UPLOAD_BYTES = 1 << 30


class FakeSlack(UserActions):
    """Use as `async with FakeSlack() as slack`, and give `slack.api_url` to the SDK as its `base_url`."""

    def __init__(
        self,
        rate_limits: bool = False,
        agent_features: bool = True,
        retry_delays: Sequence[float] = (0, 60, 300),
        ack_timeout: float = 3.0,
        port: int = 0,
    ) -> None:
        super().__init__(retry_delays, ack_timeout)
        self.rate_limits = rate_limits
        self.agent_features = agent_features
        self._port = port
        self._api = WebApi(self, self._build_method_table())
        self.app = web.Application(client_max_size=MAX_UPLOAD_BYTES)
        self.app.add_routes(
            [
                web.get("/api/{method}", self._api.handle_request),
                web.post("/api/{method}", self._api.handle_request),
                web.get("/link", self._wrap_handler(self._transport.handle_socket)),
                web.post("/respond/{interaction}", self._wrap_handler(self._views.receive_response)),
                web.post("/upload/{file}", self._wrap_handler(self._files_api.receive_upload)),
                web.get(
                    "/files-pri/{file}/{name:.*}",
                    self._wrap_handler(self._files_api.download_file, accepts_token=True),
                ),
                web.get("/external/{file}/{name:.*}", self._wrap_handler(self._files_api.serve_file)),
            ]
        )

    def _build_method_table(self) -> dict[str, MethodHandler]:
        chat, streams, files, views = self._chat, self._streams, self._files_api, self._views
        conversations = ConversationsApi(self)
        return {
            "agents.sessions.rename": chat.rename_session,
            "agents.sessions.setStatus": chat.set_status,
            "apps.connections.open": lambda _: {"url": self._transport.issue_socket_url()},
            "assistant.search.context": SearchApi(self).search_context,
            "auth.teams.list": partial(list_teams, self),
            "auth.test": conversations.auth_test,
            "blocks.validate": partial(validate_blocks, self),
            "canvases.getContent": files.get_canvas_content,
            "chat.appendStream": streams.append_stream,
            "chat.delete": chat.delete_message,
            "chat.getPermalink": chat.get_permalink,
            "chat.postEphemeral": chat.post_ephemeral,
            "chat.postMessage": chat.post_message,
            "chat.startStream": streams.start_stream,
            "chat.stopStream": streams.stop_stream,
            "chat.update": chat.update_message,
            "conversations.history": conversations.get_history,
            "conversations.info": conversations.get_info,
            "conversations.members": conversations.list_members,
            "conversations.open": conversations.open_conversation,
            "conversations.replies": conversations.get_replies,
            "files.completeUploadExternal": files.complete_upload,
            "files.getUploadURLExternal": files.get_upload_url,
            "files.info": files.get_info,
            "reactions.add": chat.add_reaction,
            "reactions.remove": chat.remove_reaction,
            "usergroups.list": partial(list_user_groups, self),
            "users.conversations": conversations.list_user_conversations,
            "users.info": conversations.get_user_info,
            "users.list": conversations.list_users,
            "views.open": views.open_view,
            "views.publish": views.publish_view,
            "views.update": views.update_view,
        }

    def _wrap_handler(self, handler: Handler, accepts_token: bool = False) -> Handler:
        """Wrap `handler` to record a leaked bot token as a violation, and to respond 503 while `is_down`."""

        async def handle_request(request: web.Request) -> web.StreamResponse:
            request_data = request.path_qs + (
                "" if accepts_token else request.headers.get("Authorization", "")
            )
            if self.bot_token in request_data:
                self.violations.append(f"The bot token was sent to {request.path}")
            if self.is_down:
                raise web.HTTPServiceUnavailable
            return await handler(request)

        return handle_request

    @property
    def api_url(self) -> str:
        return f"{self.url}/api/"

    async def __aenter__(self) -> Self:
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.2)
        await self._runner.setup()
        for port in (self._port, 0):
            await web.TCPSite(self._runner, HOST, port, backlog=1024).start()
        self.url, self.external_url = (f"http://{host}:{port}" for host, port in self._runner.addresses)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.is_down, self.echo = True, False
        for release in self._api.blocked_calls:
            release()
        await self.drop_sockets()
        await self._runner.cleanup()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._transport.close()

    async def wait_for_connections(self, count: int = 1) -> None:
        """Wait until there are at least `count` Socket Mode connections."""
        await self.wait_until(
            lambda: self.connection_count >= count, timeout=30, description=f"{count} connection(s)"
        )

    @property
    def connection_count(self) -> int:
        return len(self._transport.sockets)

    def inject_failure(
        self,
        method: str,
        error: str,
        times: int | None = 1,
        channel: str | None = None,
        stored: bool = False,
        retry_after: int = 1,
    ) -> None:
        """Make `method` return the Slack error code `error`, or abort the connection if it is "disconnect".

        With `stored`, the call takes effect first. With `times=None`, it fails until `clear_failures`.
        """
        self._api.failures.append(InjectedFailure(method, channel, stored, times, error, retry_after))

    def clear_failures(self) -> None:
        """Remove every failure added by `inject_failure`."""
        self._api.failures.clear()

    def block_call(self, method: str, channel: str | None = None, stored: bool = False) -> BlockedCall:
        """Block the next call of `method` before it takes effect or, with `stored`, after."""
        blocked_call = BlockedCall(method, channel, stored, times=1)
        self._api.blocked_calls.append(blocked_call)
        return blocked_call

    async def drop_sockets(self) -> None:
        """Close every Socket Mode connection. Set `is_down` first to prevent reconnection."""
        await self._transport.drop_sockets()

    async def refresh_sockets(self) -> None:
        """Ask the app to replace each Socket Mode connection, as Slack does every few hours."""
        await self._transport.refresh_sockets()

    def expire_socket_urls(self) -> None:
        """Refuse the Socket Mode URLs that have been issued and not yet used."""
        self._transport.tickets.clear()

    def expire_streams(self) -> None:
        self._streams.end_streams()
