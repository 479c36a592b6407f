"""Hides and refuses the tools that a channel lacks, when a project's middleware supplies them."""

from collections.abc import Collection
from typing import Any

from langchain.agents.middleware import ModelResponse, ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage

from agents.graph.channel_scope import get_tool_name
from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest, ToolHandler
from agents.runtime.messages import build_error_result


class DeniedToolsMiddleware(RunMiddleware):
    """Must follow the project's middleware, which can add a tool or rename a call."""

    def __init__(self, denied_names: Collection[str]) -> None:
        self._denied_names = denied_names

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        tools = [tool for tool in request.tools if get_tool_name(tool) not in self._denied_names]
        return await handler(request.override(tools=tools))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        if request.tool_call["name"] in self._denied_names:
            return build_denial_result(request.tool_call)
        return await handler(request)


def build_denial_result(call: ToolCall) -> ToolMessage:
    return build_error_result(call, f"{call['name']} is not available in this channel.")
