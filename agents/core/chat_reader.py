"""The protocol through which tools read the team's chat. `bot/` implements it."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadRequest:
    """Comes from the run, and never from a model."""

    requester_id: str
    channel_id: str  # where the run's output is posted
    conversation_id: str
    is_task: bool
    max_bytes: int  # of the result, in UTF-8


class SearchHit(NamedTuple):
    text: str  # must not be stored
    link: str


class ChatFile(NamedTuple):
    name: str  # unique in the chat
    iter_content: Callable[[], AsyncGenerator[bytes]]  # raises only `UserFacingError`


class ThreadTranscript(NamedTuple):
    text: str
    files: list[ChatFile]  # of the linked message


class ChatReader(Protocol):
    """Each method checks access for the requester and the audience, and raises only `UserFacingError`."""

    async def read_channel(self, request: ReadRequest, channel: str, oldest: str, latest: str) -> str: ...

    async def read_thread(self, request: ReadRequest, link: str) -> ThreadTranscript: ...

    async def search_messages(self, request: ReadRequest, query: str) -> list[SearchHit]: ...
