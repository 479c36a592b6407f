"""Tracks which channels are shared with another organisation through Slack Connect."""

import asyncio
import time
from collections.abc import Callable, Collection
from weakref import WeakValueDictionary

from cachetools import TTLCache

from agents.api import ChannelShared, Notification
from bot.slack.client import SlackClient
from bot.slack.errors import SlackCallError
from bot.slack.types import Json, is_direct_message

_CACHE_TTL_SECONDS = 300  # bounds the effect of a lost event or notification
_MAX_EVENT_AGE_SECONDS = 10  # an older event is a retry, and may predate the sharing


class SharedChannelGuard:
    """Each event says whether its channel is shared, so Slack is asked only about a quiet channel."""

    def __init__(
        self,
        client: SlackClient,
        allowed_channel_ids: Collection[str],
        publish_notifications: Callable[[list[Notification]], None],
    ) -> None:
        self._client = client
        self._allowed_channel_ids = allowed_channel_ids
        self._publish_notifications = publish_notifications
        self._is_shared_by_id: TTLCache[str, bool] = TTLCache(20_000, ttl=_CACHE_TTL_SECONDS)
        self._lookup_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def is_blocked(self, channel_id: str) -> bool:
        """Return whether `channel_id` is shared and not explicitly allowed. Retry through outages."""
        if is_direct_message(channel_id) or channel_id in self._allowed_channel_ids:
            return False
        async with self._lookup_locks.setdefault(channel_id, asyncio.Lock()):
            if (is_shared := self._is_shared_by_id.get(channel_id)) is None:
                is_shared = await self._fetch_is_shared(channel_id)
            return is_shared

    def record_envelope(self, envelope: Json) -> None:
        """Update the cache from an event that has a `channel`."""
        event = envelope["event"]
        channel_id, was_shared = event["channel"], self._is_shared_by_id.get(event["channel"])
        is_shared = event["type"] == "channel_shared" or envelope.get("is_ext_shared_channel")
        if is_shared:
            self._is_shared_by_id[channel_id] = True
            if not was_shared:
                self._publish_notifications([ChannelShared(channel_id)])  # another process may be posting
        elif was_shared:
            self._is_shared_by_id.pop(channel_id, None)  # events arrive in any order, so ask Slack
        elif is_shared is False and time.time() - envelope.get("event_time", 0) < _MAX_EVENT_AGE_SECONDS:
            self._is_shared_by_id[channel_id] = False

    def handle_notification(self, notification: Notification) -> None:
        if isinstance(notification, ChannelShared):
            self._is_shared_by_id[notification.channel_id] = True

    async def _fetch_is_shared(self, channel_id: str) -> bool:
        try:
            response = await self._client.call_with_retry("conversations.info", channel=channel_id)
        except SlackCallError as error:
            # The bot cannot post in a channel that it cannot see. Any other channel may be shared.
            return error.code != "channel_not_found"
        is_shared = bool(response["channel"].get("is_ext_shared"))
        is_shared |= self._is_shared_by_id.get(channel_id, False)  # from an event during the call
        self._is_shared_by_id[channel_id] = is_shared
        return is_shared
