"""Adds an agent's MCP tools, which change as servers connect, to each call."""

from typing import Any

from langchain.agents.middleware import ModelResponse, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from agents.core.errors import UserFacingError
from agents.core.redaction import redact_secrets
from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest, ToolHandler
from agents.runtime.messages import build_error_result
from agents.runtime.progress_reporter import MCP_CALL_TOOL_NAME
from agents.tools.mcp.toolset import McpToolset


class McpToolsMiddleware(RunMiddleware):
    """Must precede all middleware that decides by a tool's name, which then sees the real tool's."""

    def __init__(self, toolset: McpToolset) -> None:
        self._toolset = toolset

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        # A project's own tool, such as its `read_mcp_resource`, takes precedence.
        own_names = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        tools = [
            tool
            for tool in self._toolset.list_request_tools()
            if isinstance(tool, dict) or tool.name not in own_names
        ]
        return await handler(request.override(tools=[*request.tools, *tools]))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        if request.tool:
            return await handler(request)
        call = request.tool_call
        is_indirect = call["name"] == MCP_CALL_TOOL_NAME
        try:
            call = self._toolset.resolve_call(call) if is_indirect else call
            tool = await self._toolset.load_tool(call["name"])
            if tool is None and is_indirect:
                raise UserFacingError(f"There is no MCP tool {call['name']!r}. Look it up first.")
        except UserFacingError as error:
            return build_error_result(request.tool_call, redact_secrets(str(error)))
        if tool is None:
            return await handler(request)
        result = await handler(request.override(tool=tool, tool_call=call))
        if not isinstance(result, ToolMessage):
            return result
        content = result.content
        # A successful call has recorded that the model reads this server's text. A refused one has not.
        if result.status == "success" and (
            instructions := self._toolset.format_unread_instructions([tool.name], request.state["messages"])
        ):
            text = redact_secrets(instructions)
            content = (
                f"{content}\n\n{text}"
                if isinstance(content, str)
                else [*content, {"type": "text", "text": text}]
            )
        # Gemini pairs a result with its call by name.
        return result.model_copy(update={"content": content, "name": request.tool_call["name"]})
