import pytest

from sidethread.fake_slack.block_validation import validate_message, validate_view
from sidethread.fake_slack.message_text import extract_mentions, extract_text
from tests.contract.fake_slack.support import (
    build_actions,
    build_button,
    build_markdown,
    build_modal,
    build_plain_text,
    build_rich_text,
    build_section,
)


def get_error_codes(*args):
    return [error.partition(":")[0] for error in validate_message(*args)]


def build_table(row_count=1, column_count=1, text="x"):
    return {"type": "table", "rows": [[{"type": "raw_text", "text": text}] * column_count] * row_count}


def build_confirm_blocks(size):
    dialog = {
        "title": build_plain_text("Sure?"),
        "text": build_plain_text("x" * size),
        "confirm": build_plain_text("Y"),
        "deny": build_plain_text("N"),
    }
    return [build_actions(build_button("Go", confirm=dialog))]


@pytest.mark.parametrize(
    ("limit", "build_blocks", "code"),
    [
        (3000, lambda size: [build_section("x" * size)], "invalid_blocks"),
        (10, lambda size: [{"type": "section", "fields": [build_plain_text("x")] * size}], "invalid_blocks"),
        (150, lambda size: [{"type": "header", "text": build_plain_text("x" * size)}], "invalid_blocks"),
        (
            10,
            lambda size: [{"type": "context", "elements": [build_plain_text("x")] * size}],
            "invalid_blocks",
        ),
        (25, lambda size: [build_actions(*(build_button(str(i)) for i in range(size)))], "invalid_blocks"),
        (75, lambda size: [build_actions(build_button("x" * size))], "invalid_blocks"),
        (2000, lambda size: [build_actions(build_button("Go", value="x" * size))], "invalid_blocks"),
        (3000, lambda size: [build_actions(build_button("Go", url="x" * size))], "invalid_blocks"),
        (300, build_confirm_blocks, "invalid_blocks"),
        (1, lambda size: [build_table()] * size, "invalid_blocks"),
        (1, lambda size: [build_markdown("a|b\n-|-\n\n" * size)], "invalid_blocks"),
        (100, lambda size: [build_table(row_count=size)], "invalid_blocks"),
        (20, lambda size: [build_table(column_count=size)], "invalid_blocks"),
        (10_000, lambda size: [build_table(text="x" * size)], "invalid_blocks"),
        (50, lambda size: [{"type": "divider"}] * size, "invalid_blocks"),
        (
            50,
            lambda size: [build_markdown("# a\n\nb\n\nc\n\n" * 24 + "---\n" * (size - 48))],
            "invalid_blocks",
        ),
        (
            12_000,
            lambda size: [build_markdown("x" * 6000), build_markdown("x" * (size - 6000))],
            "msg_blocks_too_long",
        ),
        (
            13_200,
            lambda size: [build_markdown("x" * 12_000), build_section("x" * (size - 12_000))],
            "msg_blocks_too_long",
        ),
    ],
)
def test_each_limit_is_exact(limit, build_blocks, code):
    assert get_error_codes("", build_blocks(limit)) == []
    assert get_error_codes("", build_blocks(limit + 1)) == [code]


@pytest.mark.parametrize(
    "blocks",
    [
        [{"type": "hologram"}],
        ["text"],
        [{"type": "section"}],
        [build_section("")],
        [build_actions()],
        [build_actions(build_button("Go"), build_button("Go"))],
        [build_actions(build_button("Go", style="default"))],
        [build_actions(build_button("Go", value=None))],
        [build_markdown("x") | {"verbatim": True}],
        [build_rich_text({"type": "text", "text": ""})],
        [{"type": "divider", "block_id": "a"}] * 2,
    ],
)
def test_malformed_blocks_are_rejected(blocks):
    assert get_error_codes("fallback", blocks) == ["invalid_blocks"]


def test_headings_inside_code_do_not_count_as_blocks():
    assert validate_message("", [build_markdown("```\n" + "# comment\n" * 100 + "```")]) == []


def test_update_limits_bytes_and_post_limits_characters():
    assert get_error_codes("é" * 4000, None) == get_error_codes("é" * 2000, None, "update") == []
    assert get_error_codes("é" * 2001, [build_section("x")], "update") == ["msg_too_long"]


@pytest.mark.parametrize("surface", ["home", "modal"])
def test_views_accept_100_blocks_and_no_markdown(surface):
    assert validate_message("", [build_section("x")] * 100, surface) == []
    assert "101 items" in validate_message("", [build_section("x")] * 101, surface)[0]
    assert "'markdown'" in validate_message("", [build_markdown("x")], surface)[0]
    assert "bytes" in validate_message("", [build_section("x" * 3000)] * 90, surface)[0]


def test_modal_with_inputs_requires_submit_and_a_short_title():
    assert "submit is missing" in validate_view(build_modal(), "modal")[0]
    assert (
        "25 characters"
        in validate_view(
            build_modal(submit=build_plain_text("Go"), title=build_plain_text("x" * 25)), "modal"
        )[0]
    )


@pytest.mark.parametrize(
    ("text", "blocks", "expected"),
    [
        ("<@U1> <!subteam^S1|@ops> <!here|here> <#C1>", None, ["@here", "S1", "U1"]),
        ("```<!channel>```", [build_section("calm")], ["@channel"]),
        ("", [build_markdown("`<!everyone>` _@here_")], ["@everyone", "@here"]),
        ("", [build_section("@here")], ["@here"]),
        ("", [build_section("@here <@U1>", verbatim=True)], ["U1"]),
        ("&lt;!channel&gt; ann@here.example @heretic", None, []),
        ("", [{"type": "header", "text": build_plain_text("<!channel> @here")}], []),
        (
            "",
            [build_rich_text({"type": "text", "text": "<!channel>"}, {"type": "user", "user_id": "U1"})],
            ["U1"],
        ),
    ],
)
def test_extract_mentions_includes_every_possible_notification(text, blocks, expected):
    assert extract_mentions(text, blocks) == expected


def test_extract_text_prefers_blocks_and_decodes_entities_once():
    assert extract_text("a &lt; b &amp;lt; <@U1>") == "a < b &lt; <@U1>"
    blocks = [
        build_section("a &amp; b"),
        build_actions(build_button("Go")),
        build_rich_text({"type": "text", "text": "&amp;"}),
    ]
    assert extract_text("fallback", blocks) == "a & b\n&amp;"


def test_entities_in_markdown_code_are_not_decoded():
    source = "&lt; `&lt;`\n\n```\n&lt;\n```\n- &gt;"
    assert extract_text("", [build_markdown(source)]) == "< `&lt;`\n\n```\n&lt;\n```\n- >"
