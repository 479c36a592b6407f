"""The private message that holds a person's sign-in link."""

from contextlib import suppress

from agents.api import Database, InputRequest, UserFacingError, create_request_link, get_request
from bot.delivery.sender import MessageSender
from bot.slack.errors import SlackCallError
from bot.slack.types import MessageRef
from bot.slack.users import UserDirectory
from bot.views.connections import format_sign_in_link


async def create_link_message(database: Database, users: UserDirectory, request_id: str, user_id: str) -> str:
    """Raise `UserFacingError` unless the request is open and waits for `user_id`."""
    user = await users.get_user(user_id)
    url = await database.write(create_request_link, request_id, user_id, user.name)
    return format_sign_in_link((await database.read(get_request, request_id)).tool_name, url)


async def send_link_message(
    database: Database, sender: MessageSender, request: InputRequest, root: MessageRef
) -> None:
    """Not retried: Slack does not keep an ephemeral message, and the request's button makes another."""
    [user_id] = request.approvers
    channel_id, thread_ts = root
    with suppress(UserFacingError, SlackCallError):
        text = await create_link_message(database, sender.users, request.id, user_id)
        await sender.client.try_call(
            "chat.postEphemeral", channel=channel_id, user=user_id, thread_ts=thread_ts, text=text
        )
