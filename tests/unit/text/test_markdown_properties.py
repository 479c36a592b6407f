"""Properties of rendering arbitrary text, checked with the fake Slack's validation."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.text import escape_mrkdwn, render_preformatted, sanitize_stream_text
from sidethread.fake_slack.block_validation import validate_message
from sidethread.fake_slack.message_text import extract_mentions

from .support import build_footer, get_visible_text, render_validated, render_visible_text

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=150)

SENTINEL = "Ω"  # Never markup, so each one must be visible.
FRAGMENTS = [
    *[f" {SENTINEL} "] * 8,
    *"*_`~|<>!@&#[]()\\: \t\n",
    *("\n\n", "\r\n", "**", "~~", "\n# ", "\n### ", "\n- ", "\n   - ", "\n1. ", "\n0. ", "\n> ", "\n    "),
    *("\n```\n", "\n```py\n", "\n---\n", "\n\n|a|b|\n|-|-|\n|", "|\n|", "<br>", "![", "](", "]: "),
    *("https://example.com/", "](https://example.com)", "](slack://open)", "mailto:", "字", "😀"),
    *("<!channel>", "<@U1>", "<!subteam^S1>", "@here", "here", "!everyone>", "&lt;", "&#64;", "&amp;"),
    *("<#C1>", "<https://example.com|", ":tada:", "www.example.com", "__init__", "/*.py"),
]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40).map("".join)
markup_texts = st.lists(st.sampled_from(FRAGMENTS), min_size=5, max_size=40).map("".join)


def number_sentinels(text):
    """Give each sentinel a unique number, to detect loss and reordering. Also return their count."""
    first, *rest = text.split(SENTINEL)
    return first + "".join(f"{SENTINEL}{index}{SENTINEL}{suffix}" for index, suffix in enumerate(rest)), len(
        rest
    )


def assert_content_preserved(text):
    text, count = number_sentinels(text)
    visible_text = re.sub("%CE%A9", SENTINEL, "".join(map(get_visible_text, render_validated(text))))
    # A split table repeats its header.
    visible_numbers = dict.fromkeys(re.findall(rf"{SENTINEL}(\d+){SENTINEL}", visible_text))
    assert list(visible_numbers) == [str(index) for index in range(count)]


@deterministic
@given(texts | markup_texts)
def test_any_text_renders_completely_without_mentions(text):
    assert_content_preserved(text)


@settings(deterministic, max_examples=15)
@given(markup_texts, st.integers(50, 400))
def test_any_long_text_renders_completely_without_mentions(text, repeat_count):
    assert_content_preserved(text * repeat_count)


@deterministic
@given(markup_texts)
def test_any_table_cell_renders_completely_without_mentions(text):
    assert_content_preserved("|a|b|\n|-|-|\n|" + " ".join(text.split()))


@deterministic
@given(st.text("ab字 .,:/#>-+=!()1\n\u00a0", max_size=20))
def test_plain_text_fast_path_matches_the_parser(text):
    assert render_visible_text("a" + text) == render_visible_text("\na" + text)


@deterministic
@given(texts | markup_texts)
def test_escaped_text_has_no_mentions(text):
    assert extract_mentions(escape_mrkdwn(text)) == []


@deterministic
@given(texts | markup_texts)
def test_stream_text_is_append_only_and_has_no_mentions(text):
    previous = ""
    for end in range(len(text) + 1):
        current = sanitize_stream_text(text[:end])
        assert current.startswith(previous)
        assert extract_mentions(current) == extract_mentions(current.removeprefix(previous)) == []
        previous = current


@settings(deterministic, max_examples=40)
@given(texts, st.integers(1, 1000))
def test_any_preformatted_text_leaves_capacity_for_the_request_blocks(text, repeat_count):
    for blocks in render_preformatted(text * repeat_count):
        assert validate_message("Approve?", blocks + build_footer(6, 2502), surface="update") == []
        assert extract_mentions("", blocks) == []
