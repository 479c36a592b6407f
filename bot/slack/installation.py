"""The app as it is installed in one workspace."""

from dataclasses import dataclass

from bot.slack.access_control import SHARED_CHANNEL_DENIAL, AccessPolicy
from bot.slack.client import SlackClient
from bot.slack.shared_channels import SharedChannelGuard
from bot.slack.types import BotIdentity
from bot.slack.user_groups import UserGroupDirectory
from bot.slack.users import SlackUser, UserDirectory


@dataclass(frozen=True, slots=True)
class SlackInstallation:
    client: SlackClient
    identity: BotIdentity
    users: UserDirectory
    access_policy: AccessPolicy
    shared_channels: SharedChannelGuard
    user_groups: UserGroupDirectory

    async def fetch_denial_reason(self, user: SlackUser, channel_id: str | None) -> str | None:
        """Return why `user` may not use the bot in `channel_id`, or None if access is allowed."""
        if reason := self.access_policy.get_denial_reason(user, channel_id):
            return reason
        is_blocked = channel_id is not None and await self.shared_channels.is_blocked(channel_id)
        return SHARED_CHANNEL_DENIAL if is_blocked else None
