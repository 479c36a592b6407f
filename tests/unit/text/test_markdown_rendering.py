import re

import pytest

from bot.text import MAX_MESSAGE_COUNT, render_markdown_messages

from .support import find_nodes, get_visible_text, join_node_text, render_validated, render_visible_text

MENTIONS = "<!channel> <!here|here> <@U123> <!subteam^S1|@ops> @here @Channel &lt;!everyone&gt; &#64;here"
CODE = "if a < b && c > d:\n\tf(*args, **kwargs)  # &amp; &lt; <!channel> @here\n\n  __init__ \\n `x` "


def wrap_in_table(cell):
    return f"| a | b |\n|---|---|\n| {cell} | last |"


@pytest.mark.parametrize("text", ["", " \n\t\r\n", "\ufeff"])
def test_blank_text_renders_no_messages(text):
    assert render_markdown_messages(text) == []


@pytest.mark.parametrize(
    "text", ["Done.", "It's 5:30, so no.\nSorry!\n\nTomorrow?", "a < b & c", "2 * 3 = 6"]
)
def test_plain_text_is_unchanged(text):
    assert render_visible_text(text) == text


def test_fallback_text_is_escaped_and_has_no_markup():
    assert (
        render_markdown_messages("**Yes**, a < b\n\n1. one\n\n- two")[0].text
        == "Yes, a &lt; b\n1. one\n• two"
    )


def test_crlf_and_byte_order_mark_are_ignored():
    text = "# Title\n\n- a\n- b\n\n```\nx\ny\n```\n" + wrap_in_table("c")
    assert render_markdown_messages("\ufeff" + text.replace("\n", "\r\n")) == render_markdown_messages(text)


def test_styles_nest():
    styles = {node["text"]: set(node.get("style", ())) for node in find_nodes("**a *b* `c`** ~~d~~", "text")}
    assert styles == {
        "a ": {"bold"},
        "b": {"bold", "italic"},
        "c": {"bold", "code"},
        " ": set(),
        "d": {"strike"},
    }


def test_heading_renders_as_header_block_or_falls_back_to_bold():
    text = f"# Q&A\n## {'long ' * 40}\n## See [this](https://example.com)\n### Minor"
    assert [header["text"]["text"] for header in find_nodes(text, "header")] == ["Q&amp;A"]
    assert {"type": "text", "text": "Minor", "style": {"bold": True}} in find_nodes(text, "text")
    assert find_nodes(text, "link")[0]["url"] == "https://example.com"


def test_lists_keep_their_nesting_and_numbers():
    text = "3. a\n4. b\n   - [x] c\n   - [ ] d\n5. e\n   ```\n   code\n   ```\n6. f\n9. g"
    lists = [
        (n["indent"], n.get("offset"), [*map(join_node_text, n["elements"])])
        for n in find_nodes(text, "rich_text_list")
    ]
    assert lists == [
        (0, 2, ["a", "b"]),
        (1, None, ["☑ c", "☐ d"]),
        (0, 4, ["e"]),
        (0, 5, ["f"]),
        (0, 8, ["g"]),
    ]


def test_repeated_list_number_is_incremented():
    [ordered_list] = find_nodes("1. a\n1. b\n1. c", "rich_text_list")
    assert (ordered_list["offset"], len(ordered_list["elements"])) == (0, 3)


def test_blockquote_renders_as_rich_text_quote():
    assert [*map(join_node_text, find_nodes("> a\n>\n> b\n\nc", "rich_text_quote"))] == ["a\n\nb"]


@pytest.mark.parametrize("text", [f"```python\n{CODE}\n```", f"~~~Python\n{CODE}\n~~~", f"```python\n{CODE}"])
def test_fenced_code_is_preserved(text):
    [code] = find_nodes(text, "rich_text_preformatted")
    assert (join_node_text(code), code["language"]) == (CODE, "python")


@pytest.mark.parametrize("code", ["a < b", "**kwargs", "&amp;", "<!channel>", "@here", "a | b", "C:\\temp"])
@pytest.mark.parametrize("template", ["{}", "# {}", "- {}", "> {}", wrap_in_table("{}")])
def test_inline_code_is_preserved_in_any_block(template, code):
    assert code in render_visible_text(template.format(f"`{code}`"))


