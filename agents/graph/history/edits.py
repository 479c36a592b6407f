"""Measures and edits the messages of a history."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from agents.runtime.context_messages import get_notice_kind
from agents.runtime.token_estimates import BYTES_PER_TOKEN, count_message_bytes

_TOKENS_PER_MEDIA_BLOCK = 1500
_TOKENS_PER_MESSAGE = 4
_MEDIA_TYPES = {"image", "image_url", "file", "document", "audio", "video", "input_image", "input_file"}
_NOTICE_DESCRIPTIONS = {
    "memories": "my notes for this channel (see /tasks memory)",
    "tasks": "the list of unfinished tasks",
    "summary": "my summary of this thread",
}
_SENDER = re.compile(r'<(?:message|overheard) from="([^"]*)"')


def get_blocks(message: BaseMessage) -> list[Any]:
    return [] if isinstance(message.content, str) else message.content


def is_media_block(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _MEDIA_TYPES


def count_media(messages: Iterable[BaseMessage]) -> int:
    return sum(is_media_block(block) for message in messages for block in get_blocks(message))


def count_tokens(messages: Sequence[BaseMessage]) -> int:
    text_tokens = sum(map(count_message_bytes, messages)) // BYTES_PER_TOKEN
    return text_tokens + count_media(messages) * _TOKENS_PER_MEDIA_BLOCK + len(messages) * _TOKENS_PER_MESSAGE


def build_transcript(messages: Iterable[BaseMessage]) -> str:
    roles = {"human": "user", "ai": "assistant"}
    return "\n\n".join(f"[{roles.get(m.type, m.type)}]\n{_get_text_with_calls(m)}" for m in messages)


def _get_text_with_calls(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    lines = [f"{call['name']}({json.dumps(call['args'], ensure_ascii=False, default=str)})" for call in calls]
    return "\n".join([message.text, *lines])


def find_unanswered_index(messages: Sequence[BaseMessage]) -> int:
    """Return where the input starts that the model has not read. Tool results start at their call."""
    for index in range(len(messages) - 1, -1, -1):
        if isinstance(message := messages[index], AIMessage):
            return index if message.tool_calls else index + 1
    return 0


def replace_content[M: BaseMessage](message: M, text: str) -> M:
    """Return `message` with only `text`. Tool calls keep their ids, so that their results still pair up."""
    update: dict[str, Any] = {"content": text}
    if isinstance(message, AIMessage):
        update |= {
            "tool_calls": [{**call, "args": {}} for call in message.tool_calls],
            "additional_kwargs": {},
        }
    return message.model_copy(update=update)


def omit_media[M: BaseMessage](message: M) -> M:
    note = f"[{describe_message(message)} was left out here, because the model provider did not accept it.]"
    return replace_content(message, f"{message.text}\n{note}".strip())


def describe_message(message: BaseMessage) -> str:
    """Return a noun phrase that tells people which message this is."""
    if isinstance(message, ToolMessage):
        return str(
            message.additional_kwargs.get("read_file_path") or f"a result of {message.name or 'a tool'}"
        )
    if isinstance(message, AIMessage):
        return "an earlier answer of mine"
    if kind := get_notice_kind(message):
        return _NOTICE_DESCRIPTIONS.get(kind, "a notice")
    if sender := _SENDER.match(message.text):
        name = html.unescape(sender[1])
        return name if message.id == "backstory" else f"a message from {name}"
    return "a task's result" if message.text.startswith("<task_result") else "a message"
