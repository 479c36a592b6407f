"""Groups block fragments into messages within Slack's limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from .escaping import escape_mrkdwn
from .markdown_to_blocks import render_fragments
from .slack_syntax import UsersById
from .spans import MAX_MESSAGE_BYTES, Block, BlockFragment, Span, build_rich_text

# More would flood a thread.
MAX_MESSAGE_COUNT = 5
# Slack's limit is 50. The caller may add three, and two are a margin.
_MAX_BLOCK_COUNT = 45
# The limit of chat.update is 4,000 bytes.
_MAX_FALLBACK_BYTES = 3_000


@dataclass(frozen=True)
class MessagePayload:
    """The content of one message. `text` is the fallback that notifications show."""

    text: str
    blocks: list[Block]
    fallback_blocks: list[Block] | None = None  # sent if Slack rejects `blocks`; the default is plain text


def render_markdown_messages(markdown: str, users: UsersById | None = None) -> list[MessagePayload]:
    """Render all of `markdown`, in order, as messages that are within Slack's limits.

    They notify only the `users` with `can_notify`. Above `MAX_MESSAGE_COUNT`, the compact layout is tried.
    """
    # A lone surrogate cannot be encoded in a request.
    markdown = markdown.encode(errors="replace").decode().removeprefix("\ufeff")
    if not markdown.strip():
        return []
    messages = _render_messages(markdown, users or {}, is_compact=False)
    if len(messages) <= MAX_MESSAGE_COUNT:
        return messages
    return min(messages, _render_messages(markdown, users or {}, is_compact=True), key=len)


def _render_messages(markdown: str, users: UsersById, *, is_compact: bool) -> list[MessagePayload]:
    fragments = render_fragments(markdown, users, is_compact=is_compact)
    messages = []
    for group in _group_by_message(fragments, max_block_count=inf if is_compact else _MAX_BLOCK_COUNT):
        blocks = _merge_fragments(group)
        if is_compact:
            blocks = [build_rich_text(*(element for block in blocks for element in block["elements"]))]
        messages.append(MessagePayload(_build_fallback_text(group), blocks))
    return messages


def _group_by_message(
    fragments: Iterator[BlockFragment], max_block_count: float
) -> Iterator[list[BlockFragment]]:
    group: list[BlockFragment] = []
    size_bytes = block_count = table_count = 0
    for fragment in fragments:
        size_bytes += fragment.size_bytes
        is_table = fragment.block["type"] == "table"
        table_count += is_table
        if not group or not _can_merge(group[-1], fragment):
            block_count += 1
        if group and (size_bytes > MAX_MESSAGE_BYTES or block_count > max_block_count or table_count > 1):
            # A trailing heading moves to the next message, if it fits there.
            has_trailing_heading = len(group) > 1 and group[-1].is_heading
            heading_fits = group[-1].size_bytes + fragment.size_bytes <= MAX_MESSAGE_BYTES
            next_group = [group.pop()] if has_trailing_heading and heading_fits else []
            yield group
            group = next_group
            size_bytes = fragment.size_bytes + sum(heading.size_bytes for heading in group)
            block_count, table_count = 1 + len(group), int(is_table)
        group.append(fragment)
    if group:
        yield group


def _get_content_type(fragment: BlockFragment) -> str:
    block = fragment.block
    return str(block["elements"][0]["type"] if block["type"] == "rich_text" else block["type"])


def _can_merge(previous: BlockFragment, fragment: BlockFragment) -> bool:
    """A list shares one block, as do consecutive paragraphs, because Slack adds a margin between blocks."""
    if fragment.is_continuation or (previous.is_in_list and fragment.is_in_list):
        return True
    content_type = _get_content_type(fragment)
    is_paragraph = content_type in ("rich_text_section", "rich_text_quote")
    return is_paragraph and content_type == _get_content_type(previous)


def _merge_fragments(fragments: list[BlockFragment]) -> list[Block]:
    blocks = [fragments[0].block]
    for previous, fragment in pairwise(fragments):
        if _can_merge(previous, fragment):
            line_breaks = Span("\n" if previous.is_heading else "\n\n")
            separator = [] if fragment.is_continuation else [line_breaks.to_element()]
            _append_element(blocks[-1]["elements"], fragment.block["elements"][0], separator)
        else:
            blocks.append(fragment.block)
    return blocks


def _append_element(elements: list[Block], element: Block, separator: list[Block]) -> None:
    """Merge `element` into the last of `elements` if their types allow it. Otherwise append it."""
    previous = elements[-1]
    match previous["type"].removeprefix("rich_text_"), element["type"].removeprefix("rich_text_"):
        case ("section", "section") | ("quote", "quote"):
            previous["elements"] += separator + element["elements"]
        case "preformatted", "preformatted" if not separator:
            previous["elements"] += element["elements"]
        case "list", "section":  # Continues the last list item.
            previous["elements"][-1]["elements"] += separator + element["elements"]
        case "list", "list" if _is_same_list(previous, element):
            previous["elements"] += element["elements"]
        case _:
            elements.append(element)


def _is_same_list(previous: Block, element: Block) -> bool:
    if any(previous.get(key) != element.get(key) for key in ("style", "indent", "border")):
        return False
    if element["style"] == "bullet":
        return True
    return bool(element["offset"] == previous["offset"] + len(previous["elements"]))


def _build_fallback_text(fragments: list[BlockFragment]) -> str:
    text = escape_mrkdwn("\n".join(fragment.text for fragment in fragments).strip()) or "…"
    if len(encoded := text.encode()) <= _MAX_FALLBACK_BYTES:
        return text
    text = encoded[:_MAX_FALLBACK_BYTES].decode(errors="ignore")
    if "&" in text[-4:]:  # It may be a truncated HTML entity.
        text = text.rpartition("&")[0]
    return text + "…"