@pytest.mark.parametrize("template", ["{}", "# {}", "- {}", "[{}](https://example.com)", wrap_in_table("{}")])
def test_mentions_render_as_text(template):
    assert "@channel @here @U123 @ops @here @Channel" in render_visible_text(template.format(MENTIONS))


def test_mentions_in_an_image_label_render_as_literal_text():
    assert "<!channel> <!here|here> <@U123>" in render_visible_text(f"![{MENTIONS}](https://example.com)")


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("[docs](https://example.com/a?b=1&c=2)", "https://example.com/a?b=1&c=2"),
        ("<ann@example.com>", "mailto:ann@example.com"),
        ("See https://example.com/__init__.py.", "https://example.com/__init__.py"),
        ("(**http://example.com/a_(b)**)", "http://example.com/a_(b)"),
        ("[https://example.com](https://example.com)", "https://example.com"),
    ],
)
def test_http_and_mailto_urls_become_links(text, url):
    assert [link["url"] for link in find_nodes(text, "link")] == [url]


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "slack://open", "file:///notes", "src/app.py", "https://"]
)
def test_other_urls_render_as_literal_text(url):
    text = f"[a]({url}) <{url}> ![b]({url})"
    assert find_nodes(text, "link") == []
    assert render_visible_text(text) == text


@pytest.mark.parametrize("template", ["{}", wrap_in_table("{}")])
def test_image_renders_as_text_without_embed_or_link(template):
    text = template.format("![chart](https://example.com/c.png?data=1)")
    assert find_nodes(text, "image") == find_nodes(text, "link") == []
    assert "chart https://example.com/c.png?data=1" in render_visible_text(text)


def test_text_in_a_table_cannot_become_markup():
    [_, _, cell, _] = find_nodes(wrap_in_table(r"\[b\](tel:1) \*c\* &lt;!here>"), "text")
    assert cell == {"type": "text", "text": "[b](tel:1) *c* <!here>"}


def test_table_keeps_its_alignment_and_styles():
    [table] = find_nodes("a|b|c|d\n:-|:-:|-:|-\n**x**|`y`|snake_case", "table")
    assert [column["align"] for column in table["column_settings"]] == ["left", "center", "right", "left"]
    assert [cell["elements"][0]["elements"] for cell in table["rows"][1]] == [
        [{"type": "text", "text": "x", "style": {"bold": True}}],
        [{"type": "text", "text": "y", "style": {"code": True}}],
        [{"type": "text", "text": "snake_case"}],
        [{"type": "text", "text": " "}],
    ]


def test_line_break_does_not_end_a_table_cell():
    assert "one / two / three | last" in render_visible_text(wrap_in_table("one<br>two&#10;three"))


def test_each_table_is_in_its_own_message_below_its_heading():
    messages = render_validated(f"# Title\n{wrap_in_table('c')}\n\n" * MAX_MESSAGE_COUNT)
    block_types = [[block["type"] for block in message.blocks] for message in messages]
    assert block_types == [["header", "table"]] * MAX_MESSAGE_COUNT


def test_more_tables_than_messages_are_preformatted_and_keep_their_links():
    text = "Name|Use\n-|-\n`<!here>`|[docs](https://example.com)\n名前|**b** :x:\n\n" * 6
    expected = "Name    │ Use\n────────┼──────\n<!here> │ docs\n名前    │ b :x:\n"
    assert [*map(join_node_text, find_nodes(text, "rich_text_preformatted"))] == [expected] * 6
    assert find_nodes(text, "link")[0]["url"] == "https://example.com"
    assert len(render_markdown_messages(text)) == 1


