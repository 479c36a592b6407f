"""Shows how a person edited a call's arguments."""

import json
from typing import Any

from agents.api import InputRequest, redact_secrets
from bot.slack.types import Json
from bot.text import escape_invisible_characters, truncate_line
from bot.views.blocks import build_plain_text

_MAX_CHANGE_COUNT = 5
_MAX_VALUE_LENGTH = 60
_CONTEXT_LENGTH = 15  # of the common prefix, before the first difference in a long value


def render_argument_changes(request: InputRequest) -> list[Json]:
    """Return no block for a call that was not edited."""
    if request.kind == "question" or request.edited_args is None:
        return []
    changes = []
    for name in dict.fromkeys([*request.args, *request.edited_args]):
        old_text, new_text = _format_value(request.args, name), _format_value(request.edited_args, name)
        if old_text != new_text:
            changes.append(f"{truncate_line(name, 40)}: {_format_change(old_text, new_text)}")
    if omitted_count := len(changes[_MAX_CHANGE_COUNT:]):
        changes[_MAX_CHANGE_COUNT:] = [f"and {omitted_count} more"]
    text = escape_invisible_characters("\n".join(changes))
    return [{"type": "context", "elements": [build_plain_text(f"Changed {text}")]}] if changes else []


def _format_value(args: dict[str, Any], name: str) -> str:
    return redact_secrets(json.dumps(args[name], ensure_ascii=False)) if name in args else "(not set)"


def _format_change(old_text: str, new_text: str) -> str:
    start = 0
    if max(len(old_text), len(new_text)) > _MAX_VALUE_LENGTH:
        pairs = enumerate(zip(old_text, new_text, strict=False))
        first_difference = next((index for index, (old, new) in pairs if old != new), 0)
        start = max(first_difference - _CONTEXT_LENGTH, 0)
    excerpts = (truncate_line(text[start:], _MAX_VALUE_LENGTH) for text in (old_text, new_text))
    return " → ".join(f"…{excerpt}" if start else excerpt for excerpt in excerpts)
