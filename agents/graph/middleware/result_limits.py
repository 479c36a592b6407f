"""Makes a tool's result fit a model request: valid Unicode, and of bounded length."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from agents.graph.history.archive import archive_text
from agents.graph.middleware.file_tools import FILE_TOOL_NAMES
from agents.graph.middleware.tool_results import map_result_text
from agents.graph.middleware.types import RunMiddleware, ToolHandler
from agents.runtime.context import get_run
from agents.runtime.run import Run

# At most Deep Agents' own limit. Past that it names the file by the call id, which some providers reuse.
_MAX_RESULT_LENGTH = 80_000
_PREVIEW_LENGTH = 2_000


class ResultLimitsMiddleware(RunMiddleware):
    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        result = map_result_text(await handler(request), _replace_lone_surrogates)
        if request.tool_call["name"] in FILE_TOOL_NAMES:  # they limit their own output
            return result
        return await _archive_large_results(get_run(request.runtime), result)


def _replace_lone_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


async def _archive_large_results(run: Run, result: Any) -> Any:
    match result:
        case list():
            return [await _archive_large_results(run, part) for part in result]
        case Command(update=dict(update)) if "messages" in update:
            messages = await _archive_large_results(run, update["messages"])
            return replace(result, update={**update, "messages": messages})
        case ToolMessage():
            return await _archive_large_message(run, result)
    return result


async def _archive_large_message(run: Run, message: ToolMessage) -> ToolMessage:
    blocks = message.content_blocks
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    if len(text) <= _MAX_RESULT_LENGTH:
        return message
    location = (await archive_text(run, text)).describe_location()
    preview = (
        f"This result has {len(text):,} characters, so only its start and end are shown. "
        f"{location}\n\n{text[:_PREVIEW_LENGTH]}\n[...]\n{text[-_PREVIEW_LENGTH:]}"
    )
    media_blocks = [block for block in blocks if block["type"] != "text"]
    content = [{"type": "text", "text": preview}, *media_blocks] if media_blocks else preview
    return message.model_copy(update={"content": content})
