"""The dependencies that all listeners share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from agents.api import (
    Database,
    PermissionDeniedError,
    TaskSupervisor,
    UpstreamError,
    get_approver_ids,
    get_request,
)
from bot.delivery.home_publisher import HomePublisher
from bot.ingest.processor import InboundProcessor
from bot.ingest.trigger_processor import TriggerProcessor
from bot.slack.access_control import SHARED_CHANNEL_DENIAL
from bot.slack.errors import SlackCallError
from bot.slack.group_approvers import refresh_group_members
from bot.slack.installation import SlackInstallation
from bot.slack.types import Json
from bot.text import MessagePayload
from bot.views import notices

# Slack waits 3 s for an ack.
ACK_TIMEOUT_SECONDS = 2.7


@dataclass(frozen=True, slots=True)
class ListenerContext:
    database: Database
    installation: SlackInstallation
    processor: InboundProcessor
    triggers: TriggerProcessor
    supervisor: TaskSupervisor
    home: HomePublisher

    @asynccontextmanager
    async def authorize_request(
        self, user_id: str, channel_id: str | None, request_id: str = ""
    ) -> AsyncIterator[None]:
        """Check access, then run the block within the ack timeout.

        Raise `PermissionDeniedError` if `user_id` may not use the bot in `channel_id`, and `UpstreamError`
        on a timeout or a failed Slack call. An approver of `request_id` needs only be a full member.
        """
        try:
            async with asyncio.timeout(ACK_TIMEOUT_SECONDS):
                user = await self.installation.users.get_user(user_id)
                is_approver = request_id and await self._is_named_approver(user_id, request_id)
                denial_reason = await self.installation.fetch_denial_reason(user, channel_id)
                is_exempt = is_approver and user.is_full_member and denial_reason != SHARED_CHANNEL_DENIAL
                if denial_reason and not is_exempt:
                    raise PermissionDeniedError(denial_reason)
                yield
        except TimeoutError:
            raise UpstreamError(notices.TIMED_OUT) from None
        except SlackCallError as error:
            raise UpstreamError(f"Slack answered {error.code}, so I could not do that.") from None

    async def update_message(self, container: Json, payload: MessagePayload) -> None:
        """Replace the message that a click's `container` identifies with `payload`."""
        await self.installation.client.try_call(
            "chat.update",
            channel=container["channel_id"],
            ts=container["message_ts"],
            text=payload.text,
            blocks=payload.blocks,
        )

    async def _is_named_approver(self, user_id: str, request_id: str) -> bool:
        """Also refresh the members of the request's groups, for the decision that follows."""
        request = await self.database.read(get_request, request_id)
        if not request.approvers:
            return user_id in self.database.policy.approvers
        await refresh_group_members(self.database, self.installation.user_groups, [request])
        request = await self.database.read(get_request, request_id)
        return user_id in get_approver_ids(self.database.policy, request)
