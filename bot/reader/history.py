"""Fetches the messages of a channel or a thread, and leaves part of Slack's rate limit for replies."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from agents.api import Database
from bot.db.history_calls import reserve_history_call
from bot.slack.client import SlackClient
from bot.slack.types import Json, MessageRef

# Of Slack's 50 for each method. Ingest and delivery use the same methods, and a person waits for those.
MAX_CALLS_PER_MINUTE = 40
MAX_TASK_CALLS_PER_MINUTE = 30  # so that tasks never make a conversation's read wait
_MAX_PAGE_SIZE = 999


class MessagePage(NamedTuple):
    messages: list[Json]  # newest first
    has_earlier: bool


class HistoryFetcher:
    def __init__(self, database: Database, client: SlackClient, *, is_task: bool) -> None:
        self._database = database
        self._client = client
        self._max_call_count = MAX_TASK_CALLS_PER_MINUTE if is_task else MAX_CALLS_PER_MINUTE

    async def fetch_channel_page(self, channel_id: str, oldest: str, latest: str, limit: int) -> MessagePage:
        """Return the newest messages between `oldest` and `latest`."""
        pages = self._iterate_pages(
            "conversations.history",
            channel=channel_id,
            oldest=oldest,
            latest=latest,
            limit=min(limit, _MAX_PAGE_SIZE),
        )
        async for page in pages:
            if page["messages"]:  # Slack can return an empty page before the last one
                return MessagePage(page["messages"], page.get("has_more", False))
        return MessagePage([], has_earlier=False)

    async def fetch_thread(self, ref: MessageRef, latest: str | None, limit: int) -> tuple[Json, MessagePage]:
        """Return the root of the thread that holds `ref`, and its newest replies before `latest`."""
        replies: deque[Json] = deque(maxlen=limit)
        root, reply_count = None, 0
        # Slack returns the oldest replies first, so the newest need every page.
        async for page in self._iterate_pages(
            "conversations.replies", channel=ref.channel_id, ts=ref.ts, latest=latest, limit=_MAX_PAGE_SIZE
        ):
            root = root or page["messages"][0]
            if (root_ts := root.get("thread_ts", ref.ts)) != ref.ts:
                return await self.fetch_thread(MessageRef(ref.channel_id, root_ts), latest, limit)
            page_replies = [message for message in page["messages"] if message["ts"] != ref.ts]
            replies.extend(page_replies)
            reply_count += len(page_replies)
        assert root
        return root, MessagePage(list(reversed(replies)), reply_count > limit)

    async def _iterate_pages(self, method: str, **arguments: Any) -> AsyncIterator[Json]:
        cursor = None
        while True:
            await self._wait_for_rate_limit(method)
            page = await self._client.call_with_retry(method, **arguments, cursor=cursor)
            yield page
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    async def _wait_for_rate_limit(self, method: str) -> None:
        while delay := await self._database.write(reserve_history_call, method, self._max_call_count):  # noqa: ASYNC110
            await asyncio.sleep(delay)
