"""The message shortcut. Its question is ingested as a mention by its user that forwards the message."""

import html
import json
from typing import NamedTuple

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond

from agents.api import UserFacingError, redact_secrets
from bot.listeners.context import ListenerContext
from bot.manifest import SHORTCUT_ID
from bot.slack.attachments import list_files
from bot.slack.installation import SlackInstallation
from bot.slack.types import Json, MessageRef
from bot.text import extract_plain_text, truncate_line
from bot.views import notices
from bot.views.shortcut import (
    QUESTION_BLOCK_ID,
    extract_message_text,
    render_question,
    render_shortcut_modal,
)

_MAX_FILE_COUNT = 10


class _Metadata(NamedTuple):
    """What the form remembers, as a JSON list."""

    channel_id: str  # where the conversation will be
    thread_ts: str  # empty for a new thread in the user's DM
    message_url: str
    author: str
    file_ids: list[str]


def register_listeners(app: AsyncApp, context: ListenerContext) -> None:
    @app.shortcut(SHORTCUT_ID)
    async def handle_shortcut(ack: AsyncAck, body: Json, respond: AsyncRespond) -> None:
        try:
            async with context.authorize_request(body["user"]["id"], None):
                await _open_modal(context.installation, body)
        except UserFacingError as error:
            context.supervisor.spawn_task(_send_feedback(respond, notices.format_error(error)))
        await ack()

    @app.view(SHORTCUT_ID)
    async def handle_submission(ack: AsyncAck, body: Json, view: Json) -> None:
        user_id, metadata = body["user"]["id"], _Metadata(*json.loads(view["private_metadata"]))
        try:
            async with context.authorize_request(user_id, metadata.channel_id):
                event = await _post_question(context.installation, user_id, view, metadata)
                await context.processor.receive_event(event)
        except UserFacingError as error:
            await ack(response_action="errors", errors={QUESTION_BLOCK_ID: truncate_line(str(error), 300)})
        else:
            await ack()


async def _send_feedback(respond: AsyncRespond, text: str) -> None:
    await respond(text)


async def _open_modal(installation: SlackInstallation, shortcut: Json) -> None:
    message, user_id = shortcut["message"], shortcut["user"]["id"]
    root = MessageRef(shortcut["channel"]["id"], message.get("thread_ts") or message["ts"])
    destination = await _choose_destination(installation, user_id, root)
    author = await installation.users.find_user(message["user"]) if message.get("user") else None
    metadata = _Metadata(
        destination.channel_id,
        destination.ts,
        installation.identity.build_permalink(root, message["ts"]),
        author.name if author else message.get("username", "")[:100],
        [file["id"] for file in list_files(message)[:_MAX_FILE_COUNT]],
    )
    text = redact_secrets(extract_plain_text(message, {}))
    view = render_shortcut_modal(text, json.dumps(metadata), is_in_thread=destination == root)
    await installation.client.call_once("views.open", trigger_id=shortcut["trigger_id"], view=view)


async def _choose_destination(installation: SlackInstallation, user_id: str, root: MessageRef) -> MessageRef:
    """The message's thread if the bot may work there for `user_id`, and otherwise their DM."""
    client, user = installation.client, await installation.users.get_user(user_id)
    channel = (await client.try_call("conversations.info", channel=root.channel_id) or {}).get("channel", {})
    is_joined = channel.get("is_member") or channel.get("is_im")  # the bot cannot see other people's DMs
    if is_joined and not await installation.fetch_denial_reason(user, root.channel_id):
        return root
    return MessageRef((await client.call_once("conversations.open", users=user_id))["channel"]["id"])


async def _post_question(
    installation: SlackInstallation, user_id: str, view: Json, metadata: _Metadata
) -> Json:
    """Show the question in Slack, and return it as a message event with that post's `ts`."""
    question = redact_secrets(view["state"]["values"][QUESTION_BLOCK_ID]["text"]["value"])
    payload = render_question(user_id, question, metadata.message_url)
    response = await installation.client.call_once(
        "chat.postMessage",
        channel=metadata.channel_id,
        thread_ts=metadata.thread_ts or None,
        text=payload.text,
        blocks=payload.blocks,
        unfurl_links=False,
        unfurl_media=False,
    )
    forward = {
        "is_share": True,
        "author_name": metadata.author,
        "from_url": metadata.message_url,
        "text": html.escape(extract_message_text(view), quote=False),
        "files": [{"id": file_id} for file_id in metadata.file_ids],
    }
    return {
        "type": "message",
        "channel": metadata.channel_id,
        "user": user_id,
        "ts": response["ts"],
        "thread_ts": response["message"].get("thread_ts"),
        "text": f"<@{installation.identity.user_id}> {html.escape(question, quote=False)}",
        "attachments": [forward],
    }
