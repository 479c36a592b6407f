"""The Events API. Each event is stored before its listener returns, and is acked only then."""

import asyncio
import logging
import re
from collections.abc import Awaitable
from contextlib import suppress

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp

from agents.api import Transaction, UserFacingError, cancel_thread
from bot.db.slack_threads import find_slack_thread_by_root
from bot.ingest.change_events import parse_deletion, parse_edit
from bot.listeners.context import ACK_TIMEOUT_SECONDS, ListenerContext
from bot.listeners.own_messages import OwnMessageFilter
from bot.slack.action_tokens import ActionTokenCipher
from bot.slack.types import Json, MessageRef

log = logging.getLogger(__name__)


def register_listeners(app: AsyncApp, context: ListenerContext) -> None:
    cipher = ActionTokenCipher(context.installation.client.web_client.token or "")
    app.use(OwnMessageFilter(context.installation))

    @app.event(re.compile("^(message|app_mention)$"))
    async def handle_message(event: Json, body: Json) -> BoltResponse | None:
        context.database.reply_priority.record_activity()
        context.installation.shared_channels.record_envelope(body)
        event = cipher.encrypt_event_token(event)
        return await _store_before_ack(receive_message(event))

    async def receive_message(event: Json) -> None:
        if deletion := parse_deletion(event):
            await context.processor.receive_deletion(deletion)
        elif edit := parse_edit(event):
            current = cipher.encrypt_event_token(edit.current)
            await context.processor.receive_edit(edit._replace(current=current))
        elif "edited" not in event:  # an edit also repeats `app_mention`
            await context.triggers.receive_message(event)
            await context.processor.receive_event(event)

    @app.event("reaction_added")
    async def handle_reaction(event: Json) -> BoltResponse | None:
        return await _store_before_ack(context.triggers.receive_reaction(event))

    @app.event("agent_session_stopped")
    async def handle_stop_button(event: Json) -> None:
        root = MessageRef(event["channel"], event["thread_ts"])
        with suppress(UserFacingError):
            async with context.authorize_request(event["user"], root.channel_id):
                await context.database.write(_cancel_thread_by_root, root, event["user"])

    @app.event("channel_shared")
    async def handle_channel_shared(body: Json) -> None:
        context.installation.shared_channels.record_envelope(body)

    @app.event("app_home_opened")
    async def handle_home_opened(event: Json) -> None:
        if event.get("tab") == "home":
            context.home.handle_visit(event["user"])

    @app.event(re.compile(".*"))
    async def ignore_event() -> None:
        """Without a listener there is no ack, and Slack would retry."""


async def _store_before_ack(store_event: Awaitable[None]) -> BoltResponse | None:
    try:
        await asyncio.wait_for(store_event, ACK_TIMEOUT_SECONDS)
    except TimeoutError:
        log.warning("Storing an event timed out, so it is not acked and Slack will redeliver it")
        return BoltResponse(status=503)
    return None


def _cancel_thread_by_root(transaction: Transaction, root: MessageRef, user_id: str) -> None:
    if slack_thread := find_slack_thread_by_root(transaction, root):
        cancel_thread(transaction, slack_thread.thread_id, user_id)
