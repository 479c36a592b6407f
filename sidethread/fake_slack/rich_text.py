"""Builds the `rich_text` block that Slack's composer attaches to every typed message."""

import re
from collections.abc import Iterator

from sidethread.fake_slack.message_text import Json, decode_entities

_CODE_BLOCK = re.compile(r"```\n?(.+?)\n?```\n?", re.DOTALL)
_QUOTE = re.compile(r"((?:^&gt; .*\n?)+)", re.MULTILINE)
_CONTROL_SEQUENCE = r"<(?P<target>(?:[@#!]|[a-z]+:)[^<>|]+)(?:\|(?P<label>[^<>]*))?>"
_CODE_ELEMENT = re.compile(_CONTROL_SEQUENCE)
_ELEMENT = re.compile(
    rf"{_CONTROL_SEQUENCE}|`(?P<code>[^`\n]+)`|(?<![\w:]):(?P<emoji>[a-z0-9_+-]+):(?!\w)"
    r"|(?<!\S)(?P<mark>[*_~])(?P<marked>[^\s*_~](?:[^*_~\n]*[^\s*_~])?)(?P=mark)(?!\w)"
)
_STYLE_BY_MARK = {"*": "bold", "_": "italic", "~": "strike"}


def build_rich_text(text: str) -> list[Json]:
    """Return the blocks for `text`, which is in wire format."""
    containers = list(_build_containers(text))
    return [{"type": "rich_text", "block_id": "typed", "elements": containers}] if containers else []


def _build_containers(text: str) -> Iterator[Json]:
    for index, part in enumerate(_CODE_BLOCK.split(text)):
        if index % 2:
            yield {"type": "rich_text_preformatted", "elements": _build_elements(part, {}, _CODE_ELEMENT)}
            continue
        for quote_index, paragraph in enumerate(_QUOTE.split(part)):
            if quote_index % 2:
                quote = "\n".join(line.removeprefix("&gt; ") for line in paragraph.splitlines())
                yield {"type": "rich_text_quote", "elements": _build_elements(quote, {}, _ELEMENT)}
            elif paragraph:
                yield {"type": "rich_text_section", "elements": _build_elements(paragraph, {}, _ELEMENT)}


def _build_elements(text: str, style: Json, pattern: re.Pattern[str]) -> list[Json]:
    styled = {"style": style} if style else {}
    elements: list[Json] = []
    position = 0
    for match in pattern.finditer(text):
        elements.append({"type": "text", "text": decode_entities(text[position : match.start()]), **styled})
        position = match.end()
        if match["target"]:
            elements.append(_build_reference(match["target"], match["label"]) | styled)
        elif match["emoji"]:
            elements.append({"type": "emoji", "name": match["emoji"]})
        elif match["code"]:
            elements += _build_elements(match["code"], style | {"code": True}, _CODE_ELEMENT)
        else:
            elements += _build_elements(
                match["marked"], style | {_STYLE_BY_MARK[match["mark"]]: True}, pattern
            )
    elements.append({"type": "text", "text": decode_entities(text[position:]), **styled})
    return [element for element in elements if element.get("text") != ""]


def _build_reference(target: str, label: str | None) -> Json:
    if target.startswith("!subteam^"):
        return {"type": "usergroup", "usergroup_id": target.removeprefix("!subteam^")}
    match target[0]:
        case "@":
            return {"type": "user", "user_id": target[1:]}
        case "#":
            return {"type": "channel", "channel_id": target[1:]}
        case "!":
            return {"type": "broadcast", "range": target[1:]}
    link = {"type": "link", "url": decode_entities(target)}
    return link | {"text": decode_entities(label)} if label else link
