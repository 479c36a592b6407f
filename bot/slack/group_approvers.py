"""Copies the current members of user groups into the requests that name those groups as approvers."""

from collections.abc import Iterable

from agents.api import Database, InputRequest, store_group_members
from bot.slack.user_groups import UserGroupDirectory


async def refresh_group_members(
    database: Database, user_groups: UserGroupDirectory, requests: Iterable[InputRequest]
) -> None:
    """Call this before a request is shown or decided. It calls Slack only if an open one names a group."""
    if group_requests := [request for request in requests if request.group_ids and request.status == "open"]:
        member_ids_by_group = await user_groups.fetch_members(max_age_seconds=0)
        for request in group_requests:
            await database.write(store_group_members, request, member_ids_by_group)
