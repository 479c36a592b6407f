"""The sessions with a server that needs OAuth. Each request uses the grant of the run that makes it."""

import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from agents.core.errors import UpstreamError
from agents.core.oauth_entities import Grant
from agents.core.redaction import register_rotating_secret
from agents.core.task_supervisor import TaskSupervisor
from agents.oauth.challenges import AccessDeniedError
from agents.oauth.refresh import GrantRefresher
from agents.tools.mcp.call_authorizer import CallAuthorizer
from agents.tools.mcp.catalog import CatalogBuilder, ServerCatalog
from agents.tools.mcp.interaction import RequestInteraction
from agents.tools.mcp.token_session import IDLE_TIMEOUT_SECONDS, TokenSession

if TYPE_CHECKING:
    from mcp import Client

    from agents.tools.mcp.connection_manager import McpTimeouts
    from agents.tools.mcp.session import McpSession

logger = logging.getLogger(__name__)

_MAX_ATTEMPT_COUNT = 3  # another worker's refresh may revoke even a token that was just loaded


class OAuthConnection:
    def __init__(self, catalog_builder: CatalogBuilder, timeouts: McpTimeouts) -> None:
        self.config = catalog_builder.config
        assert self.config.oauth
        self._name = catalog_builder.server_name
        self._timeouts = timeouts
        self._catalog_builder = catalog_builder
        self._refresher = GrantRefresher(self._name, self.config.url, self.config.oauth)
        self._sessions_by_token: dict[str, TokenSession] = {}
        self._logged_warnings: set[str] = set()
        self._supervisor = TaskSupervisor()

    def start(self) -> None:
        self._supervisor.run_periodically(IDLE_TIMEOUT_SECONDS / 2, self._close_idle_sessions)

    async def stop(self) -> None:
        await self._refresher.wait_for_refreshes()
        await self._supervisor.cancel_tasks()

    async def load_catalog(self) -> ServerCatalog:
        """Return what the server offers to the current run. May pause the run."""

        async def get_catalog(_: McpSession, catalog: ServerCatalog) -> ServerCatalog:
            return catalog

        catalog = await self._run_authorized(get_catalog)
        for warning in sorted(set(catalog.warnings) - self._logged_warnings):
            logger.warning("MCP server %r: %s", self._name, warning)
        self._logged_warnings.update(catalog.warnings)
        return catalog

    async def send_request[T](
        self, operation: Callable[[Client], Awaitable[T]], interaction: RequestInteraction
    ) -> T:
        """May pause the run, but only if the server has not executed `operation`."""
        async with interaction:
            return await self._run_authorized(lambda session, _: session.send_request(operation, interaction))

    async def _run_authorized[T](self, action: Callable[[McpSession, ServerCatalog], Awaitable[T]]) -> T:
        authorizer = CallAuthorizer(self._name, self.config, self._refresher)
        rejected_token = ""
        for _ in range(_MAX_ATTEMPT_COUNT):
            grant = await authorizer.get_grant(rejected_token)
            token_session = self._get_session(grant)
            try:
                async with token_session.use_session() as session:
                    return await action(session, token_session.catalog)
            except AccessDeniedError as denial:
                if denial.status == 401:
                    rejected_token = grant.access_token
                elif denial.required_scope:
                    await authorizer.require_scope(grant, denial.required_scope)
                else:
                    raise
        raise UpstreamError(
            f"The call was not made, because MCP server {self._name!r} refuses even a new token. "
            "Disconnecting it and signing in again may help."
        )

    def _get_session(self, grant: Grant) -> TokenSession:
        token = grant.access_token
        if token not in self._sessions_by_token or self._sessions_by_token[token].is_closed:
            register_rotating_secret(self._name, token, owner=(self._name, grant.user_id))
            self._sessions_by_token[token] = TokenSession(
                token, self._catalog_builder, self._timeouts, self._supervisor
            )
        return self._sessions_by_token[token]

    async def _close_idle_sessions(self) -> None:
        for token, session in list(self._sessions_by_token.items()):
            session.close_if_idle()
            if session.is_closed:
                del self._sessions_by_token[token]
