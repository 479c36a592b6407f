"""The entities of the fake workspace."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sidethread.fake_slack import message_text
from sidethread.fake_slack.message_text import Json

ChannelKind = Literal["channel", "group", "im", "mpim"]


class FakeApiError(Exception):
    """An `ok: false` response. A non-empty `reason` marks a malformed request, recorded as a violation."""

    def __init__(self, code: str, reason: str = "", **extra: Any) -> None:
        super().__init__(code)
        self.code = code
        self.reason = reason
        self.extra = extra


class ApiArguments(dict[str, Any]):
    """The arguments of an API call. Indexing a missing one raises `FakeApiError`."""

    def __missing__(self, name: str) -> Any:
        raise FakeApiError("invalid_arguments", f"missing required field: {name}")

    def get_bool(self, name: str, default: bool = False) -> bool:
        return str(self.get(name, default)).lower() in ("1", "true")

    def get_number(self, name: str, default: float | None = None) -> float:
        value = self[name] if default is None else self.get(name) or default
        try:
            return float(value)
        except TypeError, ValueError:
            raise FakeApiError("invalid_arguments", f"{name} must be a number, not {value!r}") from None


@dataclass
class ApiCall:
    """One Web API request. `received_at` is a `time.perf_counter` value."""

    method: str
    args: Json
    received_at: float = field(default_factory=time.perf_counter)
    error: str | None = None


@dataclass
class Delivery:
    """One attempt to deliver an event, interaction or slash command. `acked_after` is in seconds."""

    kind: str
    payload: Json = field(repr=False)
    retry: int
    sent_at: float = field(default_factory=time.perf_counter)
    acked_after: float | None = None


@dataclass
class User:
    id: str
    name: str
    team: str
    guest: bool = False
    bot_id: str | None = None
    timezone: str | None = "UTC"
    locale: str = "en-US"


@dataclass
class File:
    id: str
    name: str
    content: bytes = field(repr=False)
    user: str
    url: str
    title: str = ""
    canvas_markdown: str | None = None  # Set for a canvas, whose `content` is HTML.
    transcript_cues: list[str] | None = None  # Set for a clip. Empty if it has no transcript.
    pending_poll_count: int = 0  # The number of `files.info` calls until the transcript is complete.


@dataclass(eq=False, repr=False)
class Message:
    """One message. Edits mutate this object and increment `edit_count`."""

    channel: str
    ts: str
    user: str
    text: str = ""
    thread_ts: str | None = None
    blocks: list[Json] = field(default_factory=list)
    attachments: list[Json] = field(default_factory=list)
    metadata: Json | None = None
    files: list[File] = field(default_factory=list)
    reactions: list[str] = field(default_factory=list)
    recipient: str | None = None
    broadcast: bool = False
    via_app: bool = False  # posted by an app, with the user's token
    streaming: bool = False
    deleted: bool = False
    edit_count: int = 0
    edited_ts: str | None = None
    posted_at: float = field(default_factory=time.perf_counter)

    @cached_property
    def content(self) -> str:
        return message_text.extract_text(self.text, self.blocks)

    @property
    def buttons(self) -> list[str]:
        return [label for label, _, _ in message_text.list_buttons(self.blocks)]

    @property
    def mentions(self) -> list[str]:
        return message_text.extract_mentions(self.text, self.blocks + self.attachments)

    def set_content(self, text: str, blocks: list[Json]) -> None:
        self.text, self.blocks = text, blocks
        vars(self).pop("content", None)

    def __repr__(self) -> str:
        extras = [f"[{label}]" for label in self.buttons] + [f"<file {file.name}>" for file in self.files]
        extras += [f":{name}:" for name in self.reactions] + ["(streaming)"] * self.streaming
        return " ".join([f"{self.ts} {self.user}: {self.content[:300]!r}", *extras])


@dataclass(eq=False)
class View:
    """A modal or a Home tab. Updates mutate this object."""

    raw: Json

    @property
    def blocks(self) -> list[Json]:
        return list(self.raw["blocks"])

    @property
    def content(self) -> str:
        return message_text.extract_text("", self.blocks)

    @property
    def buttons(self) -> list[str]:
        return [label for label, _, _ in message_text.list_buttons(self.blocks)]


@dataclass
class Channel:
    """`members` is None if every user is a member. The message lists are sorted by `ts`."""

    id: str
    name: str
    kind: ChannelKind
    members: list[str] | None
    has_bot: bool = True
    is_connected: bool = False  # Shared with another organisation, even if none of its users has joined.
    is_org_shared: bool = False  # In both workspaces of the organisation.
    by_ts: dict[str, Message] = field(default_factory=dict)
    top_level_messages: list[Message] = field(default_factory=list)
    threads: dict[str, list[Message]] = field(default_factory=dict)

    def get_scope(self, access: str) -> str:
        return get_scope_for_kind(self.kind, access)


def get_scope_for_kind(kind: str, access: str) -> str:
    return f"{kind}:{access}" if kind in ("im", "mpim") else f"{kind}s:{access}"


def get_ts(message: Message | str) -> str:
    return message if isinstance(message, str) else message.ts
