"""Connect to each MCP server, reconnect after a failure, and cache its tool list."""

import asyncio
import importlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from langchain_core.tools import BaseTool

from agents.core.errors import UpstreamError
from agents.core.retry import call_with_retry
from agents.tools.mcp.catalog import CatalogBuilder, ServerCatalog, ServerListing
from agents.tools.mcp.config import McpServerConfig
from agents.tools.mcp.interaction import RequestInteraction
from agents.tools.mcp.oauth_connection import OAuthConnection

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

    from agents.tools.mcp.session import McpSession

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class McpTimeouts:
    """Timeouts and intervals, in seconds."""

    connect: float = 60  # `npx` and `uvx` may have to download the server
    call_tool: float = 600
    list_tools: float = 30
    health_check_interval: float = 15
    initial_backoff: float = 0.5
    max_backoff: float = 30


class McpConnectionManager:
    """Maintains the connections in background tasks while entered. An outage affects only that server."""

    def __init__(
        self,
        configs: Mapping[str, McpServerConfig],
        timeouts: McpTimeouts | None = None,
        *,
        reserved_names: Collection[str] = (),
    ) -> None:
        """`reserved_names` are those of other tools, which no MCP tool may have."""
        timeouts = timeouts or McpTimeouts()
        self._connections: dict[str, _McpConnection] = {}
        self.oauth_connections: dict[str, OAuthConnection] = {}
        for name, config in configs.items():
            catalog_builder = CatalogBuilder(
                server_name=name,
                config=config,
                all_server_names=configs.keys(),
                reserved_names=reserved_names,
                call_tool=partial(self._call_tool, name),
            )
            if config.oauth:
                self.oauth_connections[name] = OAuthConnection(catalog_builder, timeouts)
            else:
                self._connections[name] = _McpConnection(catalog_builder, timeouts)
        self._all_connections = self._connections | self.oauth_connections

    async def __aenter__(self) -> Self:
        for connection in self._all_connections.values():
            connection.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(connection.stop() for connection in self._all_connections.values()))

    async def wait_for_first_attempts(self, timeout: float) -> None:
        """Wait until each server's first connection attempt ends. Returns normally after `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for connection in self._connections.values():
                    await connection.first_attempt_done.wait()

    def get_tools(self, server_names: Sequence[str]) -> list[BaseTool]:
        """Return the tools of `server_names`. For a disconnected server, that is its last tool list."""
        return [
            tool for name in dict.fromkeys(server_names) for tool in self.get_catalog(name).tools.values()
        ]

    def get_catalog(self, server_name: str) -> ServerCatalog:
        """It is empty for a server with OAuth, whose catalog depends on who asks."""
        if server_name in self.oauth_connections:
            return ServerCatalog()
        return self._connections[server_name].catalog

    async def send_request[T](
        self, server_name: str, tool_name: str, operation: Callable[[Client], Awaitable[T]]
    ) -> T:
        """Run `operation` on behalf of the tool `tool_name`. Raises `UserFacingError` if it fails."""
        interaction = RequestInteraction(server_name, tool_name)
        return await self._all_connections[server_name].send_request(operation, interaction)

    def get_errors(self) -> dict[str, str]:
        """Map the name of each disconnected server to the cause."""
        return {name: connection.error for name, connection in self._connections.items() if connection.error}

    async def _call_tool(
        self, server_name: str, tool_name: str, mcp_name: str, arguments: dict[str, Any]
    ) -> CallToolResult:
        interaction = RequestInteraction(server_name, tool_name)
        return await self._all_connections[server_name].send_request(
            lambda client: client.call_tool(
                mcp_name, arguments, progress_callback=interaction.report_progress
            ),
            interaction,
        )


class _EarlyDisconnectError(Exception):
    """A session ended within `max_backoff` seconds, which counts as a failed connection attempt."""


class _McpConnection:
    """The connection to one server, across consecutive sessions."""

    def __init__(self, catalog_builder: CatalogBuilder, timeouts: McpTimeouts) -> None:
        self.catalog = ServerCatalog()
        self.first_attempt_done = asyncio.Event()
        self._name = catalog_builder.server_name
        self._config = catalog_builder.config
        self._catalog_builder = catalog_builder
        self._timeouts = timeouts
        self._listing: ServerListing | None = None
        self._session: McpSession | None = None
        self._disconnect_reason = "it is still connecting"
        self._is_stopping = False

    @property
    def error(self) -> str | None:
        return None if self._session and self._session.is_open else self._disconnect_reason

    def start(self) -> None:
        self._task = asyncio.create_task(self._maintain_connection(), name=f"mcp:{self._name}")

    async def stop(self) -> None:
        self._is_stopping = True
        # If cancelled while closing, the library still waits for the subprocess. A second cancel kills it.
        while self._task.cancel():
            await asyncio.wait([self._task], timeout=5)
        self._disconnect_reason = "Sidethread is shutting down"

    async def send_request[T](
        self, operation: Callable[[Client], Awaitable[T]], interaction: RequestInteraction
    ) -> T:
        """Every request of a tool passes through here."""
        if self.error or not self._session:
            raise UpstreamError(
                f"The call was not made, because MCP server {self._name!r} is down: {self.error}"
            )
        async with interaction:
            return await self._session.send_request(operation, interaction)

    async def _maintain_connection(self) -> None:
        # The `mcp` library is slow to import, which would block the event loop.
        session_module = await asyncio.to_thread(importlib.import_module, "agents.tools.mcp.session")
        while True:
            await call_with_retry(
                partial(self._run_session, session_module.McpSession),
                is_retryable=lambda error: isinstance(error, _EarlyDisconnectError),
                initial_delay=self._timeouts.initial_backoff,
                max_delay=self._timeouts.max_backoff,
            )
            if self._is_stopping:
                return
            # The session was stable, so the backoff restarts from its initial delay.
            await asyncio.sleep(self._timeouts.initial_backoff)

    async def _run_session(self, session_class: type[McpSession]) -> None:
        self._session = session_class(self._config, self._timeouts)
        started_at = time.monotonic()
        reason = await self._session.run_until_disconnected(self._update_catalog)
        if self._is_stopping:  # an exception raised while closing can replace the CancelledError
            return
        if reason != self._disconnect_reason:
            logger.warning("MCP server %r is down: %s", self._name, reason)
        self._disconnect_reason = reason
        self.first_attempt_done.set()
        if time.monotonic() - started_at <= self._timeouts.max_backoff:
            raise _EarlyDisconnectError(reason)

    async def _update_catalog(self, listing: ServerListing) -> None:
        if listing != self._listing:
            self.catalog = await asyncio.to_thread(self._catalog_builder.build_catalog, listing)
            self._listing = listing
            for warning in self.catalog.warnings:
                logger.warning("MCP server %r: %s", self._name, warning)
        if self.error:
            logger.info("MCP server %r is up with %d tools", self._name, len(self.catalog.tools))
        # Reported between a disconnect and the session's return of the specific reason.
        self._disconnect_reason = "the connection was lost"
        self.first_attempt_done.set()
