"""Allow lists, and the per-user rate limit."""

import time
from dataclasses import dataclass

from cachetools import TTLCache

from bot.slack.types import is_direct_message
from bot.slack.users import SlackUser

_ALL_DIRECT_MESSAGES = "DM"  # an entry of `allowed_channel_ids`
SHARED_CHANNEL_DENIAL = (
    "Sorry, this channel is shared with another organisation, which would see my work. "
    "Send me a direct message, or ask whoever runs me to switch me on here."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessPolicy:
    """An empty allow list allows everything."""

    allowed_user_ids: frozenset[str] = frozenset()
    allowed_channel_ids: frozenset[str] = frozenset()
    messages_per_minute: int = 60

    def get_denial_reason(self, user: SlackUser, channel_id: str | None) -> str | None:
        """Return why `user` may not use the bot in `channel_id`, or None if access is allowed."""
        if not user.is_full_member:
            return "Sorry, I work only for full members of this workspace."
        if self.allowed_user_ids and user.id not in self.allowed_user_ids:
            return "Sorry, you are not on the list of people who may use me. Ask whoever runs me to add you."
        if channel_id is not None and not self._is_channel_allowed(channel_id):
            return "Sorry, I am not switched on here. Ask whoever runs me where you can reach me."
        return None

    def _is_channel_allowed(self, channel_id: str) -> bool:
        if not self.allowed_channel_ids or channel_id in self.allowed_channel_ids:
            return True
        return is_direct_message(channel_id) and _ALL_DIRECT_MESSAGES in self.allowed_channel_ids


class UserRateLimiter:
    """A token bucket for each user, which refills in one minute."""

    def __init__(self, messages_per_minute: int) -> None:
        self._capacity = messages_per_minute
        self._buckets: TTLCache[str, tuple[float, float]] = TTLCache(20_000, ttl=60)

    def try_acquire(self, user_id: str) -> bool:
        now = time.monotonic()
        token_count, updated_at = self._buckets.get(user_id, (self._capacity, now))
        token_count = min(self._capacity, token_count + (now - updated_at) * self._capacity / 60)
        has_token = token_count >= 1
        self._buckets[user_id] = (token_count - 1 if has_token else token_count), now
        return has_token
