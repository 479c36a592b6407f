"""Chunk boundaries never change the result of a read, a search or an edit."""

import io
import random

import pytest

from agents.services import text_scanning
from agents.services.text_scanning import (
    LINE_CUT_MARKER,
    MAX_MATCH_LENGTH,
    MAX_WINDOW_LENGTH,
    NotTextError,
    count_occurrences,
    decode_text,
    read_lines,
    replace_occurrences,
    search_lines,
)


async def split_bytes(content, chunk_size):
    for offset in range(0, len(content), chunk_size):
        yield content[offset : offset + chunk_size]


@pytest.mark.slow
async def test_results_equal_those_for_the_whole_text(monkeypatch):
    monkeypatch.setattr(text_scanning, "MAX_MATCH_LENGTH", 3)  # so that lines span blocks
    generator = random.Random(0)
    alphabet = ["a", "a", "a", "b", "A", "ß", "S", "€", "\f", "\n", "\r\n", "\r"]
    for _ in range(1000):
        text = "".join(generator.choices(alphabet, k=generator.randrange(40)))
        content = text.encode(generator.choice(["utf-8", "utf-8-sig"]))
        lines = list(io.StringIO(text, newline=None))
        chunk_size, offset, limit = generator.randint(1, 12), generator.randrange(6), generator.randrange(6)
        pattern = generator.choice(["a", "aa", "ab", "aab", "ss", "€a"])

        window = await read_lines(decode_text(split_bytes(content, chunk_size)), offset, limit)
        expected_lines = lines[offset : offset + limit]
        assert window == ("".join(expected_lines), len(expected_lines), len(lines))

        for ignore_case, fold in ((False, str), (True, str.casefold)):
            pieces = decode_text(split_bytes(content, chunk_size))
            matches = await search_lines(pieces, pattern, ignore_case=ignore_case, max_count=3)
            expected_numbers = [number for number, line in enumerate(lines, 1) if pattern in fold(line)]
            assert [match.line_number for match in matches] == expected_numbers[:3]

        old = pattern.encode()
        assert await count_occurrences(split_bytes(content, chunk_size), old) == content.count(old)
        pieces = replace_occurrences(split_bytes(content, chunk_size), old, b"aXa")
        assert b"".join([piece async for piece in pieces]) == content.replace(old, b"aXa")


async def test_long_line_is_cut_visibly_and_can_be_searched():
    content = b"short\n" + b"x" * 500_000 + b"needle" + b"y" * 500_000 + b"\nlast"
    assert await read_lines(decode_text(split_bytes(content, 100_000)), 0, 10) == ("short\n", 1, 3)
    window = await read_lines(decode_text(split_bytes(content, 100_000)), 1, 10)
    assert window == ("x" * MAX_WINDOW_LENGTH + LINE_CUT_MARKER, 1, 3)
    pieces = decode_text(split_bytes(content, 100_000))
    [match] = await search_lines(pieces, "needle", ignore_case=False, max_count=10)
    assert (match.line_number, len(match.text)) == (2, MAX_MATCH_LENGTH + 2)
    assert "xneedley" in match.text


@pytest.mark.parametrize("content", [b"text\0", b"text\xff", "text€".encode()[:-1], b"\xef", b"\xef\xbb"])
async def test_binary_or_truncated_content_is_not_text(content):
    with pytest.raises(NotTextError):
        await read_lines(decode_text(split_bytes(content, 2)), 0, 1)
