"""Styled text runs and block fragments: their size in a message, and how to split them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal, NamedTuple

Block = dict[str, Any]

# Slack rejects a message at about 13,200 characters of block text, and some of its limits count bytes
# where its docs say characters. So sizes are in UTF-8 bytes. The remainder is for the caller's blocks.
MAX_MESSAGE_BYTES = 10_000
# Less than a message, so that a heading or an introduction fits above even the largest fragment.
MAX_FRAGMENT_BYTES = 9_000
# Counted for each element, which bounds the JSON size of a message that is mostly markup.
_ELEMENT_OVERHEAD_BYTES = 10
MAX_NAME_LENGTH = 80
# In order of preference.
_SPLIT_BOUNDARIES = ("\n\n", "\n", ". ", "。", " ")


class Span(NamedTuple):
    text: str
    styles: tuple[str, ...] = ()
    url: str = ""
    kind: Literal["text", "user", "channel", "emoji"] = "text"
    target: str = ""  # A user id, channel id or emoji name. Without one, the span is rendered as `text`.

    @property
    def size_bytes(self) -> int:
        if self.kind == "user":  # Constant, so that a retry paginates alike whether or not a lookup succeeds.
            return MAX_NAME_LENGTH + _ELEMENT_OVERHEAD_BYTES
        return len(self.text.encode()) + len(self.url) + _ELEMENT_OVERHEAD_BYTES

    def to_element(self) -> Block:
        """Return a rich text element, in which Slack parses no markup."""
        if self.kind == "emoji":
            return {"type": "emoji", "name": self.target}
        element: Block
        if self.target:
            element = {"type": self.kind, f"{self.kind}_id": self.target}
        elif self.url:
            element = {"type": "link", "url": self.url, "text": self.text}
        else:
            element = {"type": "text", "text": self.text}
        if self.styles:
            element["style"] = dict.fromkeys(self.styles, True)
        return element


class BlockFragment(NamedTuple):
    """A block that is never split between messages."""

    block: Block
    text: str
    size_bytes: int
    is_in_list: bool = False
    is_heading: bool = False  # Stays in the same message as the next fragment.
    is_continuation: bool = False  # Continues a paragraph or code block that was split.

    @classmethod
    def from_spans(cls, block: Block, spans: list[Span], **flags: bool) -> BlockFragment:
        size_bytes = _ELEMENT_OVERHEAD_BYTES + sum(span.size_bytes for span in spans)
        return cls(block, join_text(spans), size_bytes, **flags)


def join_text(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Merge adjacent text spans that have the same styles and URL, and drop empty ones."""
    merged: list[Span] = []
    groups = groupby((span for span in spans if span.text), lambda span: (span.kind, span.styles, span.url))
    for (kind, styles, url), group in groups:
        merged += [Span(join_text(group), styles, url)] if kind == "text" else group
    return merged


def build_rich_text(*elements: Block) -> Block:
    return {"type": "rich_text", "elements": list(elements)}


def build_container(kind: str, spans: Iterable[Span]) -> Block:
    """Build a section, quote or preformatted element. Slack rejects an empty one, so that gets a space."""
    return {
        "type": f"rich_text_{kind}",
        "elements": [span.to_element() for span in spans] or [Span(" ").to_element()],
    }


def split_text(text: str, max_bytes: int) -> Iterator[str]:
    """Split `text` into chunks of at most `max_bytes`, at a line, sentence or word boundary if possible."""
    start = 0
    while start < len(text):
        chunk = text[start : start + max_bytes].encode()[:max_bytes].decode(errors="ignore")
        if start + len(chunk) < len(text):
            for boundary in _SPLIT_BOUNDARIES:
                if (index := chunk.rfind(boundary, len(chunk) // 2)) >= 0:
                    chunk = chunk[: index + len(boundary)]
                    break
        yield chunk
        start += len(chunk)


def batch_spans(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """Split `spans` into one or more batches of at most `MAX_FRAGMENT_BYTES`."""
    batch: list[Span] = []
    remaining_bytes = MAX_FRAGMENT_BYTES
    for span in spans:
        for text in split_text(span.text, MAX_FRAGMENT_BYTES - len(span.url) - _ELEMENT_OVERHEAD_BYTES):
            chunk = span._replace(text=text)
            if chunk.size_bytes > remaining_bytes:
                yield batch
                batch, remaining_bytes = [], MAX_FRAGMENT_BYTES
            batch.append(chunk)
            remaining_bytes -= chunk.size_bytes
    yield batch
