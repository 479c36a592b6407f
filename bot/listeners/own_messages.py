"""Acks the events for the bot's own posts and edits, which are most events, without matching a listener."""

from collections.abc import Awaitable, Callable

from slack_bolt import BoltResponse
from slack_bolt.middleware.async_middleware import AsyncMiddleware
from slack_bolt.request.async_request import AsyncBoltRequest

from bot.ingest.change_events import parse_deletion
from bot.ingest.parser import is_own_message
from bot.slack.installation import SlackInstallation


class OwnMessageFilter(AsyncMiddleware):
    """Unlike Bolt's own filter, it passes on deletions, because a card may be the root of a thread."""

    def __init__(self, installation: SlackInstallation) -> None:
        self._installation = installation

    async def async_process(
        self, *, req: AsyncBoltRequest, resp: BoltResponse, next: Callable[[], Awaitable[BoltResponse]]
    ) -> BoltResponse | None:
        event = req.body.get("event") or {}
        if (
            event.get("type") != "message"
            or not is_own_message(event.get("message") or event, self._installation.identity)
            or parse_deletion(event)
        ):
            return await next()
        self._installation.shared_channels.record_envelope(req.body)
        return BoltResponse(status=200, body="")  # `resp` is None after a middleware that called `next`
