"""Inline rules for what Slack parses in a typed message, but not in rich text: URLs, `<...>` and emoji."""

import html
import re
from collections.abc import Mapping
from typing import NamedTuple

from markdown_it.rules_inline import StateInline

from .escaping import truncate_line
from .spans import MAX_NAME_LENGTH, Span

_USER_MENTION = re.compile(r"<@([UW][A-Z0-9]{1,20})[|>]")
_CHANNEL_ID = re.compile(r"[CG][A-Z0-9]{1,20}")
_CONTROL_SEQUENCE = re.compile(r"<((?:[@#!]|https?://|mailto:)[^\s<>|]++)(?:\|([^<>\n]*+))?>")
_INCOMPLETE_SEQUENCE = re.compile(r"<(?:[@#!hm][^<>\n]*+)?\Z")
_BROADCASTS = ("!here", "!channel", "!everyone")
_EMOJI_CODE = re.compile(
    r":((?:[+-]1|100|1234|[0-9]*+[a-z][a-z0-9_+-]{0,99}+)(?:::skin-tone-[2-6])?):(?![A-Za-z0-9])"
)
_WORD_BEFORE_COLON = re.compile(r"[A-Za-z0-9:]")  # 10:100:, std::map::
# Thai, Chinese, Japanese and Korean text follows a URL with no space.
_UNSPACED_SCRIPT = r"[\u0e00-\u0e7f\u2e80-\ud7ff]"
_URL_BODY = (
    rf"(?:(?!\*\*|~~|(?<=[A-Za-z0-9]){_UNSPACED_SCRIPT})[!#-'*-;=?-Z^_a-z~\w\u0300-\u036f\u0900-\u0e7f]"
    r"|\([^\s()<>]*+\)|\[[\w.-]*+\](?!\())++"
)
_URL_PREFIX = re.compile(r"(?:https?|(?<![a-z0-9_@./-])www)\Z", re.IGNORECASE)
_URL_AFTER_SCHEME = re.compile(f"://{_URL_BODY}")
_URL_AFTER_WWW = re.compile(rf"\.[A-Za-z0-9-]++\.(?=[A-Za-z]){_URL_BODY}")
_TRAILING_PUNCTUATION = ".,;:!?'*~"


class MentionedUser(NamedTuple):
    name: str
    can_notify: bool  # Otherwise the name is rendered as text.


type UsersById = Mapping[str, MentionedUser]


def find_markdown_user_ids(markdown: str) -> list[str]:
    """Return the id in each `<@id>` of `markdown`, once, in order."""
    return list(dict.fromkeys(_USER_MENTION.findall(markdown)))


def replace_control_sequences(partial_markdown: str, names: Mapping[str, str]) -> str:
    """Write mentions as names and Slack's links as Markdown, for a stream. `names` is by user id.

    An incomplete sequence at the end is withheld, so that more input only appends to the result.
    """

    def convert_match(match: re.Match[str]) -> str:
        target, label = match[1], match[2] or ""
        if target.startswith("@"):
            return "@" + names.get(target[1:], label.removeprefix("@") or "someone")
        if target.startswith("#"):
            return f"#{label or 'channel'}" if _CHANNEL_ID.fullmatch(target[1:]) else match[0]
        if target in _BROADCASTS:
            return f"@{target[1:]}"
        if target.startswith("!"):
            return label or match[0]
        return f"[{label or target}]({target})"

    return _CONTROL_SEQUENCE.sub(convert_match, _INCOMPLETE_SEQUENCE.sub("", partial_markdown))


def parse_bare_url(state: StateInline, silent: bool) -> bool:
    """Runs after `http`, `https` or `www`, so that underscores in the URL are not parsed as emphasis."""
    if silent or state.linkLevel or not (prefix_match := _URL_PREFIX.search(state.pending[-5:])):
        return False
    prefix = prefix_match[0]
    has_scheme = prefix.lower() != "www"
    match = (_URL_AFTER_SCHEME if has_scheme else _URL_AFTER_WWW).match(state.src, state.pos, state.posMax)
    if not match:
        return False
    is_in_underscores = any(last.marker == ord("_") and last.open for last in state.delimiters[-1:])
    remainder = match[0].rstrip(_TRAILING_PUNCTUATION + "_" * is_in_underscores)
    if not remainder.strip(":/"):
        return False
    state.pending = state.pending.removesuffix(prefix)
    text = prefix + remainder
    _push_span(state, _build_link(state, text if has_scheme else f"https://{text}", text))
    state.pos += len(remainder)
    return True


def parse_control_sequence(state: StateInline, silent: bool) -> bool:
    """Parse `<url|label>`, `<@user>`, `<#channel>` and `<!broadcast>`."""
    if not (match := _CONTROL_SEQUENCE.match(state.src, state.pos, state.posMax)):
        return False
    if (span := _convert_control_sequence(state, match[1], html.unescape(match[2] or "").strip())) is None:
        return False
    if not silent:
        _push_span(state, span)
    state.pos = match.end()
    return True


def parse_emoji_code(state: StateInline, silent: bool) -> bool:
    if silent or not (match := _EMOJI_CODE.match(state.src, state.pos, state.posMax)):
        return False
    if state.pos and _WORD_BEFORE_COLON.match(state.src, state.pos - 1) and state.pending:
        return False
    _push_span(state, Span(match[0], kind="emoji", target=match[1]))
    state.pos = match.end()
    return True


def _convert_control_sequence(state: StateInline, target: str, label: str) -> Span | None:
    """Return None if the sequence has no meaning in Slack, like `<!DOCTYPE>`."""
    sigil, identifier = target[0], target[1:]
    if sigil == "@":
        users: UsersById = state.env["users"]
        user = users.get(identifier) or MentionedUser(label.removeprefix("@") or identifier, False)
        text = truncate_line(f"@{user.name}", MAX_NAME_LENGTH)
        return Span(text, kind="user", target=identifier if user.can_notify else "")
    if sigil == "#":
        if not _CHANNEL_ID.fullmatch(identifier):
            return None
        return Span(truncate_line(f"#{label or identifier}", MAX_NAME_LENGTH), (), "", "channel", identifier)
    if target in _BROADCASTS:
        return Span(f"@{identifier}")
    if target.startswith("!subteam^"):
        return Span("@" + (label.removeprefix("@") or "group"))
    if sigil == "!":
        return Span(label) if target.startswith("!date^") and label else None
    url = target.replace("&amp;", "&")
    link = _build_link(state, url, label or url)
    return link if link.url else None


def _build_link(state: StateInline, url: str, text: str) -> Span:
    normalized_url = state.md.normalizeLink(url)
    return Span(text, url=normalized_url if state.md.validateLink(normalized_url) else "")


def _push_span(state: StateInline, span: Span) -> None:
    state.push("span", "", 0).meta = {"span": span}
