"""Estimates token counts from bytes, which unlike characters also holds for Chinese and Japanese."""

from langchain_core.messages import BaseMessage

BYTES_PER_TOKEN = 4


def count_text_tokens(text: str) -> int:
    return _count_bytes(text) // BYTES_PER_TOKEN


def count_message_bytes(message: BaseMessage) -> int:
    """Count the text, reasoning and tool calls of a message or chunk, but not its media."""
    parts = [message.additional_kwargs.get("reasoning_content") or ""]
    if isinstance(message.content, str):
        parts.append(message.content)
    else:
        blocks = (block for block in message.content if isinstance(block, dict))
        parts += [message.text, *(block.get("thinking") or block.get("reasoning") or "" for block in blocks)]
    fields = vars(message)  # `getattr` is slow for a field that a pydantic model lacks
    for call in fields.get("tool_call_chunks") or fields.get("tool_calls", ()):
        parts += [call["name"] or "", str(call["args"] or "")]
    return sum(map(_count_bytes, parts))


def _count_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
