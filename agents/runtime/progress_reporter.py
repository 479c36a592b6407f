"""The progress line on a task's card: its text, and how often it is stored."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from agents.runtime.inline_reasoning import strip_inline_reasoning
from agents.services.run_lifecycle import StaleEpochError

PROGRESS_KEY = "progress"  # in a chunk of LangGraph's custom stream
MCP_CALL_TOOL_NAME = "call_mcp_tool"  # its `name` argument is the tool that runs
_STORE_INTERVAL_SECONDS = 1.0


class ProgressReporter:
    """Stores only the latest line of each interval."""

    def __init__(self, store_line: Callable[[str], Awaitable[None]]) -> None:
        self._store_line = store_line
        self._pending_line: str | None = None
        self._stored_at = 0.0
        self._store_task: asyncio.Task[None] | None = None
        self._is_closed = False

    def close(self) -> None:
        """Store no further line: the run has ended, and the database may close next."""
        self._is_closed = True

    def report_line(self, line: str) -> None:
        self._pending_line = line
        if self._store_task is None or self._store_task.done():
            self._store_task = asyncio.create_task(self._store_pending_lines())

    def report_custom_chunk(self, chunk: object) -> None:
        """Report the line, if any, that a tool or node wrote to LangGraph's custom stream."""
        line = chunk.get(PROGRESS_KEY) if isinstance(chunk, dict) else chunk
        if isinstance(line, str):
            self.report_line(line)

    async def _store_pending_lines(self) -> None:
        while self._pending_line is not None:
            await asyncio.sleep(self._stored_at + _STORE_INTERVAL_SECONDS - time.monotonic())
            if self._is_closed:
                return
            line, self._pending_line = self._pending_line, None
            self._stored_at = time.monotonic()
            try:
                await self._store_line(line)
            except StaleEpochError:
                return


def describe_step(text: str, tool_calls: Sequence[Mapping[str, Any]]) -> str:
    """Return the current item of the to-do list, or else the model's `text`, or else the tool names."""
    for call in tool_calls:
        if call["name"] == "write_todos" and isinstance(todos := call["args"].get("todos"), list):
            for number, todo in enumerate(todos, 1):
                if isinstance(todo, dict) and todo.get("status") == "in_progress":
                    return f"{number}/{len(todos)} {todo.get('content', '')}"
    tool_names = dict.fromkeys(
        str(call["args"].get("name")) if call["name"] == MCP_CALL_TOOL_NAME else call["name"]
        for call in tool_calls
    )
    return strip_inline_reasoning(text).strip() or f"Using {', '.join(tool_names)}"
