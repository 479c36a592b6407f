"""One MCP session, from connect to disconnect."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from cachetools import TTLCache
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from agents.core.errors import UpstreamError
from agents.oauth.challenges import AccessDeniedError
from agents.tools.mcp.catalog import ServerListing
from agents.tools.mcp.config import McpServerConfig
from agents.tools.mcp.errors import (
    create_log_suppressing_context,
    find_denial,
    format_server_error,
    suppress_library_logs,
)
from agents.tools.mcp.interaction import RequestInteraction
from agents.tools.mcp.pending_request import PendingRequest, current_request
from agents.tools.mcp.transport import StderrBuffer, open_transport

if TYPE_CHECKING:
    from agents.tools.mcp.connection_manager import McpTimeouts

CLOSE_TIMEOUT_SECONDS = 6  # the library waits 2 seconds for the subprocess, and 2 more after SIGTERM
NOT_EXECUTED_ERROR_CODES = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
UNKNOWN_OUTCOME_MESSAGE = "The call may have taken effect, and was not repeated. Check before trying again."
# A URL elicitation's link is for one person, and must not be posted in a shared thread.
ELICITATION_CAPABILITY = types.ElicitationCapability(form=types.FormElicitationCapability())

type ListingHandler = Callable[[ServerListing], Awaitable[None]]


class McpSession:
    def __init__(self, config: McpServerConfig, timeouts: McpTimeouts) -> None:
        self.denial: AccessDeniedError | None = None  # if that is what ended the session
        self._config = config
        self._timeouts = timeouts
        self._client: Client | None = None
        self._pending_requests: set[PendingRequest] = set()
        # By thread id. A server may ignore a cancellation, and then ask a question for that request.
        self._cancelled_requests: TTLCache[str, None] = TTLCache(math.inf, timeouts.call_tool)
        self._unlisted_names: set[str] = set()  # declared at connect, and in no listing since
        self._health_check_requested = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self._client is not None

    async def run_until_disconnected(self, on_listing: ListingHandler) -> str:
        """Connect, pass each listing to `on_listing`, and return the reason once the connection ends."""
        suppress_library_logs()
        stderr = StderrBuffer()
        transport = open_transport(self._config, stderr, on_disconnect=self._health_check_requested.set)
        # The newer protocol versions have no SSE transport.
        mode = "legacy" if self._config.type == "sse" else "auto"
        try:
            async with (
                asyncio.timeout(self._timeouts.connect) as deadline,
                Client(
                    transport,
                    mode=mode,
                    message_handler=self._handle_message,
                    elicitation_callback=self._handle_elicitation,
                    elicitation_capabilities=ELICITATION_CAPABILITY,
                    cache=None,
                ) as client,
            ):
                try:
                    self._unlisted_names = await _list_declared_names(client)
                    await on_listing(await self._fetch_listing(client))
                    deadline.reschedule(None)
                    suppress_library_logs()  # again, for the loggers that connecting has created
                    self._client = client
                    await self._run_health_checks(client, on_listing)
                finally:
                    self._client = None
                    for request in self._pending_requests:
                        request.task.cancel()
                    if not deadline.expired():
                        deadline.reschedule(asyncio.get_running_loop().time() + CLOSE_TIMEOUT_SECONDS)
        except Exception as error:
            self.denial = find_denial(error)
            return format_server_error(error, self._config, stderr.text)
        return "the connection was lost"

    async def send_request[T](
        self, operation: Callable[[Client], Awaitable[T]], interaction: RequestInteraction
    ) -> T:
        """Run `operation` once. Raises `UserFacingError`, which says whether it may have taken effect."""
        client, timeout = self._client, self._timeouts.call_tool
        assert client

        async def run_operation() -> T:
            with current_request.set(request):
                return await operation(client)

        call = asyncio.create_task(run_operation(), context=create_log_suppressing_context())
        request = PendingRequest(call, interaction)
        self._pending_requests.add(request)
        try:
            await asyncio.wait([call], timeout=timeout)
        finally:
            self._pending_requests.discard(request)
            is_timed_out = call.cancel()
            if is_timed_out:  # or its run was cancelled
                self._cancelled_requests[interaction.thread_id] = None
        if request.denial:
            raise request.denial
        if is_timed_out:
            cause = (
                "Nobody answered the server's question"
                if interaction.open_form_count
                else "The server did not answer"
            )
            raise UpstreamError(f"{cause} in {timeout:g} seconds. {UNKNOWN_OUTCOME_MESSAGE}")
        if call.cancelled():
            raise UpstreamError(f"The connection to the server was lost. {UNKNOWN_OUTCOME_MESSAGE}")
        if error := call.exception():
            self._health_check_requested.set()
            cause = format_server_error(error, self._config)
            # Any other error may have occurred after the tool executed.
            if (
                isinstance(error, SessionNotFoundError)
                or getattr(error, "code", None) in NOT_EXECUTED_ERROR_CODES
            ):
                raise UpstreamError(f"The server refused the call: {cause}")
            raise UpstreamError(f"The call failed: {cause}. {UNKNOWN_OUTCOME_MESSAGE}")
        return call.result()

    async def _run_health_checks(self, client: Client, on_listing: ListingHandler) -> None:
        """Poll `tools/list`, which unlike `ping` exists in every protocol version."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._health_check_requested.wait(), self._timeouts.health_check_interval
                )
            self._health_check_requested.clear()
            try:
                await on_listing(
                    await asyncio.wait_for(self._fetch_listing(client), self._timeouts.list_tools)
                )
            except TimeoutError, ConnectionClosedError:
                # Many servers block while a tool runs, and a pending call detects a disconnect itself.
                if not self._pending_requests:
                    raise
            except SessionNotFoundError:
                raise
            except MCPError:  # an error response shows that the server is alive
                continue

    async def _fetch_listing(self, client: Client) -> ServerListing:
        tools = {tool.name: tool for tool in await _list_tools(client)}
        self._unlisted_names -= tools.keys()
        return ServerListing(
            tools=tools,
            instructions=(client.instructions or "").strip(),
            has_resources=client.server_capabilities.resources is not None,
            dropped_names=frozenset(self._unlisted_names),
        )

    async def _handle_elicitation(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        assert isinstance(params, types.ElicitRequestFormParams)
        request = current_request.get(None) or self._infer_asking_request()
        if request is None:
            message = "The question was not asked, because it is unclear whose call it belongs to."
            return types.ErrorData(code=types.INVALID_REQUEST, message=message)
        try:
            response = await request.interaction.ask_form(params.message, params.requested_schema)
        except ValidationError:
            return types.ErrorData(code=types.INVALID_PARAMS, message="requestedSchema is not a flat form.")
        return types.ElicitResult(action=response.action, content=response.content)

    def _infer_asking_request(self) -> PendingRequest | None:
        """Over stdio and SSE, an older server's question does not identify the request that caused it.

        Return None unless all the requests that could have caused it belong to one thread.
        """
        thread_ids = {request.interaction.thread_id for request in self._pending_requests}
        if len(thread_ids.union(self._cancelled_requests)) > 1:
            return None
        return next(iter(self._pending_requests), None)

    async def _handle_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._health_check_requested.set()


async def _list_declared_names(client: Client) -> set[str]:
    """Includes the tools that `list_tools` drops, as the newer protocol versions require."""
    names: set[str] = set()
    cursor = None
    while client.server_capabilities.tools and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
        request = types.ListToolsRequest(params=types.PaginatedRequestParams(cursor=cursor))
        page = await client.session.send_request(request, types.ListToolsResult)
        names.update(tool.name for tool in page.tools)
        if not (cursor := page.next_cursor):
            break
    return names


async def _list_tools(client: Client) -> list[types.Tool]:
    if not client.server_capabilities.tools:
        return []
    page = await client.list_tools()
    tools = page.tools
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools
