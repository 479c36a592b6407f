"""Parses a Slack message event into an `InboundMessage`."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from agents.api import build_mention_id
from bot.ingest.typed_decisions import TypedDecision, parse_typed_decision
from bot.slack.types import BotIdentity, Json, MessageRef, is_direct_message
from bot.slack.users import SYSTEM_USER_IDS
from bot.text import find_addressed_ids, find_user_ids

# An edit adds the mention, precedes the first processing of its message, or only revises the text.
type EditKind = Literal["mention", "unprocessed", "revision"]

_NEW_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast", "bot_message", "me_message")
_LEADING_MENTION = re.compile(
    r"\s*((hey|hi|hello|cc|fyi|thanks)[\s,:]+)?<(@|!subteam|!here|!channel)", re.IGNORECASE
)
# "Is that right, @Bob?", but neither "Ask @Bob" nor "Invite @Ann, @Bob".
_TRAILING_MENTION = re.compile(r"(?<!>)[,?]\s*+<@[^<>]*+>[\s?!.]*+$")
_ONLY_MENTIONS = re.compile(r"(<(@|!subteam)[^<>]*+>|[\s,.]|and)++")
_MENTION_PREFIX = '(<@|"user_id": ")'  # in a message as JSON


@dataclass(frozen=True, slots=True, kw_only=True)
class InboundMessage:
    event: Json  # ingestion adds `bot_group_ids` and, to an edit, `change_ts` and `edit_kind`
    ts: str
    root: MessageRef
    user_id: str
    is_from_bot: bool  # certainly; only users.info tells other bots from people who post through an app
    mentions_bot: bool
    addresses_other_user: bool
    has_only_mentions: bool  # such a message can still answer a question
    is_reply_to_bot: bool  # the root is one of this bot's messages
    decision: TypedDecision | None  # if the whole message is one

    @property
    def ref(self) -> MessageRef:
        return MessageRef(self.root.channel_id, self.ts)

    @property
    def version(self) -> float:
        return float(self.event.get("change_ts", 0))

    @property
    def edit_kind(self) -> EditKind | None:
        return self.event.get("edit_kind")

    @property
    def addressed_ts(self) -> str:
        """When the message was sent, or an edit added the mention."""
        return self.event["change_ts"] if self.edit_kind == "mention" else self.ts

    @property
    def inbox_id(self) -> str:
        return build_mention_id(self.ts) if self.edit_kind == "mention" else self.ts

    @property
    def can_decide(self) -> bool:
        """An edit is out of sequence, and an app can post without its user having seen a request."""
        return "edited" not in self.event and "bot_id" not in self.event

    @property
    def is_stop(self) -> bool:
        return self.decision is not None and self.decision.is_stop

    @property
    def is_reply(self) -> bool:
        return self.ts != self.root.ts

    @property
    def is_unthreaded_dm(self) -> bool:
        return is_direct_message(self.root.channel_id) and not self.is_reply

    @property
    def can_start_conversation(self) -> bool:
        is_addressed = self.mentions_bot or is_direct_message(self.root.channel_id)
        return is_addressed and not self.is_from_bot and self.edit_kind != "revision"


def is_own_message(message: Json, identity: BotIdentity) -> bool:
    return message.get("user") == identity.user_id or message.get("bot_id") == identity.bot_id


def parse_message(event: Json, identity: BotIdentity) -> InboundMessage | None:
    """Return None if `event` is not a new message, or is this bot's own."""
    if is_own_message(event, identity) or event.get("subtype") not in _NEW_MESSAGE_SUBTYPES:
        return None
    addressed_ids = find_addressed_ids(event)
    if addressed_ids & {identity.user_id, identity.bot_id}:
        event = _normalize_mentions(event, identity)
    text = event.get("text") or ""
    mentions_bot = bool(addressed_ids & {identity.user_id, identity.bot_id, *event.get("bot_group_ids", ())})
    addresses_bot = mentions_bot or is_direct_message(event["channel"])
    return InboundMessage(
        event=event,
        ts=event["ts"],
        root=MessageRef(event["channel"], event.get("thread_ts") or event["ts"]),
        user_id=event.get("user", ""),
        is_from_bot=event.get("user") in (None, *SYSTEM_USER_IDS) or event.get("subtype") == "bot_message",
        mentions_bot=mentions_bot,
        addresses_other_user=not addresses_bot
        and bool(_LEADING_MENTION.match(text) or _TRAILING_MENTION.search(text)),
        has_only_mentions=bool(_ONLY_MENTIONS.fullmatch(text)),
        is_reply_to_bot=event.get("parent_user_id") == identity.user_id,
        decision=parse_event_decision(event, identity.user_id, {}),
    )


def parse_event_decision(event: Json, bot_user_id: str, names: Mapping[str, str]) -> TypedDecision | None:
    """`names` resolves the mentions in a rejection's reason."""
    if event.get("files"):
        return None
    text = re.sub(rf"<@{bot_user_id}(\|[^>]*)?>", " ", event.get("text") or "")
    decision = parse_typed_decision(text, names)
    if decision and ("edited" in event or ("bot_id" in event and not decision.is_stop)):
        return None  # see `InboundMessage.can_decide`
    return decision


def _normalize_mentions(event: Json, identity: BotIdentity) -> Json:
    """Replace the bot's other ids with its user id.

    The mobile app can insert the bot id. On Enterprise Grid, `text` can have a `W` id where a block has `U`.
    """
    content = json.dumps({key: event[key] for key in ("text", "blocks") if key in event})
    if not re.search(rf"{_MENTION_PREFIX}(W|{identity.bot_id})", content):
        return event
    aliases = [identity.bot_id]
    text_ids, block_ids = (find_user_ids({key: event.get(key)}) for key in ("text", "blocks"))
    if len(text_ids) == len(block_ids):
        for text_id, block_id in zip(text_ids, block_ids, strict=True):
            if identity.user_id in (text_id, block_id) and {text_id[:1], block_id[:1]} == {"U", "W"}:
                aliases += [text_id, block_id]
    pattern = rf"{_MENTION_PREFIX}(?:{'|'.join(map(re.escape, aliases))})\b"
    normalized: Json = json.loads(re.sub(pattern, rf"\g<1>{identity.user_id}", content))
    return event | normalized
