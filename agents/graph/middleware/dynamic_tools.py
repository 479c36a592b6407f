"""Adds the shell tool to each call."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ModelResponse, ToolCallRequest
from langchain_core.tools import BaseTool

from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest, ToolHandler


class DynamicToolsMiddleware(RunMiddleware):
    """Must follow Deep Agents' file middleware, which removes any `execute` tool from the request."""

    def __init__(self, tools: Sequence[BaseTool]) -> None:
        self._tools = tools

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        return await handler(request.override(tools=[*request.tools, *self._tools]))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        name = request.tool_call["name"]
        tool = request.tool or next((tool for tool in self._tools if tool.name == name), None)
        return await handler(request.override(tool=tool) if tool else request)
