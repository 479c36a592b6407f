"""Extracts the visible text, mentions and buttons of a message."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from markdown_it import MarkdownIt

Json = dict[str, Any]
Blocks = Sequence[Json] | None

# Only block-level parsing is required, so the slower inline pass is disabled.
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")

_MENTION = re.compile(r"<(?:@|!subteam\^)([A-Z0-9]+)(?:\|[^<>]*)?>")
_BROADCAST = re.compile(r"<!(channel|here|everyone|group)(?:\|[^<>]*)?>", re.IGNORECASE)
_BARE_BROADCAST = re.compile(r"(?<![^\W_])@(channel|here|everyone)(?![^\W_])", re.IGNORECASE)
_CODE_SPAN = re.compile(r"(?<![`\\])(`+)(?!`)(?:(?!\n\s*\n).)+?(?<!`)\1(?!`)", re.DOTALL)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_TEXT_KEYS = (
    "title",
    "label",
    "text",
    "fields",
    "elements",
    "element",
    "accessory",
    "hint",
    "details",
    "tasks",
)


def extract_text(text: str | None, blocks: Blocks = None) -> str:
    """Return the visible text of `blocks`, or `text` if there are no blocks.

    Entities are decoded where Slack decodes them. Formatting, links and mentions are unchanged.
    Button labels are omitted: see `list_buttons`.
    """
    if not blocks:
        return decode_entities(text or "")
    return "\n".join(filter(None, map(_extract_node_text, blocks)))


def extract_mentions(text: str | None, blocks: Blocks = None) -> list[str]:
    """Return the sorted notification targets: user and group ids, `@channel`, `@here` and `@everyone`.

    Where Slack's behaviour is unconfirmed, this assumes a notification: the fallback `text` counts, so do
    code spans, and so does a bare `@here` outside plain text, rich text and `verbatim` mrkdwn.
    """
    mentions = set(_find_mentions(text or ""))
    for node in walk_objects(blocks):
        match node:
            case {"type": "mrkdwn" | "markdown", "text": str(source)}:
                mentions.update(_find_mentions(source, verbatim=bool(node.get("verbatim"))))
            case {"type": "user", "user_id": target} | {"type": "usergroup", "usergroup_id": target}:
                mentions.add(target)
            case {"type": "broadcast", "range": broadcast_range}:
                mentions.add(f"@{broadcast_range}")
    return sorted(mentions)


def list_buttons(blocks: Blocks) -> list[tuple[str, Json, Json]]:
    """Return the label, block and element of each button, in document order."""
    return [
        (_extract_node_text(node["text"]), block, node)
        for block in blocks or ()
        for node in walk_objects(block)
        if node.get("type") == "button"
    ]


def walk_objects(value: object) -> Iterator[Json]:
    """Yield every JSON object nested in `value`, in pre-order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for child in value:
            if not isinstance(child, str):
                yield from walk_objects(child)


def _find_mentions(source: str, verbatim: bool = False) -> list[str]:
    broadcast_ranges = _BROADCAST.findall(source) + ([] if verbatim else _BARE_BROADCAST.findall(source))
    return _MENTION.findall(source) + [f"@{broadcast_range.lower()}" for broadcast_range in broadcast_ranges]


def _extract_node_text(node: Any) -> str:
    match node:
        case str():
            return node
        case list():
            return "\n".join(filter(None, map(_extract_node_text, node)))
        case {"type": "mrkdwn" | "plain_text", "text": str(source)}:
            return decode_entities(source)
        case {"type": "markdown", "text": str(source)}:
            return _decode_outside_code(source)
        case {"type": "rich_text_section" | "rich_text_preformatted" | "rich_text_quote"}:
            return "".join(map(_extract_node_text, node["elements"]))
        case {"type": "table"}:
            return "\n".join(" | ".join(map(_extract_node_text, row)) for row in node["rows"])
        case {"type": "link"}:
            return str(node.get("text") or node["url"])
        case {"type": "user"}:
            return f"<@{node['user_id']}>"
        case {"type": "channel"}:
            return f"<#{node['channel_id']}>"
        case {"type": "usergroup"}:
            return f"<!subteam^{node['usergroup_id']}>"
        case {"type": "broadcast"}:
            return f"<!{node['range']}>"
        case {"type": "emoji"}:
            return f":{node['name']}:"
        case {"type": "plain_text_input"}:
            return str(node.get("initial_value", ""))
        case {"type": "button"}:
            return ""
    return _extract_node_text([node[key] for key in _TEXT_KEYS if node.get(key)])


def decode_entities(source: str) -> str:
    return source.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _decode_outside_code(source: str) -> str:
    if "&" not in source:
        return source
    lines = _LINE.findall(source)
    for token in MARKDOWN.parse(source):
        if token.map and token.type in ("paragraph_open", "heading_open", "tr_open"):
            start, end = token.map
            text = _decode_outside_spans("".join(lines[start:end]))
            lines[start:end] = [text] + [""] * (end - start - 1)
    return "".join(lines)


def _decode_outside_spans(text: str) -> str:
    parts, position = [], 0
    for span in _CODE_SPAN.finditer(text):
        parts += [decode_entities(text[position : span.start()]), span[0]]
        position = span.end()
    return "".join(parts) + decode_entities(text[position:])
