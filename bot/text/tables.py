"""Renders a table as Slack's table block, or as aligned preformatted text."""

import re
from collections.abc import Iterator
from unicodedata import east_asian_width

from .markdown_parser import parse_inline
from .slack_syntax import UsersById
from .spans import (
    MAX_FRAGMENT_BYTES,
    Block,
    BlockFragment,
    Span,
    build_container,
    build_rich_text,
    join_text,
    merge_spans,
)

Row = list[list[Span]]

_MAX_COLUMN_COUNT = 20
_MAX_ROW_COUNT = 100
# A wider cell overflows instead of widening its column.
_MAX_COLUMN_WIDTH = 40
# A pipe ends a cell unless it is escaped, in a code span, where models often omit the escape, or in `<a|b>`.
_CELL = re.compile(r"((?:\\.|`[^`]*+`|<(?:[@#!]|https?:|mailto:)[^\s<>|]++\|[^<>|]*+>|[^|])*+)\|")
_LINE_BREAK = re.compile(r"<br ?/?>|[\n\r]", re.IGNORECASE)


def render_table(source: str, users: UsersById, *, as_text: bool) -> list[BlockFragment]:
    """Return fragments that each repeat the header, or [] if the column count or a row is too large."""
    header, delimiter_row, *body = map(_split_cells, source.split("\n"))
    column_count = max(map(len, [header, *body]))
    if column_count > _MAX_COLUMN_COUNT:
        return []
    rows = [
        [_parse_cell(cell, users) for cell in row + [""] * (column_count - len(row))]
        for row in [header, *body]
    ]
    # The spans of each row, which decide its size.
    lines = _align_rows(rows) if as_text else [[span for cell in row for span in cell] for row in rows]
    line_sizes = [sum(span.size_bytes for span in line) for line in lines]
    max_body_bytes = MAX_FRAGMENT_BYTES - line_sizes[0]
    if max(line_sizes[1:], default=0) > max_body_bytes:
        return []
    fragments = []
    for start, end in _split_row_ranges(line_sizes, max_body_bytes):
        fragment_rows = [rows[0], *rows[start:end]]
        spans = [span for line in [lines[0], *lines[start:end]] for span in line]
        if as_text:
            spans = merge_spans(spans)
            block = build_rich_text(build_container("preformatted", spans))
        else:
            block = _build_table_block(fragment_rows, delimiter_row)
        text = "\n".join(" | ".join(map(join_text, row)) for row in fragment_rows)
        fragments.append(BlockFragment.from_spans(block, spans)._replace(text=text))
    return fragments


def _split_cells(line: str) -> list[str]:
    cells = _CELL.findall(line.strip().removeprefix("|") + " |")
    if len(cells) > 1 and not cells[-1].strip():
        cells.pop()
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _parse_cell(cell: str, users: UsersById) -> list[Span]:
    """Slack rejects an empty cell, so that gets a space."""
    return [
        span if "code" in span.styles else span._replace(text=_LINE_BREAK.sub(" / ", span.text))
        for span in parse_inline(cell, users) or [Span(" ")]
    ]


def _split_row_ranges(row_sizes: list[int], max_body_bytes: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end row index of each fragment's body. Row 0 is the header."""
    start, used_bytes = 1, 0
    for index in range(1, len(row_sizes)):
        if used_bytes + row_sizes[index] > max_body_bytes or index - start == _MAX_ROW_COUNT - 1:
            yield start, index
            start, used_bytes = index, 0
        used_bytes += row_sizes[index]
    yield start, len(row_sizes)


def _build_table_block(rows: list[Row], delimiter_row: list[str]) -> Block:
    header, *body = rows
    bold_header = [[span._replace(styles=(*span.styles, "bold")) for span in cell] for cell in header]
    return {
        "type": "table",
        "column_settings": [
            {"align": _get_alignment(delimiter), "is_wrapped": True}
            for delimiter in (delimiter_row + ["-"] * len(header))[: len(header)]
        ],
        "rows": [
            [build_rich_text(build_container("section", cell)) for cell in row]
            for row in [bold_header, *body]
        ],
    }


def _get_alignment(delimiter: str) -> str:
    if not delimiter.endswith(":"):
        return "left"
    return "center" if delimiter.startswith(":") else "right"


def _align_rows(rows: list[Row]) -> list[list[Span]]:
    """Return each row as a padded line. The header's includes the rule below it."""
    widths = [
        min(max(map(_get_display_width, column)), _MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)
    ]
    lines = []
    for *cells, last_cell in rows:
        line = []
        for cell, width in zip(cells, widths, strict=False):
            line += [*cell, Span(" " * (width - _get_display_width(cell)) + " │ ")]
        # Preformatted text can contain only text and links.
        lines.append(merge_spans(Span(span.text, url=span.url) for span in [*line, *last_cell, Span("\n")]))
    lines[0].append(Span("─┼─".join("─" * width for width in widths) + "\n"))
    return lines


def _get_display_width(cell: list[Span]) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in join_text(cell))
