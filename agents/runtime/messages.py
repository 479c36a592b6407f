"""Converts inbox messages to LangChain messages, and repairs a history so that a provider accepts it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    messages_from_dict,
)

from agents.core.entities import InboxMessage, InputRequest
from agents.services.completion import truncate_result

# In `additional_kwargs`, which is saved and not sent to the model.
ENTRY_IDS_KEY = "entry_ids"
REPLY_ID_KEY = "reply_id"

# In characters. Results that arrive together share the total, or they could permanently overflow a small
# model's context window.
_MAX_TOTAL_RESULT_LENGTH = 50_000
_MIN_RESULT_LENGTH = 300
_TAG_BY_KIND = {"message": "message", "overheard": "overheard", "result": "task_result", "notice": "notice"}
_RESERVED_TAG = re.compile(rf"<(?=\s*/?\s*(?:{'|'.join(_TAG_BY_KIND.values())})[\s>/])", re.IGNORECASE)
# Not `&`, so that the model can copy a link verbatim.
_ATTRIBUTE_ESCAPES = str.maketrans({'"': "&quot;", "<": "&lt;", ">": "&gt;"})
_STOPPED_CALL_TEXT = "This call was stopped before it returned. If it had started, it may have taken effect."


def convert_inbox_messages(inbox_messages: Sequence[InboxMessage]) -> list[BaseMessage]:
    result_count = sum(message.kind == "result" for message in inbox_messages)
    max_result_length = max(_MAX_TOTAL_RESULT_LENGTH // (result_count or 1), _MIN_RESULT_LENGTH)
    converted: list[BaseMessage] = []
    for message in inbox_messages:
        if message.kind == "result":
            message = replace(message, text=truncate_result(message.text, max_result_length))
        if message.kind == "history":
            converted += messages_from_dict(json.loads(message.text))
        else:
            metadata = {ENTRY_IDS_KEY: list(message.entry_ids)} if message.entry_ids else {}
            converted.append(HumanMessage(_wrap_in_tag(message), id=message.id, additional_kwargs=metadata))
    return converted


def escape_tags(text: str) -> str:
    """Escape the reserved tags, so that `text` can neither close its enclosing tag nor open another."""
    return _RESERVED_TAG.sub("&lt;", text)


def _wrap_in_tag(message: InboxMessage) -> str:
    if message.kind == "brief":
        return escape_tags(message.text)
    tag = _TAG_BY_KIND[message.kind]
    attributes = "".join(
        f' {name}="{value.translate(_ATTRIBUTE_ESCAPES)}"' for name, value in message.tag_attributes.items()
    )
    return f"<{tag}{attributes}>\n{escape_tags(message.text)}\n</{tag}>"


def split_last_step(history: Sequence[BaseMessage]) -> tuple[list[ToolMessage], list[ToolCall]]:
    """Return the results of the model's latest tool calls, and the calls that have no result."""
    results: list[ToolMessage] = []
    for message in reversed(history):
        if isinstance(message, ToolMessage):
            results.insert(0, message)
        elif isinstance(message, AIMessage):
            completed_ids = {result.tool_call_id for result in results}
            return results, [call for call in message.tool_calls if call["id"] not in completed_ids]
    return [], []


def build_repair_messages(history: Sequence[BaseMessage], *, has_pending_writes: bool) -> list[BaseMessage]:
    """Return the tool results that must precede new input after an aborted run.

    New input discards the pending writes of parallel calls that had finished, so those are sent again.
    """
    results, pending_calls = split_last_step(history)
    errors = [build_error_result(call, _STOPPED_CALL_TEXT) for call in pending_calls]
    return [*results, *errors] if has_pending_writes else [*errors]


def fill_missing_tool_results(history: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Middleware can end a turn between a tool call and its result."""
    filled: list[AnyMessage] = []
    pending_calls: dict[str | None, ToolCall] = {}
    for message in history:
        if message.type == "tool":
            pending_calls.pop(message.tool_call_id, None)
        elif pending_calls:
            filled += [build_error_result(call, _STOPPED_CALL_TEXT) for call in pending_calls.values()]
            pending_calls = {}
        if message.type == "ai" and message.tool_calls:
            pending_calls = {call["id"]: call for call in message.tool_calls}
        filled.append(message)
    return filled


def build_error_result(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def mark_reply_source(result: ToolMessage, request: InputRequest) -> ToolMessage:
    """`result` quotes `request.reply` after its first colon, from where a deletion erases it."""
    if request.reply_message_id:
        result.additional_kwargs[REPLY_ID_KEY] = request.reply_message_id
    return result


def strip_provider_blocks(message: AIMessage) -> AIMessage:
    """Keep only text and tool calls. Reasoning blocks are bound to one provider and one prefix."""
    if isinstance(message.content, str):
        return message
    return message.model_copy(update={"content": str(message.text)})


def strip_reasoning(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    return [strip_provider_blocks(m) if isinstance(m, AIMessage) else m for m in messages]
