"""Runs a tool as a task, with no model."""

import json
import uuid
from collections.abc import Collection
from typing import Any

from langchain.agents.middleware import ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage

from agents.core.errors import UserFacingError
from agents.graph.middleware.approval import find_stored_approval
from agents.graph.middleware.at_most_once import AtMostOnceGuard
from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest, ToolHandler
from agents.tools.tasks import start_task_from_tool


class BackgroundToolMiddleware(RunMiddleware):
    """In the orchestrator: starts a task for the call, and returns the task's id as the result."""

    def __init__(self, tool_names: Collection[str], guard: AtMostOnceGuard) -> None:
        self._tool_names = tool_names
        self._guard = guard

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        call = request.tool_call
        if call["name"] not in self._tool_names:
            return await handler(request)
        # The call began before its tool was moved to the background. A task would lose that state.
        if self._guard.has_unknown_outcome(request) or await find_stored_approval(request):
            return await handler(request)
        arguments = ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in call["args"].items()
        )
        result_text = await start_task_from_tool(
            request.runtime,
            agent_name=call["name"],
            description=f"{call['name']}({arguments})",
            tool_arguments=call["args"],
        )
        return ToolMessage(result_text, tool_call_id=call["id"], name=call["name"])


class SingleToolCallMiddleware(RunMiddleware):
    """In the task: replaces the model, so that approvals, checkpoints and resuming work as in a subagent."""

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        task = request.runtime.context.run.thread
        last_message = request.messages[-1]
        if not isinstance(last_message, ToolMessage):
            call = {"name": task.agent_name, "args": task.tool_arguments, "id": uuid.uuid4().hex}
            return ModelResponse([AIMessage("", tool_calls=[call])])
        if last_message.status == "error":
            raise UserFacingError(last_message.text)
        return ModelResponse([AIMessage(last_message.text.strip() or "Done, with no output.")])
