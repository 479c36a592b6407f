"""Records each tool call that runs, in any local graph, through a LangChain callback."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp

from agents.core.entities import Thread
from agents.core.redaction import format_error
from agents.runtime.run import GraphExecutor, Run
from agents.services.run_lifecycle import RunResult
from agents.testing.records import ToolCallRecord

type CallConsumer = Callable[[Thread, ToolCallRecord], None]

_current_handler: ContextVar[BaseCallbackHandler | None] = ContextVar("tool_call_handler", default=None)
register_configure_hook(_current_handler, inheritable=True)


@dataclass(frozen=True, slots=True)
class RecordingExecutor:
    executor: GraphExecutor
    add_call: CallConsumer

    async def execute(self, run: Run) -> RunResult:
        with _current_handler.set(_ToolCallHandler(run.thread, self.add_call)):
            return await self.executor.execute(run)


class _ToolCallHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, thread: Thread, add_call: CallConsumer) -> None:
        self._thread = thread
        self._add_call = add_call
        self._started_calls: dict[UUID, tuple[str, dict[str, Any]]] = {}

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        self._started_calls[kwargs["run_id"]] = serialized["name"], kwargs.get("inputs") or {}

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if isinstance(output, ToolMessage):
            self._finish_call(run_id, str(output.text), is_error=output.status == "error")
        else:
            self._finish_call(run_id, str(output), is_error=False)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not isinstance(error, GraphBubbleUp):  # a paused call starts again, and is recorded then
            self._finish_call(run_id, format_error(error), is_error=True)

    def _finish_call(self, run_id: UUID, result: str, *, is_error: bool) -> None:
        name, args = self._started_calls.pop(run_id)
        task_id = self._thread.id if self._thread.is_task else None
        self._add_call(self._thread, ToolCallRecord(name, args, result, is_error, task_id))
