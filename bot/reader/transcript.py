"""Formats Slack messages as text for a model, within a size limit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.slack.types import BotIdentity, Json, MessageRef
from bot.text import extract_plain_text

_TRUNCATION_MARK = " [The rest of this message is left out.]"


@dataclass(frozen=True, slots=True, kw_only=True)
class TranscriptFormatter:
    identity: BotIdentity
    names: Mapping[str, str]  # by user or channel id
    timezone: ZoneInfo

    def format_message(self, message: Json, channel_id: str) -> str:
        root = MessageRef(channel_id, message.get("thread_ts") or message["ts"])
        details = self.identity.build_permalink(root, message["ts"])
        if reply_count := message.get("reply_count"):
            details += f" (replies: {reply_count})"
        return self.format_entry(message, details)

    def format_entry(self, message: Json, details: str) -> str:
        sent_at = datetime.fromtimestamp(float(message["ts"]), self.timezone)
        text = extract_plain_text(message, self.names, self.identity.user_id)
        entry = f"{self._format_author(message)}, {sent_at:%a %Y-%m-%d %H:%M}, {details}\n{text}"
        # The text is indented, so that it cannot be mistaken for another user's entry.
        return "\n  ".join(entry.splitlines())

    def _format_author(self, message: Json) -> str:
        user_id = message.get("user", "")
        if user_id == self.identity.user_id:
            return "You"
        if "bot_id" in message or not user_id:
            name = message.get("bot_profile", {}).get("name") or message.get("username") or "An app"
            return f"{self.names.get(user_id, name)} (an app)"
        return f"{self.names[user_id]} ({user_id})" if user_id in self.names else str(user_id)


def take_entries(entries: Iterable[str], max_bytes: int) -> list[str]:
    """Return the first `entries` that fit in `max_bytes`. The first is truncated if it alone does not."""
    taken: list[str] = []
    for entry in entries:
        size_bytes = len(entry.encode(errors="replace")) + 1
        if size_bytes > max_bytes:
            return taken or [truncate_entry(entry, max_bytes)]
        taken.append(entry)
        max_bytes -= size_bytes
    return taken


def truncate_entry(entry: str, max_bytes: int) -> str:
    content = entry.encode(errors="replace")
    if len(content) <= max_bytes:
        return entry
    return content[: max(max_bytes - len(_TRUNCATION_MARK), 0)].decode(errors="ignore") + _TRUNCATION_MARK
