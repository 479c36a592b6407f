"""Renders Block Kit blocks as HTML. All text is HTML-escaped here, and nowhere else."""

import re
from collections.abc import Callable, Iterable
from html import escape

from markdown_it import MarkdownIt
from rich.emoji import Emoji

from sidethread.fake_slack.message_text import Json

_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable("image")
_MRKDWN_PATTERN = re.compile(
    r"```\n?(?P<pre>[^`]+)```|`(?P<code>[^`\n]+)`|<(?P<target>[^<>|]+)(?:\|(?P<label>[^<>]*))?>"
    r"|(?<!\w)(?P<mark>[*_~])(?P<marked>[^*_~\n]+)(?P=mark)(?!\w)"
)
_TAG_BY_MARK = {"*": "b", "_": "i", "~": "s"}
_TAG_BY_STYLE = {"code": "code", "bold": "b", "italic": "i", "strike": "s"}
_ICON_BY_TASK_STATUS = {"pending": "🕓", "in_progress": "⏳", "complete": "✅", "error": "❌"}
_TAG_BY_CONTAINER_TYPE = {
    "rich_text_section": "p",
    "rich_text_quote": "blockquote",
    "rich_text_preformatted": "pre",
}


class BlockRenderer:
    def __init__(self, get_display_name: Callable[[str], str]) -> None:
        self._get_display_name = get_display_name

    def render_blocks(self, blocks: Iterable[Json]) -> str:
        return "".join(
            _render_tag("div", self._render_block(block), {"class": block["type"]}) for block in blocks
        )

    def _render_mrkdwn(self, text: str) -> str:
        parts, position = [], 0
        for match in _MRKDWN_PATTERN.finditer(text):
            parts += [_escape_slack_text(text[position : match.start()]), self._render_markup(match)]
            position = match.end()
        return "".join([*parts, _escape_slack_text(text[position:])])

    def _render_markup(self, match: re.Match[str]) -> str:
        if match["mark"]:
            return _render_tag(_TAG_BY_MARK[match["mark"]], self._render_mrkdwn(match["marked"]))
        if not (target := match["target"]):
            return _render_tag(
                "pre" if match["pre"] else "code", _escape_slack_text(match["pre"] or match["code"])
            )
        if target[0] in "@#":
            return self._render_mention(target[0], target[1:])
        return _render_link(_decode_entities(target), _escape_slack_text(match["label"] or target))

    def _render_block(self, block: Json) -> str:
        match block["type"]:
            case "section":
                accessory = _render_button(block["accessory"]) if "accessory" in block else ""
                return self._render_text_object(block["text"]) + accessory
            case "context":
                return "".join(map(self._render_text_object, block["elements"]))
            case "header":
                return _render_tag("h3", replace_emoji_codes(_escape_slack_text(block["text"]["text"])))
            case "actions":
                return "".join(map(_render_button, block["elements"]))
            case "divider":
                return "<hr>"
            case "markdown":
                return str(_MARKDOWN.render(block["text"]))
            case "rich_text":
                return "".join(map(self._render_rich_text, block["elements"]))
            case "table":
                return self._render_table(block)
            case "plan":
                tasks = "".join(map(self._render_plan_task, block["tasks"]))
                title = _render_tag("summary", _render_tag("b", escape(block["title"])))
                return _render_tag("details", title + tasks, {"open": ""})
            case "input":
                return _render_input(block)
        return _render_tag("p", f"The playground does not render {escape(block['type'])} blocks.")

    def _render_plan_task(self, task: Json) -> str:
        title = _render_tag("div", f"{_ICON_BY_TASK_STATUS[task['status']]} {escape(task['title'])}")
        details = self.render_blocks(task[key] for key in ("details", "output") if key in task)
        context = _render_tag("div", details, {"class": "context"})
        return _render_tag("div", title + context, {"class": "plan-task"})

    def _render_table(self, table: Json) -> str:
        alignments = [column["align"] for column in table["column_settings"]]
        rows = (
            "".join(
                _render_tag("td", self._render_block(cell), {"align": alignment})
                for cell, alignment in zip(row, alignments, strict=True)
            )
            for row in table["rows"]
        )
        return _render_tag("table", "".join(_render_tag("tr", row) for row in rows))

    def _render_rich_text(self, element: Json) -> str:
        if element["type"] != "rich_text_list":
            return _render_tag(_TAG_BY_CONTAINER_TYPE[element["type"]], self._render_spans(element))
        items = "".join(_render_tag("li", self._render_spans(item)) for item in element["elements"])
        list_tag = "ol" if element["style"] == "ordered" else "ul"
        html = _render_tag(list_tag, items, {"start": str(element.get("offset", 0) + 1)})
        for _ in range(element.get("indent", 0)):
            html = _render_tag("ul", html)
        return html

    def _render_spans(self, container: Json) -> str:
        return "".join(map(self._render_span, container["elements"]))

    def _render_span(self, span: Json) -> str:
        match span["type"]:
            case "user":
                html = self._render_mention("@", span["user_id"])
            case "channel":
                html = self._render_mention("#", span["channel_id"])
            case "emoji":
                html = escape(replace_emoji_codes(f":{span['name']}:"))
            case _:
                html = escape(span.get("text") or span.get("url", ""))
        for style, tag_name in _TAG_BY_STYLE.items():
            if span.get("style", {}).get(style):
                html = _render_tag(tag_name, html)
        return _render_link(span["url"], html) if "url" in span else html

    def _render_mention(self, sigil: str, slack_id: str) -> str:
        return _render_tag("span", escape(sigil + self._get_display_name(slack_id)), {"class": "mention"})

    def _render_text_object(self, text: Json) -> str:
        html = (
            self._render_mrkdwn(text["text"])
            if text["type"] == "mrkdwn"
            else _escape_slack_text(text["text"])
        )
        return _render_tag("div", html, {"class": "text"})


def _decode_entities(text: str) -> str:
    """Decode the only three HTML entities that Slack uses."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _escape_slack_text(text: str) -> str:
    return escape(_decode_entities(text))


def _render_tag(name: str, inner_html: str, attributes: dict[str, str] | None = None) -> str:
    attribute_html = "".join(f' {key}="{escape(value)}"' for key, value in (attributes or {}).items())
    return f"<{name}{attribute_html}>{inner_html}</{name}>"


def _render_link(url: str, inner_html: str) -> str:
    return (
        _render_tag("a", inner_html, {"href": url})
        if re.match("https?://|mailto:", url, re.IGNORECASE)
        else inner_html
    )


def _render_button(button: Json) -> str:
    attributes = {
        "type": "button",
        "class": button.get("style", ""),
        "data-action": button["action_id"],
        "data-value": button.get("value", ""),
    }
    return _render_tag("button", escape(button["text"]["text"]), attributes)


def _render_input(block: Json) -> str:
    element = block["element"]
    name, value = block["block_id"], element.get("initial_value", "")
    if element.get("multiline"):
        # HTML drops the first line break in a textarea.
        field = _render_tag("textarea", "\n" + escape(value), {"name": name, "rows": "5"})
    else:
        field = f'<input name="{escape(name)}" value="{escape(value)}" autocomplete="off">'
    label = _render_tag("label", escape(block["label"]["text"]) + field)
    if hint := block.get("hint"):
        label += _render_tag("div", escape(hint["text"]), {"class": "context"})
    return label + _render_tag("p", "", {"class": "error"})


def replace_emoji_codes(text: str) -> str:
    """A code that is unknown here, such as a workspace's own, stays as text. Skin tones are dropped."""
    return Emoji.replace(re.sub(r":skin-tone-\d:", "", text))
