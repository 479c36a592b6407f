"""Finds who a message addresses."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_MENTION = re.compile(r"<(?:@|!subteam\^)(\w++)(?:\|[^<>]*+)?>")


def find_addressed_ids(message: Mapping[str, Any]) -> set[str]:
    """Return the users, bots and user groups that are mentioned outside code.

    Attachments are ignored: a forwarded message that mentions somebody is not addressed to them.
    """
    return {*_find_in_text(message.get("text") or ""), *_find_in_blocks(message.get("blocks"))}


def _find_in_text(text: str) -> list[str]:
    return _MENTION.findall(_CODE.sub(" ", text))


def _find_in_blocks(blocks: object) -> Iterator[str]:
    pending_nodes = [blocks]
    while pending_nodes:
        match pending_nodes.pop():
            case {"type": "rich_text_preformatted"} | {"style": {"code": True}}:
                pass
            case {"type": "user", "user_id": str(target)} | {
                "type": "usergroup",
                "usergroup_id": str(target),
            }:
                yield target
            case {"type": "mrkdwn" | "markdown", "text": str(text)}:
                yield from _find_in_text(text)
            case dict(node):
                pending_nodes += node.values()
            case list(nodes):
                pending_nodes += nodes
