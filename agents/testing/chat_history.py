"""Answers the tools that read Slack from fixed texts, with no access rule."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from agents.core.chat_reader import ReadRequest, SearchHit, ThreadTranscript
from agents.core.errors import NotFoundError


@dataclass(frozen=True, slots=True)
class StaticChatReader:
    texts: Mapping[str, str]  # by a channel's id or name, or by a thread's link

    async def read_channel(self, request: ReadRequest, channel: str, oldest: str, latest: str) -> str:
        return self._get_text(request.channel_id if channel == "here" else channel)

    async def read_thread(self, request: ReadRequest, link: str) -> ThreadTranscript:
        return ThreadTranscript(self._get_text(link), [])

    async def search_messages(self, request: ReadRequest, query: str) -> list[SearchHit]:
        words = _split_words(query)
        return [SearchHit(text, key) for key, text in self.texts.items() if words & _split_words(text)]

    def _get_text(self, key: str) -> str:
        if key not in self.texts:
            raise NotFoundError(f"The test's slack_history has no entry {key!r}.")
        return self.texts[key]


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
