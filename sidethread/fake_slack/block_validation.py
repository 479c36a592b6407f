"""Validates messages and views as Slack does. Each error has the form `error_code: explanation`."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

from sidethread.fake_slack import block_schemas
from sidethread.fake_slack.message_text import MARKDOWN, Blocks, Json, walk_objects

Surface = Literal["message", "update", "home", "modal"]

MAX_TEXT_LENGTH = 4000
MAX_MARKDOWN_LENGTH = 12_000
MAX_BLOCK_TEXT_LENGTH = 13_200
MAX_BLOCK_COUNT = 50
MAX_TABLE_LENGTH = 10_000
MAX_VIEW_BYTES = 250_000


def validate_message(text: str | None, blocks: Blocks = None, surface: Surface = "message") -> list[str]:
    """Return every error in `text` and `blocks` on `surface`. `text` is ignored for views."""
    if surface in ("home", "modal"):
        errors = [*block_schemas.VIEW_BLOCKS(blocks or [], "blocks"), *_check_view_size(blocks)]
        return [f"invalid_arguments: {error}" for error in errors]
    if not isinstance(text, str | None):
        return ["invalid_arguments: text must be a string"]
    if not blocks and not (text or "").strip():
        return ["no_text: a message needs text or blocks"]
    schema_errors = [
        f"invalid_blocks: {error}" for error in block_schemas.MESSAGE_BLOCKS(blocks or [], "blocks")
    ]
    return [*(schema_errors or _check_total_size(blocks or [])), *_check_text_size(text or "", surface)]


def validate_view(view: Json, surface: Literal["home", "modal"]) -> list[str]:
    """Return every error in the blocks, title, buttons and size of `view`."""
    errors = [*block_schemas.VIEWS[surface](view, "view"), *_check_view_size(view)]
    needs_submit = not errors and surface == "modal" and any(b["type"] == "input" for b in view["blocks"])
    if needs_submit and "submit" not in view:
        errors.append("view.submit is missing, and an input block needs it")
    return [f"invalid_arguments: {error}" for error in errors]


def _check_text_size(text: str, surface: Surface) -> Iterator[str]:
    if surface == "update":
        size, unit = len(text.encode(errors="replace")), "bytes"
    else:
        size, unit = len(text), "characters"
    if size > MAX_TEXT_LENGTH:
        yield f"msg_too_long: text has {size} {unit}; the limit is {MAX_TEXT_LENGTH}"


def _check_view_size(view: object) -> Iterator[str]:
    size = len(json.dumps(view, ensure_ascii=False).encode(errors="replace"))
    if size > MAX_VIEW_BYTES:
        yield f"the view has {size} bytes; the limit is {MAX_VIEW_BYTES}"


def check_tables(blocks: Sequence[Json]) -> Iterator[str]:
    """Whether Slack counts the tables in a markdown block is unconfirmed, so this assumes that it does."""
    tables = [block for block in blocks if block["type"] == "table"]
    sources = [block["text"] for block in blocks if block["type"] == "markdown" and "|" in block["text"]]
    markdown_count = sum(token.type == "table_open" for text in sources for token in MARKDOWN.parse(text))
    if len(tables) + markdown_count > 1:
        yield "invalid_blocks: only_one_table_allowed"
    if (size := _count_characters(tables)) > MAX_TABLE_LENGTH:
        yield f"invalid_blocks: the table has {size} characters; the limit is {MAX_TABLE_LENGTH}"


def _count_characters(blocks: Sequence[Json]) -> int:
    return sum(len(node["text"]) for node in walk_objects(blocks) if isinstance(node.get("text"), str))


def _check_total_size(blocks: Sequence[Json]) -> Iterator[str]:
    yield from check_tables(blocks)
    markdown = [block["text"] for block in blocks if block["type"] == "markdown"]
    if (size := sum(map(len, markdown))) > MAX_MARKDOWN_LENGTH:
        yield f"msg_blocks_too_long: markdown has {size} characters; the limit is {MAX_MARKDOWN_LENGTH}"
        return
    if (size := _count_characters(blocks)) > MAX_BLOCK_TEXT_LENGTH:
        yield f"msg_blocks_too_long: blocks have {size} characters; the limit is {MAX_BLOCK_TEXT_LENGTH}"
    # A line becomes at most one block, so short messages need no parsing.
    if len(blocks) + sum(len(source.splitlines()) for source in markdown) > MAX_BLOCK_COUNT:
        block_count = len(blocks) - len(markdown) + sum(map(_count_expanded_blocks, markdown))
        if block_count > MAX_BLOCK_COUNT:
            yield f"invalid_blocks: markdown expands to {block_count} blocks; the limit is {MAX_BLOCK_COUNT}"


def _count_expanded_blocks(markdown: str) -> int:
    """Count the blocks Slack makes of `markdown`: one per heading, divider and text run between them."""
    block_count, in_text_run = 0, False
    for token in MARKDOWN.parse(markdown):
        if token.level == 0 and token.nesting >= 0:
            is_own_block = token.type in ("heading_open", "hr")
            block_count += is_own_block or not in_text_run
            in_text_run = not is_own_block
    return max(block_count, 1)
