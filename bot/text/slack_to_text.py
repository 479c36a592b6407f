"""Converts a Slack message to plain text for a model."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

Node = Mapping[str, Any]

_CONTROL_SEQUENCE = re.compile(r"<((?:[@#!]|[a-zA-Z][\w+.-]*+:)[^<>|]++)(?:\|([^<>]*+))?>")
_USER_GROUP_PREFIX = "!subteam^"
# Slack nests about 6 levels. Nodes deeper than this are ignored.
_MAX_DEPTH = 20
# The fields of blocks and elements that contain visible content, in display order.
_CONTENT_FIELDS = (
    *("title", "subtitle", "text", "body", "description", "fields", "details", "output"),
    *("elements", "child_blocks", "tasks", "accessory", "alt_text"),
)


def extract_plain_text(message: Node, names: Mapping[str, str], bot_user_id: str = "") -> str:
    """Return all the content of `message`. `names` maps user and channel ids to display names.

    A mention becomes `@name (id)` or `#name (id)`, except that `bot_user_id` gets no id.
    """
    # Blocks have only a user group's id. Its handle is in the message's `text`.
    sequences = _CONTROL_SEQUENCE.findall(message.get("text") or "")
    handles = {target: label for target, label in sequences if target.startswith(_USER_GROUP_PREFIX)}

    def replace_sequence(match: re.Match[str]) -> str:
        return _decode_control_sequence(match[1], match[2] or handles.get(match[1], ""), names, bot_user_id)

    text = _CONTROL_SEQUENCE.sub(replace_sequence, _encode_message(message))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def find_user_ids(message: Node) -> list[str]:
    """Return the ids of the users that `message` mentions, each once, in order."""
    return _find_ids(message, "@")


def find_channel_ids(message: Node) -> list[str]:
    """Return the ids of the channels that `message` mentions, each once, in order."""
    return _find_ids(message, "#")


def _find_ids(message: Node, sigil: str) -> list[str]:
    targets = (match[1] for match in _CONTROL_SEQUENCE.finditer(_encode_message(message)))
    return list(dict.fromkeys(target[1:] for target in targets if target.startswith(sigil)))


def _decode_control_sequence(target: str, label: str, names: Mapping[str, str], bot_user_id: str) -> str:
    if target.startswith(_USER_GROUP_PREFIX):
        target = "@" + target.removeprefix(_USER_GROUP_PREFIX)
    sigil, name = target[0], target[1:]
    if sigil in "@#":
        # A channel's label is ignored, because the channel may be private.
        display_name = _encode_entities(names.get(name, "")) or (
            label.removeprefix("@") if sigil == "@" else ""
        )
        if not display_name:
            return target
        return sigil + display_name if name == bot_user_id else f"{sigil}{display_name} ({name})"
    if sigil == "!":
        return "@" + name if name in ("here", "channel", "everyone") else label or name
    if not label or label == target:
        return target
    # Slack autolinks a bare domain, e-mail address or phone number by prepending a scheme.
    return label if target.partition(":")[2].removeprefix("//") == label else f"{label} ({target})"


# All content is first encoded in Slack's wire format (entities and `<...>` control sequences),
# so that `extract_plain_text` has one format to decode.


def _encode_entities(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _join_lines(parts: Iterable[str | None]) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if part)


def _prefix_lines(prefix: str, text: str) -> str:
    return "\n".join(prefix + line for line in text.splitlines())


def _encode_message(message: Node) -> str:
    if message.get("subtype") == "message_changed":
        message = message.get("message") or {}
    return _join_lines(
        [
            _encode_body(message),
            *map(_encode_attachment, message.get("attachments") or ()),
            *_encode_files(message),
        ]
    )


def _encode_body(message: Node) -> str:
    # If there are blocks, `text` is only the notification fallback.
    return _encode_node(message.get("blocks"), 0) or message.get("text") or ""


def _encode_files(message: Node) -> list[str]:
    names = (file.get("name") or file.get("title") or "unavailable" for file in message.get("files") or ())
    return [f"[file: {_encode_entities(name)}]" for name in names]


def _encode_attachment(attachment: Node) -> str:
    get = attachment.get
    is_shared = get("is_share") or get("is_msg_unfurl")
    if not is_shared and (get("from_url") or get("original_url") or get("is_app_unfurl")):
        return ""  # A link preview: its text comes from a web page, not from the sender.
    title = get("title")
    content = _join_lines(
        [
            f"{title} ({get('title_link')})" if title and get("title_link") else title,
            get("text"),
            *(f"{field.get('title') or ''}: {field.get('value') or ''}" for field in get("fields") or ()),
            _encode_node(get("blocks"), 0),
            *_encode_files(attachment),
        ]
    )
    if is_shared:
        author = get("author_name") or get("author_subname") or "someone"
        originals = (_encode_body(child.get("message") or {}) for child in get("message_blocks") or ())
        content = content or _join_lines(originals) or get("fallback") or ""
        link = f", without its replies: {_encode_entities(url)}" if (url := get("from_url")) else ""
        return _join_lines([f"[shared message from {author}{link}]", _prefix_lines("&gt; ", content)])
    return _join_lines([get("pretext"), get("author_name"), content or get("fallback"), get("footer")])


def _encode_node(node: Any, depth: int) -> str:
    """Encode a block, an element or a list of either. Unknown types are read through `_CONTENT_FIELDS`."""
    if isinstance(node, str):
        return _encode_entities(node)
    if depth > _MAX_DEPTH:
        return ""
    if isinstance(node, list):
        return _join_lines(_encode_node(child, depth + 1) for child in node)
    if not isinstance(node, Mapping):
        return ""
    children = node.get("elements") or ()
    match node.get("type"):
        case "mrkdwn" | "markdown" | "plain_text":
            return str(node.get("text") or "")
        case "rich_text_section":
            return "".join(map(_encode_styled_element, children))
        case "rich_text_quote":
            return _prefix_lines("&gt; ", "".join(map(_encode_styled_element, children)))
        case "rich_text_preformatted":
            return f"```{node.get('language') or ''}\n{''.join(map(_encode_inline_element, children))}\n```"
        case "rich_text_list":
            indent, is_ordered = "  " * min(node.get("indent") or 0, 8), node.get("style") == "ordered"
            return _join_lines(
                f"{indent}{f'{number}.' if is_ordered else '-'} {_encode_node(item, depth + 1)}"
                for number, item in enumerate(children, (node.get("offset") or 0) + 1)
            )
        case "table" | "data_table":
            rows = node.get("rows") or ()
            return _join_lines(" | ".join(_encode_node(cell, depth + 1) for cell in row) for row in rows)
        case "button":
            return f"[button: {_encode_node(node.get('text'), depth + 1)}]"
        case _:
            return _join_lines(_encode_node(node[key], depth + 1) for key in _CONTENT_FIELDS if key in node)


def _encode_styled_element(element: Node) -> str:
    """Keep only the styles that change the meaning: code and strikethrough."""
    style = element.get("style") or {}
    delimiter = "`" if style.get("code") else "~" if style.get("strike") else ""
    return f"{delimiter}{_encode_inline_element(element)}{delimiter}"


def _encode_inline_element(element: Node) -> str:
    get = element.get
    match get("type"):
        case "user":
            return f"<@{get('user_id')}>"
        case "channel":
            return f"<#{get('channel_id')}>"
        case "usergroup":
            return f"<!subteam^{get('usergroup_id')}>"
        case "broadcast":
            return f"<!{get('range')}>"
        case "emoji":
            return f":{get('name')}:"
        case _ if get("url"):
            url = _encode_entities(element["url"]).replace("|", "%7C")
            return f"<{url}|{_encode_entities(get('text') or '')}>"
        case _:
            return _encode_entities(
                str(get("text") or get("fallback") or get("value") or get("timestamp") or "")
            )
