"""Renders and parses the modals that edit a tool call, give a rejection's reason and answer a question."""

import json
import math
from collections.abc import Mapping
from typing import Any

from agents.api import (
    InputRequest,
    InvalidArgumentError,
    describe_expected_types,
    list_form_fields,
    list_schema_types,
    redact_secrets,
)
from bot.slack.types import Json
from bot.text import escape_mrkdwn, truncate_line
from bot.views.blocks import build_context, build_plain_text, build_section

MAX_INPUT_LENGTH = 3000
MAX_INPUT_COUNT = 90
MAX_HINT_LENGTH = 2000
REPLY_BLOCK_ID = "reply"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def render_edit_modal(request: InputRequest) -> Json:
    tool_name = escape_mrkdwn(truncate_line(request.tool_name, 100))
    blocks = [build_section(f"Change the arguments of `{tool_name}`. It runs when you approve.")]
    for block_id, name in get_argument_names(request).items():
        initial_value, label = _format_argument(request, name), truncate_line(name, 100)
        if len(initial_value) > MAX_INPUT_LENGTH:
            text = f"`{escape_mrkdwn(label)}` is too long to edit here, and stays as it is."
            blocks.append(build_context(text))
        else:
            label += " (JSON)" if {"array", "object"} & set(_list_argument_types(request, name)) else ""
            blocks.append(_build_input(block_id, label, initial_value, is_optional=True))
    return _build_modal("edit", "Edit the call", "Approve", request, blocks)


def render_answer_modal(request: InputRequest) -> Json:
    question = build_section(escape_mrkdwn(truncate_line(redact_secrets(request.text), 500)) or "?")
    if request.is_form:
        inputs = _build_form_inputs(request)
    else:
        inputs = [_build_input(REPLY_BLOCK_ID, "Your answer", "", is_optional=False)]
    return _build_modal("answer", "Answer", "Send", request, [question, *inputs])


def render_reject_modal(request: InputRequest) -> Json:
    reason_input = _build_input(REPLY_BLOCK_ID, "Why, or what should it do instead?", "", is_optional=False)
    return _build_modal("reject", "Reject the call", "Reject", request, [reason_input])


def get_argument_names(request: InputRequest) -> dict[str, str]:
    """Return the argument names by the block id of their input."""
    names = list(dict.fromkeys([*request.args, *(request.args_schema or {}).get("properties", ())]))
    return {f"argument:{index}": name for index, name in enumerate(names[:MAX_INPUT_COUNT])}


def parse_edited_arguments(request: InputRequest, input_values: Mapping[str, str]) -> dict[str, Any]:
    args = dict(request.args)
    for block_id, name in get_argument_names(request).items():
        text = input_values.get(block_id)
        # An unedited argument keeps its exact value, even if Slack has changed its whitespace.
        if text is None or text.strip() == _format_argument(request, name).strip():
            continue
        if not text.strip():
            args.pop(name, None)
        else:
            args[name] = _parse_argument(request, name, text)
    return args


def _parse_argument(request: InputRequest, name: str, text: str) -> Any:
    type_names, old_value = _list_argument_types(request, name), request.args.get(name)
    if isinstance(old_value, str) or (old_value is None and "string" in type_names):
        return text
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    try:
        return json.loads(text, parse_float=_parse_finite_float, parse_constant=_parse_finite_float)
    except ValueError, RecursionError:
        if "string" in type_names:
            return text
        message = describe_expected_types(type_names) or 'Enter a number, a list, or "text" in quotes.'
        raise InvalidArgumentError(name, message) from None


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _list_argument_types(request: InputRequest, name: str) -> list[str]:
    """Return the JSON Schema types of argument `name` or, if it declares none, the type of its value."""
    declared_types = list_schema_types((request.args_schema or {}).get("properties", {}).get(name))
    value_type = _JSON_TYPES.get(type(request.args.get(name)))
    return declared_types or ([value_type] if value_type else [])


def _format_argument(request: InputRequest, name: str) -> str:
    if name not in request.args:
        return ""
    value = request.args[name]
    return redact_secrets(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _build_form_inputs(request: InputRequest) -> list[Json]:
    fields, blocks = list_form_fields(request.args_schema), []
    for block_id, name in get_argument_names(request).items():
        field = fields[name]
        label, default = (
            truncate_line(redact_secrets(field.title), 100),
            redact_secrets(field.format_default()),
        )
        block = _build_input(block_id, label, default[:MAX_INPUT_LENGTH], is_optional=not field.is_required)
        block["element"]["multiline"] = "\n" in default
        if hint := " · ".join(filter(None, [field.description.strip(), field.describe_expected_input()])):
            block["hint"] = build_plain_text(truncate_line(redact_secrets(hint), MAX_HINT_LENGTH))
        blocks.append(block)
    return blocks


def _build_input(block_id: str, label: str, initial_value: str, *, is_optional: bool) -> Json:
    is_multiline = not is_optional or "\n" in initial_value or len(initial_value) > 60
    element: Json = {"type": "plain_text_input", "action_id": "text", "multiline": is_multiline}
    if initial_value:
        element["initial_value"] = initial_value
    return {
        "type": "input",
        "block_id": block_id,
        "label": build_plain_text(label or "?"),
        "element": element,
        "optional": is_optional,
    }


def _build_modal(
    callback_id: str, title: str, submit_label: str, request: InputRequest, blocks: list[Json]
) -> Json:
    return {
        "type": "modal",
        "callback_id": callback_id,
        "private_metadata": request.id,
        "title": build_plain_text(title),
        "submit": build_plain_text(submit_label),
        "close": build_plain_text("Back"),
        "blocks": blocks,
    }
