"""A saved history in the form that one model's API accepts.

Each conversion depends only on messages that are saved together, so requests stay append-only. Passes over
the whole history compare `type`, because `isinstance` on a pydantic class is several times slower.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from agents.graph.compat import supports_mid_conversation_system_messages
from agents.graph.history.edits import get_blocks, is_media_block
from agents.graph.model.providers import Api, get_api
from agents.runtime.context_messages import get_notice_kind, is_context_update
from agents.runtime.messages import fill_missing_tool_results, strip_provider_blocks

_PROVIDER_BY_API = {"anthropic": "anthropic", "responses": "openai", "chat_completions": "openai"}
# Memories are not here: they hold other people's words, which must not have the system's authority.
_SYSTEM_KINDS = ("tasks", "instruction")


def build_request_messages(history: Sequence[AnyMessage], model: BaseChatModel) -> list[AnyMessage]:
    api = get_api(model)
    history = fill_missing_tool_results(history)
    messages = [_convert_response(m, api) if m.type == "ai" else m for m in history]
    if api != "chat_completions" and supports_mid_conversation_system_messages(model):
        return _convert_notices_to_system_messages(messages)
    if api == "chat_completions":
        return _move_media_out_of_tool_messages(_merge_user_messages(messages))
    return messages


def _convert_response(message: AIMessage, api: Api) -> AIMessage:
    if not (
        message.tool_calls
        or message.text.strip()
        or message.response_metadata.get("finish_state") == "suspended"
    ):
        # Providers refuse an empty assistant message, and a reasoning item with nothing after it.
        return AIMessage("(no reply)", id=message.id)
    provider = _PROVIDER_BY_API.get(api)
    if provider and message.response_metadata.get("model_provider", provider) != provider:
        return strip_provider_blocks(message)
    return message


def _convert_notices_to_system_messages(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Anthropic accepts a system message only after a user turn, and before an assistant turn or the end."""
    end = len(messages)
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if get_notice_kind(message) in _SYSTEM_KINDS:
            continue
        if message.type == "ai":
            end = index
            continue
        messages[index + 1 : end] = [
            SystemMessage(notice.content, additional_kwargs=notice.additional_kwargs)
            for notice in messages[index + 1 : end]
        ]
        end = 0
    return messages


def _merge_user_messages(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Some chat templates refuse a user message after a user or tool message."""
    merged: list[AnyMessage] = []
    for message in messages:
        previous = merged[-1] if merged and message.type == "human" else None
        if previous and (
            previous.type == "human" or (previous.type == "tool" and is_context_update(message))
        ):
            content = (
                f"{previous.content}\n\n{message.content}"
                if isinstance(previous.content, str) and isinstance(message.content, str)
                else [*_convert_to_blocks(previous), *_convert_to_blocks(message)]
            )
            merged[-1] = previous.model_copy(update={"content": content})
        else:
            merged.append(message)
    return merged


def _convert_to_blocks(message: AnyMessage) -> list[Any]:
    return get_blocks(message) or [{"type": "text", "text": message.text}]


def _move_media_out_of_tool_messages(messages: list[AnyMessage]) -> list[AnyMessage]:
    """A `tool` message takes only text, so its media follows the step's last result as a user message."""
    result: list[AnyMessage] = []
    moved: list[Any] = []
    for message in messages:
        if message.type != "tool":
            result += [HumanMessage(moved)] if moved else []
            moved = []
        elif media := list(filter(is_media_block, get_blocks(message))):
            name = PurePosixPath(message.additional_kwargs.get("read_file_path", "attachment")).name
            moved.append({"type": "text", "text": f"[Media from the tool result {message.tool_call_id}]"})
            moved += [{"filename": name, **block} if block["type"] == "file" else block for block in media]
            text = f"[Its media is in the next user message.]\n{message.text}".strip()
            message = message.model_copy(update={"content": text})
        result.append(message)
    return [*result, HumanMessage(moved)] if moved else result
