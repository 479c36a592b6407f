"""Escapes mentions and markup in untrusted text, for the fields that Slack parses."""

import html
import re

ALLOWED_URL_SCHEMES = ("https://", "http://", "mailto:")

# Invisible, but Slack does not recognize markup that contains it.
_ZERO_WIDTH_SPACE = "\u200b"
_BROADCAST_MENTION = re.compile(r"@(?=here|channel|everyone)", re.IGNORECASE)

# A zero-width space follows each match. The next character decides a match, so streamed text never changes.
_STREAM_MARKUP = re.compile(
    rf"""
      <(?=\S)                                  # mentions and Slack's own links
    | (?<![^\W_])@(?=\S)                       # bare mentions, but not e-mail addresses
    | &(?=\#) | &comma(?=t)                    # entities that could encode either
    | !(?=\[)                                  # images
    | \](?=:|\((?!{"|".join(ALLOWED_URL_SCHEMES)}))   # links whose scheme may not be allowed
    """,
    re.VERBOSE,
)
_TABLE_DELIMITER_ROW = re.compile(r"^[ \t>]*+(?:\|[ \t]*+:?-|:?-++:?[ \t]*+\|)", re.MULTILINE)


def escape_mrkdwn(text: str) -> str:
    """Escape `text` for a mrkdwn text object or a message's fallback `text`."""
    return _BROADCAST_MENTION.sub("@" + _ZERO_WIDTH_SPACE, html.escape(text, quote=False))


def truncate_line(text: str, max_length: int) -> str:
    """Collapse `text` to one line of at most `max_length` characters. Call it before escaping."""
    line = " ".join(text.split())
    if len(line) <= max_length:
        return line
    return line[: max_length - 1].rstrip() + "…" if max_length > 0 else ""


def sanitize_stream_text(markdown: str) -> str:
    """Return the escaped prefix of `markdown` that is safe to stream. More input only appends to it."""
    markdown = _truncate_at_second_table(markdown)
    prefix, link_separator, partial_url = markdown.rpartition("](")
    if link_separator and any(
        scheme.startswith(partial_url) and scheme != partial_url for scheme in ALLOWED_URL_SCHEMES
    ):
        markdown = prefix + "]"  # The link's scheme is not known yet.
    return _STREAM_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", markdown)


def _truncate_at_second_table(markdown: str) -> str:
    """Slack allows one table in a message. Stop before the character that makes a second one."""
    first = _TABLE_DELIMITER_ROW.search(markdown)
    first_end = markdown.find("\n\n", first.end()) if first else -1
    second = _TABLE_DELIMITER_ROW.search(markdown, first_end) if first_end >= 0 else None
    return markdown[: second.end() - 1] if second else markdown
