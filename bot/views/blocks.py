"""Block Kit builders. Their text is mrkdwn, so callers must escape untrusted text."""

from collections.abc import Iterable

from agents.api import is_group_id
from bot.slack.types import Json
from bot.text import MessagePayload

DIVIDER: Json = {"type": "divider"}
_MAX_MENTION_COUNT = 10


def build_section(text: str, accessory: Json | None = None) -> Json:
    section = {"type": "section", "text": _build_mrkdwn(text)}
    return {**section, "accessory": accessory} if accessory else section


def build_context(*parts: str) -> Json:
    """Join the non-empty `parts` on one line."""
    return {"type": "context", "elements": [_build_mrkdwn(" · ".join(filter(None, parts)))]}


def build_header(text: str) -> Json:
    return {"type": "header", "text": build_plain_text(text)}


def build_actions(buttons: Iterable[Json]) -> Json:
    return {"type": "actions", "elements": list(buttons)}


def build_button(label: str, action_id: str, value: str, style: str = "") -> Json:
    button = {"type": "button", "text": build_plain_text(label), "action_id": action_id, "value": value}
    return {**button, "style": style} if style else button


def build_plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def build_text_message(text: str) -> MessagePayload:
    return MessagePayload(text, [build_section(text)])


def format_link(url: str | None, label: str) -> str:
    """Return an empty string if there is no `url`."""
    return f"<{url.replace('&', '&amp;')}|{label}>" if url else ""


def format_mentions(ids: Iterable[str]) -> str:
    """`ids` are of members or user groups."""
    mentions = [f"<!subteam^{item}>" if is_group_id(item) else f"<@{item}>" for item in sorted(ids)]
    return " or ".join(mentions[:_MAX_MENTION_COUNT]) or "an approver"


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _build_mrkdwn(text: str) -> Json:
    return {"type": "mrkdwn", "text": text, "verbatim": True}
