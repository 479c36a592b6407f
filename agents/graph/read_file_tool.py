"""The body of `read_file`. Deep Agents' own takes a file's type from its name, so no PDF could be text."""

import base64
import io
from collections.abc import Awaitable, Callable
from typing import Any

import filetype
from deepagents.backends.protocol import BackendProtocol, ReadResult
from deepagents.backends.utils import validate_path
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage

from agents.converter.protocol import BINARY_CAUSE
from agents.core.errors import UserFacingError
from agents.services.text_scanning import LINE_CUT_MARKER

DEFAULT_LINE_COUNT = 1000
MAX_TEXT_LENGTH = 78_000
_BLOCK_TYPE_BY_MEDIA_TYPE = {
    **dict.fromkeys(("image/png", "image/apng", "image/jpeg", "image/gif", "image/webp"), "image"),
    "application/pdf": "file",  # a skill's
}


def build_file_reader(backend: BackendProtocol) -> Callable[..., Awaitable[ToolMessage]]:
    async def read_file(
        file_path: str, runtime: ToolRuntime[Any, Any], offset: int = 0, limit: int = DEFAULT_LINE_COUNT
    ) -> ToolMessage:
        fields: dict[str, Any] = {"name": "read_file", "tool_call_id": runtime.tool_call_id}
        try:
            path = validate_path(file_path)
            result = await backend.aread(path, offset=offset, limit=limit)
            if result.error or result.file_data is None:
                raise UserFacingError(result.error)
            content = result.file_data["content"]
            if result.file_data["encoding"] != "base64":
                return ToolMessage(_format_text(content, result), **fields)
            block = _build_media_block(path, content)
        except (ValueError, UserFacingError) as error:
            return ToolMessage(f"Error: {error}", status="error", **fields)
        metadata = {"read_file_path": path, "read_file_media_type": block["mime_type"]}
        return ToolMessage([block], additional_kwargs=metadata, **fields)

    return read_file


def _build_media_block(path: str, encoded_content: str) -> dict[str, str]:
    media_type = filetype.guess_mime(base64.b64decode(encoded_content[:400]))
    if media_type not in _BLOCK_TYPE_BY_MEDIA_TYPE:
        raise UserFacingError(f"Cannot read '{path}': {BINARY_CAUSE}.")
    return {
        "type": _BLOCK_TYPE_BY_MEDIA_TYPE[media_type],
        "base64": encoded_content,
        "mime_type": media_type.replace("apng", "png"),
    }


def _format_text(text: str, result: ReadResult) -> str:
    """Return a status line, and as many whole lines as fit in `MAX_TEXT_LENGTH`."""
    if not text:
        return (
            "No lines were read, because limit is 0." if result.no_lines_requested else "The file is empty."
        )
    lines = list(io.StringIO(text[:MAX_TEXT_LENGTH]))
    if len(text) > MAX_TEXT_LENGTH and not lines[-1].endswith("\n"):
        lines = lines[:-1] or [lines[0] + LINE_CUT_MARKER]
    start_line = result.start_line or 1
    end_line = start_line + len(lines) - 1
    if len(text) <= MAX_TEXT_LENGTH:
        end_line = result.end_line or end_line
    total_line_count = result.total_lines or end_line
    continuation = f" | next offset {end_line}" if end_line < total_line_count else ""
    body = "".join(lines).removesuffix("\n")
    return f"@@ lines {start_line}-{end_line} of {total_line_count}{continuation} @@\n{body}"