def test_too_many_headings_and_dividers_render_as_text():
    text = "".join(f"# Heading {n}\n\n---\n" for n in range(500))
    assert len(render_markdown_messages(text)) <= MAX_MESSAGE_COUNT
    assert re.findall(r"Heading \d+", render_visible_text(text)) == re.findall(r"Heading \d+", text)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("| a |\n|---|\n| b | kept |", id="extra cell"),
        pytest.param("|" + "a|" * 30 + "\n|" + "-|" * 30 + "\n|" + "b|" * 29 + "kept|", id="30 columns"),
        pytest.param(wrap_in_table("word " * 5000 + "kept"), id="huge cell"),
        pytest.param("See[^1].\n\n[^1]: kept", id="footnote"),
        pytest.param('[a](https://example.com "kept")', id="link title"),
        pytest.param("[](https://example.com/kept)", id="empty label"),
        pytest.param("[a](https://example.com/" + "x" * 4000 + "kept)", id="huge link"),
        pytest.param("<details><!-- kept --></details>", id="html"),
        pytest.param("```python title=kept\nx\n```", id="fence title"),
        pytest.param(">" * 5000 + " kept", id="deep quote"),
        pytest.param("- " * 5000 + "kept", id="deep list"),
        pytest.param("![" * 500 + "kept" + "](https://example.com)" * 500, id="deep images"),
        pytest.param("*a " * 2000 + "kept" + " a*" * 2000, id="deep emphasis"),
        pytest.param("\ud83d kept \x00", id="invalid characters"),
    ],
)
def test_text_that_markdown_parsers_drop_is_preserved(text):
    assert "kept" in render_visible_text(text)


def test_long_code_splits_at_line_boundaries_and_keeps_its_language():
    code = "\n".join(f"    line_{n} = a < b  # 注释" for n in range(2000))
    parts = find_nodes(f"```py\n{code}\n```", "rich_text_preformatted")
    assert "".join(map(join_node_text, parts)) == code
    assert len(parts) > 1
    assert all(join_node_text(part).endswith("\n") and part["language"] == "py" for part in parts[:-1])


@pytest.mark.parametrize(("word_count", "line_count"), [(1000, 1200), (1, 1900)])
def test_code_that_fits_one_message_is_not_split(word_count, line_count):
    text = "word " * word_count + "\n\n```\n" + "code\n" * line_count + "```"
    assert len(find_nodes(text, "rich_text_preformatted")) == 1


def test_long_paragraph_splits_at_sentence_boundaries():
    messages = render_validated("This is one sentence of many. " * 1000)
    assert len(messages) > 1
    assert all(get_visible_text(message).rstrip().endswith("many.") for message in messages)


@pytest.mark.parametrize("cell", ["plain", "`<!here>`"])
def test_split_table_repeats_its_header(cell):
    messages = render_validated(
        "| Name | Kind |\n|---|---|\n" + "".join(f"| row{n} | {cell} |\n" for n in range(1500))
    )
    assert len(messages) > 1
    assert all(re.match(r"\W*Name\W+Kind", get_visible_text(message)) for message in messages)
    assert re.findall(r"row(\d+)", "".join(map(get_visible_text, messages))) == [str(n) for n in range(1500)]


def test_split_list_continues_its_numbering():
    lists = find_nodes("".join(f"{n}. item {n}\n" for n in range(1, 1500)), "rich_text_list")
    assert len(lists) > 1
    assert all(join_node_text(part["elements"][0]) == f"item {part['offset'] + 1}" for part in lists)


def test_heading_stays_in_the_same_message_as_its_section():
    messages = render_validated("".join(f"## Part {n}\n\n{'word ' * 1200}\n\n" for n in range(5)))
    assert [message.blocks[0]["type"] for message in messages] == ["header"] * 5


@pytest.mark.parametrize("character", ["x", "字", "😀", "&", "<", "\u0e01\u0e34"])
def test_size_limits_apply_to_multibyte_and_escaped_characters(character):
    assert "".join(map(get_visible_text, render_validated(character * 30_000))) == character * 30_000


def test_headers_and_dividers_count_towards_the_block_limit():
    text = "# Title\n\n---\n" * 100
    assert len(find_nodes(text, "header")) == len(find_nodes(text, "divider")) == 100


def test_30000_characters_with_60_tables_render_in_order_in_at_most_5_messages():
    def build_section(n):
        rows = "".join(
            f"| m{n}x{row} | **{row * 37} ms** | < 5% & falling, as expected |\n" for row in range(9)
        )
        return f"## Part m{n}x\n\n| Metric | Value | Note |\n|---|--:|---|\n{rows}\n```\nf(**kwargs)\n```\n\n"

    text = "".join(map(build_section, range(60)))
    assert len(text) > 30_000
    assert re.findall(r"m\d+x\d*", render_visible_text(text)) == re.findall(r"m\d+x\d*", text)
    assert [*map(join_node_text, find_nodes(text, "rich_text_preformatted"))][1::2] == ["f(**kwargs)"] * 60
    assert len(render_markdown_messages(text)) <= 5
