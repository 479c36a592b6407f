import pytest

from bot.text import MentionedUser, escape_mrkdwn, render_markdown_messages, render_preformatted
from bot.views.blocks import build_button, build_context, build_header, build_section
from sidethread.playground.block_renderer import BlockRenderer

render_blocks = BlockRenderer({"U1": "Ann", "C1": "general"}.__getitem__).render_blocks
MARKUP = '"><script>alert(1)</script>'


@pytest.mark.parametrize(
    "blocks",
    [
        [build_section(escape_mrkdwn(MARKUP), build_button(MARKUP, MARKUP, MARKUP))],
        [build_context(f"`{escape_mrkdwn(MARKUP)}` *{escape_mrkdwn(MARKUP)}*")],
        [build_header(escape_mrkdwn(MARKUP))],
        [{"type": "markdown", "text": f"{MARKUP}\n\n```{MARKUP}\n{MARKUP}\n```"}],
        [
            {
                "type": "input",
                "block_id": MARKUP,
                "label": {"text": MARKUP},
                "hint": {"text": MARKUP},
                "element": {"initial_value": MARKUP},
            }
        ],
        [{"type": "plan", "title": MARKUP, "tasks": [{"title": MARKUP, "status": "complete"}]}],
        render_preformatted(MARKUP)[0],
        render_markdown_messages(f"# {MARKUP}\n\n- {MARKUP}\n\n> {MARKUP}\n\n| a |\n|---|\n| {MARKUP} |")[
            0
        ].blocks,
    ],
)
def test_text_is_html_escaped(blocks):
    assert "<script" not in render_blocks(blocks)
    assert "&lt;script&gt;alert(1)" in render_blocks(blocks)


def test_only_http_and_mailto_links_are_rendered_and_images_are_not():
    html = render_blocks(
        [
            build_section("<javascript:alert(1)|one> <https://example.com/?a=1&amp;b=2|two> <@U1>"),
            {"type": "markdown", "text": "[three](javascript:alert(1)) ![four](https://example.com/x.png)"},
        ]
    )
    assert '<a href="https://example.com/?a=1&amp;b=2">two</a> <span class="mention">@Ann</span>' in html
    assert 'href="javascript' not in html and "<img" not in html


def test_mentions_emoji_and_tables_are_rendered():
    [page] = render_markdown_messages(
        "# Done :tada:\n\n| a |\n|--:|\n| <@U1> <#C1> :+1::skin-tone-3: :our_logo: |",
        {"U1": MentionedUser("Ann", can_notify=True)},
    )
    html = render_blocks(page.blocks)
    assert "<h3>Done 🎉</h3>" in html
    mentions = '<span class="mention">@Ann</span> <span class="mention">#general</span>'
    assert f'<td align="right"><p>{mentions} 👍 :our_logo:</p></td>' in html


def test_every_block_generated_from_markdown_is_rendered():
    [page] = render_markdown_messages(
        "# Title\n\n**bold** ~~gone~~\n\n3. three\n   - inner\n\n> quoted\n\n---\n\n```\ncode\n```"
    )
    html = render_blocks(page.blocks)
    for part in (
        "<h3>Title",
        "<b>bold",
        "<s>gone",
        '<ol start="3"><li>three',
        "<li>inner",
        "<blockquote>",
        "<hr>",
    ):
        assert part in html
    assert "<pre>code</pre>" in html
