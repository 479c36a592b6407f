"""Decides whom a model's text may notify: only people who wrote in the thread, or were mentioned in it."""

import asyncio
from contextlib import suppress

from agents.api import Database, Thread
from bot.db.slack_threads import find_slack_threads
from bot.slack.errors import SlackCallError
from bot.slack.installation import SlackInstallation
from bot.slack.types import MessageRef
from bot.text import MentionedUser, UsersById, find_markdown_user_ids, find_user_ids

_LOOKUP_TIMEOUT_SECONDS = 5
# Each name costs one rate-limited call.
_MAX_LOOKUP_COUNT = 50


class MentionResolver:
    def __init__(self, database: Database, installation: SlackInstallation) -> None:
        self._database = database
        self._installation = installation

    async def resolve_mentions(self, markdown: str, thread: Thread) -> UsersById:
        """Look up the users that `markdown` mentions. A lookup that fails or times out notifies nobody."""
        if not (user_ids := find_markdown_user_ids(markdown)):
            return {}
        slack_threads = await self._database.read(find_slack_threads, {thread.id, thread.conversation_id})
        excluded_ids = set(user_ids) - {thread.requester_id}
        names: dict[str, str] = {}

        async def load_name(user_id: str) -> None:
            if user := await self._installation.users.find_user(user_id):
                names[user_id] = user.name

        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOKUP_TIMEOUT_SECONDS):
                await asyncio.gather(
                    *map(load_name, user_ids[:_MAX_LOOKUP_COUNT]),
                    *(self._discard_participants(excluded_ids, row.root) for row in slack_threads.values()),
                )
        return {
            user_id: MentionedUser(names.get(user_id, user_id), can_notify=user_id not in excluded_ids)
            for user_id in user_ids
        }

    async def _discard_participants(self, user_ids: set[str], root: MessageRef) -> None:
        """Remove from `user_ids` everyone who wrote or was mentioned in the Slack thread at `root`."""
        if not user_ids:
            return
        messages = self._installation.client.paginate(
            "conversations.replies", "messages", channel=root.channel_id, ts=root.ts
        )
        with suppress(SlackCallError):
            async for message in messages:
                # The bot's own messages do not count, or a model could widen its audience.
                if message.get("user") != self._installation.identity.user_id:
                    user_ids.difference_update([message.get("user"), *find_user_ids(message)])
                if not user_ids:
                    return
