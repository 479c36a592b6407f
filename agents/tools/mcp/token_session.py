"""An MCP session that carries one access token, so that no two people ever share a session."""

import asyncio
import contextvars
import importlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from agents.core.errors import UpstreamError
from agents.core.task_supervisor import TaskSupervisor
from agents.tools.mcp.catalog import CatalogBuilder, ServerCatalog, ServerListing

if TYPE_CHECKING:
    from agents.tools.mcp.connection_manager import McpTimeouts
    from agents.tools.mcp.session import McpSession

IDLE_TIMEOUT_SECONDS = 60
_HEALTH_CHECK_INTERVAL_SECONDS = 10**6  # a check with an expired token would end a long call's session


class TokenSession:
    def __init__(
        self, access_token: str, builder: CatalogBuilder, timeouts: McpTimeouts, supervisor: TaskSupervisor
    ) -> None:
        self.catalog = ServerCatalog()
        self._config = replace(
            builder.config,
            headers={**builder.config.headers, "Authorization": f"Bearer {access_token}"},
            names_by_secret={**builder.config.names_by_secret, access_token: builder.server_name},
        )
        self._builder = builder
        self._timeouts = replace(timeouts, health_check_interval=_HEALTH_CHECK_INTERVAL_SECONDS)
        self._session: McpSession | None = None
        self._first_attempt_done = asyncio.Event()
        self._disconnect_reason = "the connection was lost"
        self._use_count = 0
        self._last_used_at = time.monotonic()
        # In an empty context, because it outlives the run that opens it.
        self._task = contextvars.Context().run(supervisor.spawn_task, self._run_session())

    @property
    def is_closed(self) -> bool:
        is_open = self._session is not None and self._session.is_open
        return bool(self._task.cancelling()) or (self._first_attempt_done.is_set() and not is_open)

    def close_if_idle(self) -> None:
        if not self._use_count and time.monotonic() - self._last_used_at > IDLE_TIMEOUT_SECONDS:
            self._task.cancel()

    @asynccontextmanager
    async def use_session(self) -> AsyncIterator[McpSession]:
        """Raises `AccessDeniedError` if the server refuses the token, and `UpstreamError` if it is down."""
        self._use_count += 1
        try:
            await self._first_attempt_done.wait()
            if self._session and self._session.denial:
                raise self._session.denial
            if not (self._session and self._session.is_open):
                raise UpstreamError(
                    f"The call was not made, because MCP server {self._builder.server_name!r} is down: "
                    f"{self._disconnect_reason}"
                )
            yield self._session
        finally:
            self._use_count -= 1
            self._last_used_at = time.monotonic()

    async def _run_session(self) -> None:
        try:
            # The `mcp` library is slow to import, which would block the event loop.
            module = await asyncio.to_thread(importlib.import_module, "agents.tools.mcp.session")
            session = self._session = module.McpSession(self._config, self._timeouts)
            self._disconnect_reason = await session.run_until_disconnected(self._update_catalog)
        finally:
            self._first_attempt_done.set()

    async def _update_catalog(self, listing: ServerListing) -> None:
        self.catalog = await asyncio.to_thread(self._builder.build_catalog, listing)
        self._first_attempt_done.set()
