"""Refreshes a grant in one process at a time: a server revokes it if a rotated token is sent twice."""

import asyncio
import time
import uuid
from dataclasses import replace

from agents.core.errors import UpstreamError
from agents.core.oauth_entities import Grant, OAuthConfig
from agents.db.database import Database
from agents.db.oauth import acquire_refresh_lease, delete_client, find_grant, release_refresh_lease
from agents.oauth.http_client import REQUEST_TIMEOUT_SECONDS
from agents.oauth.token_requests import TokenRefusedError, refresh_tokens

LEASE_SECONDS = 2 * REQUEST_TIMEOUT_SECONDS
_POLL_INTERVAL_SECONDS = 0.1


class GrantRefresher:
    """For the grants of one MCP server."""

    def __init__(self, server_name: str, server_url: str, config: OAuthConfig) -> None:
        self._server_name = server_name
        self._server_url = server_url
        self._config = config
        self._tasks_by_user: dict[str, asyncio.Task[None]] = {}

    async def load_grant(self, database: Database, user_id: str, rejected_token: str = "") -> Grant | None:
        """Return a usable grant, or None if a sign-in is needed. The server has refused `rejected_token`."""
        grant = await self._find_grant(database, user_id)
        if grant is None or not (grant.access_token == rejected_token or _is_due(grant)):
            return grant
        if user_id not in self._tasks_by_user:
            task = self._tasks_by_user[user_id] = asyncio.create_task(self._refresh_grant(database, grant))
            task.add_done_callback(lambda _: self._tasks_by_user.pop(user_id))
        # A cancelled run must not lose the only copy of the new refresh token.
        await asyncio.shield(self._tasks_by_user[user_id])
        return await self._find_grant(database, user_id)

    async def wait_for_refreshes(self) -> None:
        if self._tasks_by_user:
            await asyncio.wait(self._tasks_by_user.values(), timeout=LEASE_SECONDS)

    async def _find_grant(self, database: Database, user_id: str) -> Grant | None:
        grant = await database.read(find_grant, self._server_name, user_id)
        return grant if grant and grant.client.server_url == self._server_url else None

    async def _refresh_grant(self, database: Database, grant: Grant) -> None:
        """Replace or delete `grant`, or wait until another process has done so."""
        lease_id = uuid.uuid4().hex
        while not await database.write(acquire_refresh_lease, grant, lease_id, LEASE_SECONDS):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if await self._find_grant(database, grant.user_id) != grant:
                return
        new_grant = None
        try:
            if grant.refresh_token:
                new_grant = await refresh_tokens(self._apply_current_secret(grant))
        except TokenRefusedError as error:
            if error.is_client_unknown and grant.client.registered_at:
                await database.write(delete_client, self._server_name)
        except UpstreamError:  # the refresh token may still be valid
            await database.write(release_refresh_lease, grant, lease_id, grant)
            raise
        await database.write(release_refresh_lease, grant, lease_id, new_grant)

    def _apply_current_secret(self, grant: Grant) -> Grant:
        """The operator may have changed `clientSecret` since the sign-in."""
        if grant.client.client_id != self._config.client_id:
            return grant
        return replace(grant, client=replace(grant.client, client_secret=self._config.client_secret))


def _is_due(grant: Grant) -> bool:
    return bool(grant.refresh_token) and grant.refresh_at is not None and grant.refresh_at <= time.time()
