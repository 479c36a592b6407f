"""Renders Markdown as a flat sequence of Block Kit fragments, each small enough for one message.

Paragraphs and code become rich text, in which Slack parses no markup, so they need no escaping.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it.token import Token

from .escaping import escape_mrkdwn
from .markdown_parser import parse_blocks, parse_inline
from .slack_syntax import UsersById
from .spans import Block, BlockFragment, Span, batch_spans, build_container, build_rich_text, join_text
from .tables import render_table

_MAX_LIST_INDENT = 8
_MAX_HEADER_BYTES = 150
_LANGUAGE_NAME = re.compile(r"[\w+#.-]{1,20}", re.ASCII)
# A Slack list item cannot start with one of these tokens, so an empty item precedes it.
_NON_PARAGRAPH_TOKENS = {"fence", "code_block", "table", "hr", "bullet_list_open", "ordered_list_open"}
_CHECKBOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
# The fast path for most short answers: lines that start with a letter and contain no markup.
_PLAIN_TEXT = re.compile(
    r"(?:[^\W\d_](?:[^\\`*_\[<&~|:\x00-\x1f]|:(?=\s|\Z)|(?<=[0-9]):(?=[0-9]))*+(?<!\s)(?:\n{1,2}|\Z))++"
)
_TEXT_DIVIDER = Span("———")


@dataclass
class _ListState:
    first_number: int | None = None
    item_number: int | None = None  # None in a bullet list
    is_marker_pending: bool = False  # The current item's bullet or number is not rendered yet.


def render_fragments(markdown: str, users: UsersById, *, is_compact: bool) -> Iterator[BlockFragment]:
    """With `is_compact`, headings, dividers and tables are rich text too, so that they can share a block."""
    if _PLAIN_TEXT.fullmatch(markdown) and "www." not in markdown.lower():
        return _render_spans("section", [Span(markdown.rstrip())])
    return _TokenRenderer(users, is_compact).render_tokens(parse_blocks(markdown))


def _render_spans(
    container_kind: str, spans: list[Span], fields: Block | None = None, **flags: bool
) -> Iterator[BlockFragment]:
    for index, batch in enumerate(batch_spans(spans)):
        block = build_rich_text(build_container(container_kind, batch) | (fields or {}))
        yield BlockFragment.from_spans(block, batch, is_continuation=index > 0, **flags)


class _TokenRenderer:
    """Flattens the token tree, because Slack's lists and quotes cannot contain other blocks."""

    def __init__(self, users: UsersById, is_compact: bool) -> None:
        self._users = users
        self._is_compact = is_compact
        self._list_stack: list[_ListState] = []
        self._quote_depth = 0

    @property
    def _is_in_list(self) -> bool:
        return bool(self._list_stack)

    @property
    def _is_marker_pending(self) -> bool:
        return self._is_in_list and self._list_stack[-1].is_marker_pending

    def render_tokens(self, tokens: list[Token]) -> Iterator[BlockFragment]:
        for index, token in enumerate(tokens):
            if token.type in _NON_PARAGRAPH_TOKENS:
                yield from self._render_list_item([])
            match token.type:
                case "bullet_list_open" | "ordered_list_open":
                    self._list_stack.append(_ListState())
                case "bullet_list_close" | "ordered_list_close":
                    self._list_stack.pop()
                case "list_item_open":
                    self._open_list_item(token.info)
                case "list_item_close":
                    yield from self._render_list_item([])
                case "blockquote_open" | "blockquote_close":
                    self._quote_depth += token.nesting
                case "inline" if tokens[index - 1].type == "heading_open":
                    yield from self._render_heading(token.content, tokens[index - 1].tag)
                case "inline":
                    yield from self._render_paragraph(token.content)
                case "fence" | "code_block":
                    yield from self._render_code(token.content.removesuffix("\n"), token.info.strip())
                case "table":
                    fragments = render_table(token.content, self._users, as_text=self._is_compact)
                    yield from fragments or self._render_code(token.content, "")
                case "hr" if self._is_compact:
                    yield from _render_spans("section", [_TEXT_DIVIDER])
                case "hr":
                    yield BlockFragment.from_spans({"type": "divider"}, [])

    def _open_list_item(self, source_number: str) -> None:
        """`source_number` is the item's number in the Markdown source, or "" for a bullet."""
        state = self._list_stack[-1]
        state.is_marker_pending = True
        if not source_number:
            return
        number = int(source_number)
        if state.item_number is None:
            state.first_number = state.item_number = number
        elif number == state.first_number:  # "1. 1. 1." is numbered 1, 2, 3.
            state.item_number += 1
        else:
            state.item_number = number

    def _render_list_item(self, spans: list[Span]) -> Iterator[BlockFragment]:
        """Render the current item's marker followed by `spans`. Yield nothing unless a marker is pending."""
        if not self._is_marker_pending:
            return
        state = self._list_stack[-1]
        state.is_marker_pending = False
        list_element: Block = {
            "type": "rich_text_list",
            "style": "bullet",
            "indent": min(len(self._list_stack) - 1, _MAX_LIST_INDENT),
        }
        if self._quote_depth:
            list_element["border"] = 1
        if state.item_number:
            list_element |= {"style": "ordered", "offset": state.item_number - 1}
        elif state.item_number == 0:  # Slack's numbering starts at 1.
            spans = [Span("0. "), *spans]
        first, *continuations = _render_spans("section", spans, is_in_list=True)
        list_element["elements"] = first.block["elements"]
        marker = f"{state.item_number}. " if state.item_number else "• "
        yield first._replace(block=build_rich_text(list_element), text=marker + first.text)
        yield from continuations

    def _render_paragraph(self, source: str, *, is_heading: bool = False) -> Iterator[BlockFragment]:
        styles = ("bold",) if is_heading else ()
        if self._is_marker_pending:
            source = _CHECKBOXES.get(source[:4], source[:4]) + source[4:]
            return self._render_list_item(parse_inline(source, self._users, *styles))
        container_kind = "quote" if self._quote_depth else "section"
        spans = parse_inline(source, self._users, *styles)
        return _render_spans(container_kind, spans, is_in_list=self._is_in_list, is_heading=is_heading)

    def _render_heading(self, source: str, tag: str) -> Iterator[BlockFragment]:
        if tag in ("h1", "h2") and not (self._is_compact or self._is_in_list or self._quote_depth):
            spans = parse_inline(source, self._users)
            text = escape_mrkdwn(join_text(spans))
            size_bytes = len(text.encode())
            needs_rich_text = any(
                span.url or span.kind in ("user", "channel") or {"code", "strike"} & {*span.styles}
                for span in spans
            )
            if text.strip() and size_bytes <= _MAX_HEADER_BYTES and not needs_rich_text:
                header = {"type": "header", "text": {"type": "plain_text", "text": text}}
                return iter([BlockFragment(header, join_text(spans), size_bytes, is_heading=True)])
        return self._render_paragraph(source, is_heading=True)

    def _render_code(self, code: str, info_string: str) -> Iterator[BlockFragment]:
        fields: Block = {"language": info_string.lower()} if _LANGUAGE_NAME.fullmatch(info_string) else {}
        if info_string and not fields:  # For example a file name.
            caption = [Span(info_string, ("code",))]
            yield from _render_spans("section", caption, is_in_list=self._is_in_list, is_heading=True)
        yield from _render_spans("preformatted", [Span(code)], fields, is_in_list=self._is_in_list)
