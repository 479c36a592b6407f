"""Resolves the user and channel ids in messages to names."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cachetools import TTLCache

from bot.slack.errors import SlackCallError
from bot.slack.installation import SlackInstallation
from bot.slack.types import Json, is_direct_message
from bot.slack.users import SlackUser
from bot.text import extract_plain_text, find_channel_ids, find_user_ids

LOOKUP_TIMEOUT_SECONDS = 2
# A message can mention thousands of ids, and each costs one rate-limited call.
MAX_USER_LOOKUP_COUNT = 60
MAX_CHANNEL_LOOKUP_COUNT = 10
_MAX_MESSAGE_COUNT_ON_EVENT_LOOP = 20
_ID_SUFFIX = re.compile(r" \((\w+)\)")


@dataclass(frozen=True, slots=True)
class Channel:
    name: str = ""
    is_private: bool = True
    is_group_dm: bool = False


@dataclass(frozen=True, slots=True)
class ResolvedNames:
    """The lookups that succeeded within the timeout. Any other id is rendered without a name."""

    users: Mapping[str, SlackUser]
    names: Mapping[str, str]
    channel_label: str  # describes the current channel
    bot_user_id: str

    def render_text(self, message: Json) -> str:
        return extract_plain_text(message, self.names, self.bot_user_id)

    def render_title(self, message: Json) -> str:
        """Return the text without a leading mention of the bot, and without the ids that follow names."""
        bot_mention = f"@{self.names.get(self.bot_user_id, self.bot_user_id)}"
        text = self.render_text(message).removeprefix(bot_mention).lstrip(" \n,:")
        return _ID_SUFFIX.sub(lambda match: "" if match[1] in self.names else match[0], text)


class NameResolver:
    def __init__(self, installation: SlackInstallation) -> None:
        self._installation = installation
        self._channels: TTLCache[str, Channel] = TTLCache(20_000, ttl=300)

    async def resolve_names(
        self,
        messages: Sequence[Json],
        channel_id: str,
        *,
        author_ids: Sequence[str] = (),
        include_channel: bool = False,
    ) -> ResolvedNames:
        """Look up `author_ids`, the mentions in `messages` and, with `include_channel`, `channel_id`.

        `channel_id` is the channel that `messages` are in. Earlier ids have priority under the limits.
        """
        if len(messages) > _MAX_MESSAGE_COUNT_ON_EVENT_LOOP:
            mentioned_user_ids, channel_ids = await asyncio.to_thread(_find_mentioned_ids, messages)
        else:
            mentioned_user_ids, channel_ids = _find_mentioned_ids(messages)
        user_ids = [*author_ids, *mentioned_user_ids]
        if include_channel and not is_direct_message(channel_id):
            channel_ids.insert(0, channel_id)
        users: dict[str, SlackUser] = {}
        channels: dict[str, Channel] = {}

        async def load_user(user_id: str) -> None:
            if user := await self._installation.users.find_user(user_id):
                users[user_id] = user

        async def load_channel(found_id: str) -> None:
            channels[found_id] = await self._get_channel(found_id)

        with suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
                await asyncio.gather(
                    *map(load_user, list(dict.fromkeys(user_ids))[:MAX_USER_LOOKUP_COUNT]),
                    *map(load_channel, list(dict.fromkeys(channel_ids))[:MAX_CHANNEL_LOOKUP_COUNT]),
                )
        names = {user_id: user.name for user_id, user in users.items()} | {
            found_id: channel.name
            for found_id, channel in channels.items()
            if found_id == channel_id or not channel.is_private
        }
        label = _format_channel(channel_id, channels.get(channel_id, Channel()))
        return ResolvedNames(users, names, label, self._installation.identity.user_id)

    async def _get_channel(self, channel_id: str) -> Channel:
        """Return a `Channel` with no name if the lookup fails. Permanent failures are cached too."""
        if channel := self._channels.get(channel_id):
            return channel
        channel, client = Channel(), self._installation.client
        if client.get_rate_limit_delay("conversations.info"):
            return channel
        try:
            info = (await client.call_once("conversations.info", channel=channel_id))["channel"]
        except SlackCallError as error:
            if error.is_retryable:
                return channel
        else:
            channel = Channel(info.get("name", ""), info.get("is_private", True), info.get("is_mpim", False))
        self._channels[channel_id] = channel
        return channel


def _find_mentioned_ids(messages: Sequence[Json]) -> tuple[list[str], list[str]]:
    """Return the user ids and the channel ids."""
    return (
        [user_id for message in messages for user_id in find_user_ids(message)],
        [channel_id for message in messages for channel_id in find_channel_ids(message)],
    )


def _format_channel(channel_id: str, channel: Channel) -> str:
    if is_direct_message(channel_id):
        return f"direct message ({channel_id})"
    if channel.is_group_dm:
        return f"group direct message ({channel_id})"
    return f"#{channel.name} ({channel_id})" if channel.name else f"#{channel_id}"
