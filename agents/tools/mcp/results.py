"""Converts a server's result to message content, and stores its binary parts as workspace files."""

import asyncio
import base64
import json
import mimetypes
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from agents.core.errors import UserFacingError
from agents.runtime.run import Run, current_run
from agents.services.blobs import BlobWriter, iter_bytes
from agents.services.files import add_upload, check_file_size

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock

type MessageBlock = dict[str, str]

SUPPORTED_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_INLINE_IMAGE_LENGTH = 5 * 2**20  # in base64, which is Anthropic's limit


async def convert_result(result: CallToolResult, tool_name: str) -> list[MessageBlock]:
    blocks = [block for content in result.content for block in await _convert_content(content, tool_name)]
    texts = [content.text for content in result.content if content.type == "text"]
    data = result.structured_content
    if data is not None and not _is_serialized_in(data, texts):
        blocks.append(_build_text_block(json.dumps(data, ensure_ascii=False)))
    return blocks


def _is_serialized_in(data: Any, texts: Sequence[str]) -> bool:
    """The specification asks servers to repeat `data` as text. The Python SDK wraps it in `result`."""
    values = [_parse_json_or_text(text) for text in texts]
    is_wrapped = bool(texts) and isinstance(data, dict) and data.keys() == {"result"}
    return data in values or (is_wrapped and data["result"] in (*texts, *values, texts, values))


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


async def _convert_content(content: ContentBlock, tool_name: str) -> list[MessageBlock]:
    if content.type == "text":
        return [_build_text_block(content.text)]
    if content.type == "resource_link":
        description = f" ({content.description})" if content.description else ""
        return [_build_text_block(f"{content.name}: {content.uri}{description}")]
    if content.type != "resource":
        return await _convert_binary(content.data, content.mime_type, tool_name)
    resource = content.resource
    if hasattr(resource, "text"):
        return [_build_text_block(resource.text)]
    name = PurePosixPath(resource.uri.partition("?")[0]).name or tool_name
    return await _convert_binary(resource.blob, resource.mime_type or "application/octet-stream", name)


async def _convert_binary(base64_data: str, mime_type: str, name: str) -> list[MessageBlock]:
    """Only a supported image enters the history, where other content would fail every model call."""
    blocks = []
    if mime_type in SUPPORTED_IMAGE_TYPES and len(base64_data) <= MAX_INLINE_IMAGE_LENGTH:
        blocks.append({"type": "image", "base64": base64_data, "mime_type": mime_type})
    if (run := current_run.get(None)) is None:  # outside a run there is no workspace
        return blocks or [_build_text_block(f"[Content of type {mime_type} is not shown.]")]
    try:
        outcome = f"is saved as {await _save_file(run, base64_data, mime_type, name)}"
    except (UserFacingError, ValueError) as error:
        outcome = f"could not be saved: {error}"
    return [_build_text_block(f"[Content of type {mime_type} {outcome}]"), *blocks]


async def _save_file(run: Run, base64_data: str, mime_type: str, name: str) -> str:
    """Return the path of the new file. No existing file is replaced."""
    content = await asyncio.to_thread(base64.b64decode, base64_data)
    if not PurePosixPath(name).suffix:
        extension = await asyncio.to_thread(mimetypes.guess_extension, mime_type.partition(";")[0])
        name += extension or ""
    check_file_size(name, len(content))
    async with BlobWriter(run.database) as writer:
        blob = await writer.write_blob(iter_bytes(content))
    return await run.write(
        lambda transaction, thread: add_upload(transaction, thread.conversation_id, name, blob)
    )


def _build_text_block(text: str) -> MessageBlock:
    return {"type": "text", "text": text}
