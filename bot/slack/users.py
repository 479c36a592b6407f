"""Looks up users, with a cache, and their channel membership."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Set
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cachetools import TTLCache

from bot.slack.client import SlackClient
from bot.slack.errors import SlackCallError
from bot.slack.types import BotIdentity, Json
from bot.slack.workspaces import list_team_ids

SYSTEM_USER_IDS = ("USLACK", "USLACKBOT")
DEFAULT_TIMEZONE = ZoneInfo("UTC")
MAX_CACHED_USER_COUNT = 20_000
_CHANNEL_TYPES = "public_channel,private_channel,mpim,im"
_RESTRICTION_FLAGS = ("is_restricted", "is_ultra_restricted", "is_stranger", "deleted")
_CACHE_TTL_SECONDS = 300
# For one `find_users` call. Access control needs users.info for each new author, so its limit must last.
_MAX_SINGLE_LOOKUP_COUNT = 10
_LIST_PAGE_SIZE = 999


@dataclass(frozen=True, slots=True)
class SlackUser:
    id: str
    name: str
    is_full_member: bool  # of the bot's workspace or, on Enterprise Grid, its organisation
    is_bot: bool = False
    is_outsider: bool = False  # an active guest, or a person from another organisation
    timezone: ZoneInfo = DEFAULT_TIMEZONE
    locale: str = ""  # the language that the user has set in Slack, such as "es-ES"
    team_id: str = ""
    workspace_ids: frozenset[str] = frozenset()  # several on Enterprise Grid


class UserDirectory:
    def __init__(self, client: SlackClient, identity: BotIdentity) -> None:
        self._client = client
        self._identity = identity
        self._cache: TTLCache[str, SlackUser] = TTLCache(MAX_CACHED_USER_COUNT, ttl=_CACHE_TTL_SECONDS)
        self._list_lock = asyncio.Lock()
        # Such as another organisation's users. Listing again would not find them.
        self._unlisted_ids: TTLCache[str, bool] = TTLCache(MAX_CACHED_USER_COUNT, ttl=_CACHE_TTL_SECONDS)

    async def get_user(self, user_id: str) -> SlackUser:
        """Retry through outages. A user that Slack cannot describe is not a member."""
        if user := self._cache.get(user_id):
            return user
        try:
            response = await self._client.call_with_retry("users.info", user=user_id, include_locale="true")
        except SlackCallError:
            return SlackUser(user_id, user_id, is_full_member=False)
        user = self._cache[user_id] = self._parse_user(response["user"])
        return user

    async def find_user(self, user_id: str) -> SlackUser | None:
        """Like `get_user`, but return None after one failed attempt, and at once while rate limited."""
        user = self._cache.get(user_id)
        if user is None and (
            response := await self._client.try_call("users.info", user=user_id, include_locale="true")
        ):
            user = self._cache[user_id] = self._parse_user(response["user"])
        return user

    async def find_users(self, user_ids: Set[str]) -> dict[str, SlackUser]:
        """Return those that Slack describes, in few calls however many `user_ids` there are."""
        if self._needs_listing(user_ids):
            async with self._list_lock:
                if self._needs_listing(user_ids):
                    await self._cache_all_users(user_ids)
                    self._unlisted_ids.update(
                        dict.fromkeys(user_ids - self.get_cached_users(user_ids).keys(), True)
                    )
        users = self.get_cached_users(user_ids)
        missing_ids = itertools.islice(user_ids - users.keys(), _MAX_SINGLE_LOOKUP_COUNT)
        await asyncio.gather(*map(self.get_user, missing_ids))
        return users | self.get_cached_users(user_ids)

    def get_cached_users(self, user_ids: Set[str]) -> dict[str, SlackUser]:
        return {user_id: user for user_id in user_ids if (user := self._cache.get(user_id))}

    async def list_shared_channel_ids(self, user_id: str) -> set[str]:
        """Return the channels and DMs that both `user_id` and the bot are in."""
        return {channel["id"] async for _, channel in self.iter_channels(_CHANNEL_TYPES, user_id)}

    async def iter_channels(self, types: str, user_id: str | None = None) -> AsyncIterator[tuple[str, Json]]:
        """Yield `(team_id, channel)` for `user_id`, or for the bot. A channel can be in several teams."""
        for team_id in await list_team_ids(self._client, self._identity):
            async for channel in self._client.paginate(
                "users.conversations", "channels", _LIST_PAGE_SIZE, user=user_id, team_id=team_id, types=types
            ):
                yield team_id, channel

    def _needs_listing(self, user_ids: Set[str]) -> bool:
        unknown_count = sum(
            not (user_id in self._cache or user_id in self._unlisted_ids) for user_id in user_ids
        )
        return unknown_count > _MAX_SINGLE_LOOKUP_COUNT

    async def _cache_all_users(self, required_ids: Set[str]) -> None:
        """If the workspace has more users than the cache holds, those in `required_ids` are kept."""
        required_users = {}
        for team_id in await list_team_ids(self._client, self._identity):
            async for payload in self._client.paginate(
                "users.list", "members", _LIST_PAGE_SIZE, team_id=team_id, include_locale="true"
            ):
                user = self._cache[payload["id"]] = self._parse_user(payload)
                if user.id in required_ids:
                    required_users[user.id] = user
        self._cache.update(required_users)

    def _parse_user(self, payload: Json) -> SlackUser:
        profile = payload.get("profile", {})
        name = profile.get("display_name") or profile.get("real_name") or payload.get("name") or payload["id"]
        enterprise_user = payload.get("enterprise_user") or {}
        user_org_ids = {
            payload.get("team_id"),
            enterprise_user.get("enterprise_id"),
            *enterprise_user.get("teams", ()),
        }
        is_colleague = bool({self._identity.team_id, self._identity.enterprise_id} & (user_org_ids - {None}))
        is_bot = bool(payload.get("is_bot")) or payload["id"] in SYSTEM_USER_IDS
        is_restricted = any(payload.get(flag) for flag in _RESTRICTION_FLAGS)
        is_full_member = is_colleague and not is_restricted and not is_bot
        return SlackUser(
            payload["id"],
            name,
            is_full_member=is_full_member,
            is_bot=is_bot,
            is_outsider=not (is_full_member or is_bot or payload.get("deleted")),
            timezone=_load_timezone(payload.get("tz")),
            team_id=payload.get("team_id") or "",
            workspace_ids=frozenset([payload.get("team_id", ""), *enterprise_user.get("teams", ())]),
            locale=payload.get("locale") or "",
        )


def _load_timezone(name: str | None) -> ZoneInfo:
    try:
        return ZoneInfo(name) if name else DEFAULT_TIMEZONE
    except ZoneInfoNotFoundError, ValueError, OSError:
        return DEFAULT_TIMEZONE
