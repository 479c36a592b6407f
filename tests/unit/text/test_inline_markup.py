"""Emphasis, links, emoji and mentions are rendered as a model means them."""

import pytest

from bot.text import MentionedUser, render_markdown_messages
from sidethread.fake_slack.block_validation import validate_message
from sidethread.fake_slack.message_text import extract_mentions

from .support import find_nodes, get_visible_text, render_visible_text

USERS = {"U1": MentionedUser("Ann", can_notify=True), "U2": MentionedUser("here", can_notify=False)}
TEMPLATES = ["{}", "# {}", "- {}", "> {}", "**{}**", "| a | b |\n|---|---|\n| {} | last |"]


@pytest.mark.parametrize(
    ("text", "style", "expected"),
    [
        ("**Disk:**81%", "bold", ["Disk:"]),
        ("**Disk:**81%, **RAM:**2 GB", "bold", ["Disk:", "RAM:"]),
        ("**注意：**这很重要", "bold", ["注意："]),
        ("これは**「重要」**です", "bold", ["「重要」"]),
        ("**50%**입니다", "bold", ["50%"]),
        ("**تنبيه:**امتلأ", "bold", ["تنبيه:"]),
        ("**`config`**s and**$5**", "bold", ["config", "$5"]),
        ("**src/**. **a**/**b**", "bold", ["src/", "a", "b"]),
        ("f(**kwargs) is **fine**", "bold", ["fine"]),
        ("__two words__ and __Note__", "bold", ["two words", "Note"]),
        ("这是*“斜体”*吗", "italic", ["“斜体”"]),
        ("_see __init__.py_ and _config.yml_", "italic", ["see __init__.py", "config.yml"]),
        ("~~(old)~~new", "strike", ["(old)"]),
    ],
)
def test_emphasis_applies_next_to_punctuation_in_any_script(text, style, expected):
    assert [node["text"] for node in find_nodes(text, "text") if style in node.get("style", ())] == expected


@pytest.mark.parametrize(
    "text",
    [
        "billing/__init__.py",
        "__init__.py, __main__ and __FILE__",
        "src/_build/type_.py and docs/_static_/a.css",
        "_private and type_.py",
        "src/**/*.py and tests/**/*.py",
        "**/*.py, src/*.js and lib/*.js",
        "f(**kwargs) and g(*args, **options)",
        "2*3*4, a*b*c and (a+b)*c + (d)*e",
        "x**2 + y**2 and x**(1/2) + y**(1/3)",
        "At 10:100:45, arn:aws:s3:::bucket, std::map::find and a:b:c",
        "<!DOCTYPE html> <#include> <div>",
    ],
)
def test_paths_globs_and_expressions_are_literal_text(text):
    assert find_nodes(text, "text") == [{"type": "text", "text": text}]


@pytest.mark.parametrize(
    ("text", "url", "label"),
    [
        ("<https://ci.example/7|the logs>", "https://ci.example/7", "the logs"),
        ("<https://ci.example/?a=1&amp;b=2|Q&amp;A>", "https://ci.example/?a=1&b=2", "Q&A"),
        ("<mailto:ann@example.com|Ann>", "mailto:ann@example.com", "Ann"),
        ("<https://ci.example/7>", "https://ci.example/7", None),
        ("https://ci.example/7を確認", "https://ci.example/7", None),
        ("见https://ci.example/7。", "https://ci.example/7", None),
        ("https://ci.example/東", "https://ci.example/%E6%9D%B1", "https://ci.example/東"),
        ("https://ci.example/a_b_ now", "https://ci.example/a_b_", None),
        ("_https://ci.example/a_", "https://ci.example/a", None),
        ("~~https://ci.example/a~~b", "https://ci.example/a", None),
        ("https://ci.example/?f[a]=1", "https://ci.example/?f%5Ba%5D=1", "https://ci.example/?f[a]=1"),
        ("See www.example.com/_a_/b.", "https://www.example.com/_a_/b", "www.example.com/_a_/b"),
        ("See www.example.com", "https://www.example.com", "www.example.com"),
    ],
)
@pytest.mark.parametrize("template", ["{}", TEMPLATES[-1]])
def test_bare_urls_and_slack_links_become_links(template, text, url, label):
    links = find_nodes(template.format(text), "link")
    assert [(link["url"], link["text"]) for link in links] == [(url, label or url)]


@pytest.mark.parametrize("template", ["{}", *TEMPLATES[2:]])
def test_emoji_codes_become_emoji_outside_code(template):
    text = template.format("Done :tada::white_check_mark: :+1::skin-tone-3: 好:100: `:x:`")
    names = [node["name"] for node in find_nodes(text, "emoji")]
    assert names == ["tada", "white_check_mark", "+1::skin-tone-3", "100"]


def test_emoji_code_in_otherwise_plain_text_becomes_an_emoji():
    assert find_nodes("Done :tada:", "emoji") == [{"type": "emoji", "name": "tada"}]


@pytest.mark.parametrize("template", TEMPLATES)
def test_channel_references_become_channel_links(template):
    channels = find_nodes(template.format("<#C1> or <#C2|ops>"), "channel")
    assert [channel["channel_id"] for channel in channels] == ["C1", "C2"]


@pytest.mark.parametrize("template", TEMPLATES)
def test_only_a_permitted_user_is_notified(template):
    text = template.format("<@U1> <@U2> <@U3|eve> <!here> @channel <!subteam^S1|@ops>")
    [message] = render_markdown_messages(text, USERS)
    assert validate_message(message.text, message.blocks) == []
    assert extract_mentions(message.text, message.blocks) == ["U1"]
    assert "<@U1> @here @eve @here @channel @ops" in get_visible_text(message)
    assert "@Ann" in message.text


@pytest.mark.parametrize("template", ["`{}`", "```\n{}\n```", "[{}](https://example.com)", "\\{}"])
def test_mention_in_code_or_a_link_label_notifies_nobody(template):
    [message] = render_markdown_messages(template.format("<@U1>"), USERS)
    assert extract_mentions(message.text, message.blocks) == []


def test_date_sequence_renders_as_its_fallback():
    assert render_visible_text("By <!date^1700000000^{date}|14 November>") == "By 14 November"
