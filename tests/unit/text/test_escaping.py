import pytest

from bot.text import (
    escape_mrkdwn,
    render_preformatted,
    replace_control_sequences,
    sanitize_stream_text,
    truncate_line,
)

from .support import join_node_text


def test_escape_changes_only_slack_control_characters():
    assert (
        escape_mrkdwn("""a < b > "c" &amp; ann@example.com""")
        == """a &lt; b &gt; "c" &amp;amp; ann@example.com"""
    )


@pytest.mark.parametrize(
    ("text", "max_length", "expected"),
    [
        (" a\n\tb\u2028c ", 5, "a b c"),
        ("abcdef", 5, "abcd…"),
        ("abc def", 5, "abc…"),
        ("ab", 1, "…"),
        ("ab", 0, ""),
    ],
)
def test_truncated_text_is_one_line_within_max_length(text, max_length, expected):
    assert truncate_line(text, max_length) == expected


def test_safe_markdown_streams_unchanged():
    text = "**Hi!** a < b && c, ann@example.com, [docs](https://example.com/?a=1&b=2)\n```\nf(**kwargs)"
    assert sanitize_stream_text(text) == text


@pytest.mark.parametrize(
    ("text", "markup"),
    [
        ("![a](https://example.com)", "!["),
        ("[a](slack://open)", "]("),
        ("[a]: slack://open", "]:"),
        ("<slack://open>", "<s"),
        ("&#64;here", "&#64;"),
        ("&commat;here", "&commat;"),
    ],
)
def test_unsafe_markup_streams_as_literal_text(text, markup):
    assert markup not in sanitize_stream_text(text)
    assert sanitize_stream_text(text).replace("\u200b", "") == text


def test_stream_stops_before_a_second_table():
    table = "| a | b |\n|---|---|\n| -1 | 2 |\n\n"
    assert sanitize_stream_text(table + "text") == table + "text"
    assert sanitize_stream_text(table * 3) == table + "| a | b |\n|"


def test_stream_shows_names_and_links_and_only_ever_grows():
    text = "<@U1>, <@U2> <!here>: a < b, <h1> <#C1|ops> <https://ci.example/7|logs>."
    versions = [replace_control_sequences(text[:end], {"U1": "Ann"}) for end in range(len(text) + 1)]
    assert versions[-1] == "@Ann, @someone @here: a < b, <h1> #ops [logs](https://ci.example/7)."
    assert all(versions[-1].startswith(version) for version in versions)


def test_link_is_withheld_until_its_scheme_is_known():
    assert sanitize_stream_text("[a](http") == "[a]"


def test_long_preformatted_text_is_split_without_changes():
    text = '{"run": "a < b && ```x``` **y** &amp; <!channel> 字 😀",\n\t"n": 1}\n' * 500
    messages = render_preformatted(text)
    assert len(messages) > 1
    assert "".join(map(join_node_text, messages)) == text
    assert {blocks[0]["elements"][0]["type"] for blocks in messages} == {"rich_text_preformatted"}


def test_10000_preformatted_characters_fit_one_message():
    assert len(render_preformatted("x" * 10_000)) == 1


def test_empty_preformatted_text_renders_one_message_for_the_buttons():
    assert len(render_preformatted("")) == 1


@pytest.mark.parametrize(
    "escaped",
    [
        r"\u202e",
        r"\u2066",
        r"\u200b",
        r"\r",
        r"\x1b",
        r"\xa0",
        r"\u2028",
        r"\u3164",
        r"\ufe01",
        r"\U000e0041",
        r"\ud800",
    ],
)
def test_preformatted_text_escapes_invisible_characters(escaped):
    character = escaped.encode().decode("unicode_escape")
    assert join_node_text(render_preformatted(f"rm{character}x")) == f"rm{escaped}x"
