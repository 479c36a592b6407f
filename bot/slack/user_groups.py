"""Looks up the members of user groups."""

import asyncio
import math
import time
from contextlib import suppress

from bot.slack.client import SlackClient
from bot.slack.errors import SlackCallError
from bot.slack.types import BotIdentity
from bot.slack.workspaces import list_team_ids

_CACHE_TTL_SECONDS = 300


class UserGroupDirectory:
    def __init__(self, client: SlackClient, identity: BotIdentity) -> None:
        self._client = client
        self._identity = identity
        self._member_ids_by_group: dict[str, list[str]] = {}
        self._fetched_at = -math.inf
        self._lookup_lock = asyncio.Lock()

    async def list_bot_group_ids(self) -> list[str]:
        groups = await self.fetch_members(_CACHE_TTL_SECONDS)
        return [group_id for group_id, user_ids in groups.items() if self._identity.user_id in user_ids]

    async def fetch_members(self, max_age_seconds: float) -> dict[str, list[str]]:
        """Return the member ids by group id, retrying through outages.

        Without the scope `usergroups:read`, or on a free plan, there are no groups.
        """
        oldest_allowed = time.monotonic() - max_age_seconds
        async with self._lookup_lock:  # callers that wait here share the next lookup
            if self._fetched_at < oldest_allowed:
                started_at = time.monotonic()
                self._member_ids_by_group, self._fetched_at = await self._list_groups(), started_at
        return self._member_ids_by_group

    async def _list_groups(self) -> dict[str, list[str]]:
        groups = []
        with suppress(SlackCallError):
            for team_id in await list_team_ids(self._client, self._identity):
                with suppress(SlackCallError):
                    response = await self._client.call_with_retry(
                        "usergroups.list", team_id=team_id, include_users="true"
                    )
                    groups += response["usergroups"]
        return {group["id"]: group.get("users", []) for group in groups}
