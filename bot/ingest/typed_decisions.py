"""Parses decisions that a user types as a message: `approve 2`, "yes please", "no, use staging", `stop`."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from bot.ingest.decision_words import EMOJI_CODE, IGNORABLE_CHARACTERS, REASON_CONJUNCTIONS, classify_text
from bot.text import extract_plain_text

# The first three are commands. The others stand for any phrase of that meaning in `decision_words.toml`.
type Keyword = Literal["approve", "reject", "stop", "yes", "no", "stop_phrase"]

_COMMANDS: dict[str, Keyword] = {
    "approve": "approve",
    "approved": "approve",
    "reject": "reject",
    "rejected": "reject",
    "stop": "stop",
    "cancel": "stop",
}
_KEYWORD_BY_MEANING: dict[str | None, Keyword] = {"yes": "yes", "no": "no", "stop": "stop_phrase"}
_STYLE_DELIMITERS = "*_`"
_IGNORABLE = rf"[{IGNORABLE_CHARACTERS}]*+"
_COMMAND = re.compile(
    rf"{_IGNORABLE}(?P<keyword>[a-z]++)"
    rf"(?:[\s{_STYLE_DELIMITERS}(#]*+(?P<request_number>[0-9]{{1,6}}))?{_IGNORABLE}"
)
# A space alone is no separator: "no idea" and the Portuguese "no staging" ("on staging") reject nothing.
_REASON_SEPARATOR = "|".join(
    [
        r"[,;!–—\n，；！。、：]",
        rf"(?!{EMOJI_CODE}):",
        r"\.++\s(?!\d)",  # "No. 2" is a number
        r"-\s",
        rf"\s(?=(?:{'|'.join(REASON_CONJUNCTIONS)})\b)",
    ]
)
_PREFIX_BEFORE_REASON = re.compile(
    rf"((?:(?!{EMOJI_CODE})[{IGNORABLE_CHARACTERS}])*+(?>{EMOJI_CODE}|.){{1,40}}?)(?:{_REASON_SEPARATOR})",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TypedDecision:
    keyword: Keyword
    reason: str = ""
    request_number: int | None = None

    @property
    def is_command(self) -> bool:
        """A command is meant for the bot wherever it is typed. A phrase may be meant for a colleague."""
        return self.keyword in ("approve", "reject", "stop")

    @property
    def is_stop(self) -> bool:
        return self.keyword in ("stop", "stop_phrase")

    @property
    def is_approval(self) -> bool:
        return self.keyword in ("approve", "yes")


def parse_typed_decision(text: str, names: Mapping[str, str] | None = None) -> TypedDecision | None:
    """Parse the mrkdwn `text` as a decision. Return None if it contains anything else.

    `names` maps user and channel ids to display names, for mentions in the reason.
    """
    if decision := _parse_without_reason(text):
        return decision
    match = _PREFIX_BEFORE_REASON.match(text)
    decision = _parse_without_reason(match[1]) if match else None
    if not match or not decision or decision.keyword not in ("reject", "no"):
        return None
    reason = _strip_closing_delimiters(text[match.end() :], match[1])
    if decision.keyword == "no":
        match classify_text(reason):
            case "stop":
                return TypedDecision("stop_phrase")
            case "yes" | "reassurance":  # "no, go ahead"
                return None
    return replace(decision, reason=extract_plain_text({"text": reason}, names or {}))


def _parse_without_reason(text: str) -> TypedDecision | None:
    match = _COMMAND.fullmatch(unicodedata.normalize("NFKC", text).casefold())
    if match and (command := _COMMANDS.get(match["keyword"])):
        if match["request_number"] is None:
            return TypedDecision(command)
        return None if command == "stop" else TypedDecision(command, "", int(match["request_number"]))
    keyword = _KEYWORD_BY_MEANING.get(classify_text(text))
    return TypedDecision(keyword) if keyword else None


def _strip_closing_delimiters(reason: str, prefix: str) -> str:
    """Remove from `reason` the style delimiters that close those left open in `prefix`.

    They are either at its start (`*reject:* why`) or at its end (`*reject: why*`).
    """
    unclosed = "".join(delimiter for delimiter in _STYLE_DELIMITERS if prefix.count(delimiter) % 2)
    if reason.startswith(tuple(unclosed)):
        return reason.lstrip(unclosed).strip()
    return reason.rstrip().rstrip(unclosed).strip()
