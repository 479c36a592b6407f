"""Records the start of each call that is not idempotent, so that a later run does not repeat it."""

from collections.abc import Collection
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langgraph.errors import GraphBubbleUp

from agents.graph.middleware.types import ToolHandler
from agents.runtime.context import get_run, get_tool_call_key
from agents.tools.hints import is_idempotent


class AtMostOnceGuard:
    def __init__(self, idempotent_tool_names: Collection[str], unresumable_agent_names: list[str]) -> None:
        self._idempotent_tool_names = idempotent_tool_names
        self._unresumable_agent_names = unresumable_agent_names

    def has_unknown_outcome(self, request: ToolCallRequest) -> bool:
        """Return whether an earlier run may have started this call, which must then not run again."""
        execution = request.runtime.execution_info
        assert execution
        return not self._is_repeatable(request) and get_run(request.runtime).checkpointer.was_call_started(
            get_tool_call_key(request.runtime), execution.checkpoint_id, execution.task_id
        )

    async def run_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        if self._is_repeatable(request):
            return await handler(request)
        run, key = get_run(request.runtime), get_tool_call_key(request.runtime)
        run.checkpointer.record_call_state(key, is_started=True)
        await run.save_changes()
        try:
            return await handler(request)
        except GraphBubbleUp:  # the tool paused, and expects to be called again
            run.checkpointer.record_call_state(key, is_started=False)
            raise

    def _is_repeatable(self, request: ToolCallRequest) -> bool:
        tool, call = request.tool, request.tool_call
        if call["name"] == "task" and call["args"].get("subagent_type") in self._unresumable_agent_names:
            return False
        return call["name"] in self._idempotent_tool_names or bool(tool and is_idempotent(tool))
