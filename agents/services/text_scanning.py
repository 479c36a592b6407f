"""Reads, searches and edits text one chunk at a time. Memory is bounded even if a file is a single line."""

import codecs
import io
import itertools
from collections.abc import AsyncIterable, AsyncIterator
from typing import NamedTuple

from agents.db.blobs import CHUNK_BYTES

MAX_WINDOW_LENGTH = 200_000
MAX_MATCH_LENGTH = 2_000
LINE_CUT_MARKER = "\n[This line is truncated. grep can search the rest.]"


class NotTextError(Exception):
    """The content is not UTF-8, or contains a NUL."""


class LineWindow(NamedTuple):
    text: str
    line_count: int
    total_line_count: int


class LineMatch(NamedTuple):
    line_number: int
    text: str


async def decode_text(chunks: AsyncIterable[bytes]) -> AsyncIterator[str]:
    """Yield the text with no byte-order mark and with LF line breaks. Raises `NotTextError`."""
    byte_decoder = codecs.getincrementaldecoder("utf-8-sig")()
    decoder = io.IncrementalNewlineDecoder(byte_decoder, translate=True)
    try:
        async for chunk in chunks:
            if b"\0" in chunk:
                raise NotTextError
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise NotTextError from None
    if byte_decoder.getstate()[0]:  # the decoder ignores a content that is only part of a byte-order mark
        raise NotTextError


async def read_lines(pieces: AsyncIterable[str], offset: int, limit: int) -> LineWindow:
    """Return up to `limit` lines from index `offset`: fewer if they exceed `MAX_WINDOW_LENGTH`."""
    text = ""
    break_count = 0
    has_unterminated_line = False
    async for piece in pieces:
        piece_break_count = piece.count("\n")
        is_in_window = break_count + piece_break_count >= offset and break_count < offset + limit
        if is_in_window and len(text) <= MAX_WINDOW_LENGTH:
            text += piece.split("\n", max(offset - break_count, 0))[-1]
        break_count += piece_break_count
        if piece:
            has_unterminated_line = not piece.endswith("\n")

    total_line_count = break_count + has_unterminated_line
    lines = list(itertools.islice(io.StringIO(text[:MAX_WINDOW_LENGTH]), min(limit, total_line_count)))
    if len(text) > MAX_WINDOW_LENGTH and lines and not lines[-1].endswith("\n"):
        lines = lines[:-1] or [lines[0] + LINE_CUT_MARKER]
    return LineWindow("".join(lines), len(lines), total_line_count)


async def search_lines(
    pieces: AsyncIterable[str], pattern: str, *, ignore_case: bool, max_count: int
) -> list[LineMatch]:
    """Return the first `max_count` lines that contain `pattern`."""
    needle = pattern.casefold() if ignore_case else pattern
    matches: list[LineMatch] = []
    line_number = 1
    async for block in _join_partial_lines(pieces, len(needle) + MAX_MATCH_LENGTH):
        haystack = block.casefold() if ignore_case else block
        if needle in haystack:
            line_pairs = zip(io.StringIO(block), io.StringIO(haystack), strict=True)
            for number, (line, searched_line) in enumerate(line_pairs, line_number):
                if needle not in searched_line or (matches and matches[-1].line_number == number):
                    continue
                text = _extract_excerpt(line.removesuffix("\n"), searched_line.index(needle))
                matches.append(LineMatch(number, text))
                if len(matches) == max_count:
                    return matches
        line_number += block.count("\n")
    return matches


async def count_occurrences(chunks: AsyncIterable[bytes], old: bytes) -> int:
    return sum([len(parts) - 1 async for parts in _split_chunks(chunks, old)])


async def replace_occurrences(chunks: AsyncIterable[bytes], old: bytes, new: bytes) -> AsyncIterator[bytes]:
    batch_size = CHUNK_BYTES // (len(new) + 1) + 1  # bounds each yielded piece, however long `new` is
    async for first_part, *other_parts in _split_chunks(chunks, old):
        yield first_part
        for batch in itertools.batched(other_parts, batch_size, strict=False):
            yield new + new.join(batch)


async def _split_chunks(chunks: AsyncIterable[bytes], separator: bytes) -> AsyncIterator[list[bytes]]:
    """Yield lists that, each joined with `separator`, make up the content. None splits a `separator`."""
    remainder = b""
    async for chunk in chunks:
        *parts, last_part = (remainder + chunk).split(separator)
        end_index = max(len(last_part) - len(separator) + 1, 0)
        remainder = last_part[end_index:]
        yield [*parts, last_part[:end_index]]
    yield [remainder]


async def _join_partial_lines(pieces: AsyncIterable[str], overlap_length: int) -> AsyncIterator[str]:
    """Yield blocks of whole lines. A longer line than `overlap_length` may span blocks, which overlap."""
    remainder = ""
    async for piece in pieces:
        block = remainder + piece
        end_index = block.rfind("\n") + 1
        if len(block) - end_index > overlap_length:
            remainder = block[-overlap_length:]
            yield block
        else:
            remainder = block[end_index:]
            yield block[:end_index]
    yield remainder


def _extract_excerpt(line: str, match_index: int) -> str:
    start_index = max(min(match_index - MAX_MATCH_LENGTH // 2, len(line) - MAX_MATCH_LENGTH), 0)
    end_index = start_index + MAX_MATCH_LENGTH
    return ("…" if start_index else "") + line[start_index:end_index] + ("…" if end_index < len(line) else "")
