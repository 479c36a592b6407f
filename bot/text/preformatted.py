"""Renders text exactly, for a user who must approve it."""

import re
import unicodedata

from .spans import MAX_MESSAGE_BYTES, Block, Span, build_container, build_rich_text, split_text

_NOT_PRINTABLE_ASCII = re.compile(r"[^\t\n -~]")
# Printable by Unicode category, but with no glyph: joiners, fillers, variation selectors, blank Braille.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)


def render_preformatted(text: str) -> list[list[Block]]:
    """Render `text` as the blocks of one or more messages, with invisible characters as escape sequences."""
    escaped = escape_invisible_characters(text)
    spans_by_message = [[Span(chunk)] for chunk in split_text(escaped, MAX_MESSAGE_BYTES)] or [[]]
    return [[build_rich_text(build_container("preformatted", spans))] for spans in spans_by_message]


def escape_invisible_characters(text: str) -> str:
    return _NOT_PRINTABLE_ASCII.sub(lambda match: _escape_if_invisible(match[0]), text)


def _escape_if_invisible(character: str) -> str:
    if unicodedata.category(character)[0] in "CZ" or _INVISIBLE.match(character):
        return character.encode("unicode_escape").decode()
    return character
