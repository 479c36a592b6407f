"""The access rule: which channels a run may read, given who asks and who sees its output."""

from dataclasses import dataclass, field
from typing import Self

from agents.api import PermissionDeniedError, ReadRequest
from bot.slack.access_control import AccessPolicy
from bot.slack.client import SlackClient
from bot.slack.types import Json, is_direct_message
from bot.slack.users import SlackUser, UserDirectory

# One text for every cause, so that it does not reveal whether a channel exists.
ACCESS_DENIED = (
    "That channel does not exist, or may not be read here. You can read this channel, and public channels "
    "that you have been invited to and switched on in. A private channel can be read only inside it, or in a "
    "member's direct message with you. Where there are guests or another organisation, only that channel."
)
_PAGE_SIZE = 999


@dataclass(frozen=True, slots=True, kw_only=True)
class Channel:
    id: str
    name: str = ""
    is_private: bool = True  # also for a group DM
    is_shared: bool = False  # with another organisation
    is_share_pending: bool = False
    workspace_ids: set[str] = field(default_factory=set)

    @classmethod
    def from_payload(cls, payload: Json) -> Self:
        return cls(
            id=payload["id"],
            name=payload.get("name", ""),
            is_private=payload.get("is_private", True),
            is_shared=bool(payload.get("is_ext_shared")),
            is_share_pending=bool(payload.get("is_pending_ext_shared")),
            workspace_ids=set(payload.get("shared_team_ids") or ()),
        )


class ChannelAccess:
    """Serves one tool call. Membership is fetched for each, so a change applies to the next call."""

    def __init__(
        self,
        client: SlackClient,
        users: UserDirectory,
        policy: AccessPolicy,
        requester: SlackUser,
        destination_id: str,
        channels: dict[str, Channel],
    ) -> None:
        self.requester = requester
        self._client = client
        self._users = users
        self._policy = policy
        self._destination_id = destination_id
        self._channels = channels
        self._member_ids_by_channel: dict[str, set[str]] = {}

    @classmethod
    async def load_access(
        cls, client: SlackClient, users: UserDirectory, policy: AccessPolicy, request: ReadRequest
    ) -> Self:
        channels: dict[str, Channel] = {}
        async for team_id, payload in users.iter_channels("public_channel,private_channel,mpim"):
            channels.setdefault(payload["id"], Channel.from_payload(payload)).workspace_ids.add(team_id)
        if is_direct_message(request.channel_id):  # no other DM is ever a candidate
            channels[request.channel_id] = Channel(id=request.channel_id)
        requester = await users.get_user(request.requester_id)
        return cls(client, users, policy, requester, request.channel_id, channels)

    @property
    def public_channel_names(self) -> dict[str, str]:
        return {channel.id: channel.name for channel in self._channels.values() if not channel.is_private}

    async def get_readable_channel(self, name_or_id: str) -> Channel:
        """Raise `PermissionDeniedError` unless the channel exists and may be read."""
        for channel in self._channels.values():
            is_match = name_or_id.casefold() in (channel.id.casefold(), channel.name.casefold())
            if is_match and await self.can_read(channel.id):
                return channel
        raise PermissionDeniedError(ACCESS_DENIED)

    async def can_read(self, channel_id: str) -> bool:
        source, destination = self._channels.get(channel_id), self._channels.get(self._destination_id)
        if not (source and destination and self._is_allowed(source) and self._is_allowed(destination)):
            return False
        if await self._is_public_to_audience(source, destination):
            return True
        if source != destination and not is_direct_message(destination.id):
            return False
        # Also inside the channel: the requester may have left it, and output can fall back to their DM.
        return await self._has_requester(source) and await self._has_requester(destination)

    def _is_allowed(self, channel: Channel) -> bool:
        is_blocked = channel.is_shared and channel.id not in self._policy.allowed_channel_ids
        return not is_blocked and self._policy.get_denial_reason(self.requester, channel.id) is None

    async def _has_requester(self, channel: Channel) -> bool:
        return self.requester.id in await self._list_member_ids(channel)

    async def _is_public_to_audience(self, source: Channel, destination: Channel) -> bool:
        """A member of `destination` whom Slack does not describe counts as an outsider."""
        if source.is_private or source.is_shared or not _can_browse(self.requester, source):
            return False
        if source == destination:
            return True
        if destination.is_shared or destination.is_share_pending:
            return False
        if not (destination.is_private or destination.workspace_ids <= source.workspace_ids):
            return False  # anyone in its workspaces can read a public channel without joining it
        member_ids = await self._list_member_ids(destination)
        members = await self._users.find_users(member_ids)
        return len(members) == len(member_ids) and all(_can_browse(user, source) for user in members.values())

    async def _list_member_ids(self, channel: Channel) -> set[str]:
        if channel.id not in self._member_ids_by_channel:
            members = self._client.paginate(
                "conversations.members", "members", _PAGE_SIZE, channel=channel.id
            )
            self._member_ids_by_channel[channel.id] = {str(member_id) async for member_id in members}
        return self._member_ids_by_channel[channel.id]


def _can_browse(user: SlackUser, public_channel: Channel) -> bool:
    """On Enterprise Grid, a channel is public only within its workspaces."""
    if user.is_full_member:
        return not user.workspace_ids.isdisjoint(public_channel.workspace_ids)
    return not user.is_outsider  # a bot or a deactivated user is no audience
