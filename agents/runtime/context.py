"""How tools and middleware reach the run that called them."""

from dataclasses import dataclass
from typing import Annotated, Any

from langchain.tools import InjectedToolArg, ToolRuntime
from langgraph.config import get_stream_writer
from langgraph.runtime import Runtime, get_runtime
from pydantic import PlainSerializer

from agents.runtime.progress_reporter import PROGRESS_KEY
from agents.runtime.run import Run, current_run


@dataclass(frozen=True, slots=True)
class RunContext:
    """LangGraph's `runtime.context` in every graph that Sidethread builds."""

    run: Run


# LangChain serializes a tool's arguments and discards the result, which would include the whole history.
RunToolRuntime = Annotated[ToolRuntime[RunContext, Any], InjectedToolArg, PlainSerializer(lambda _: None)]


@dataclass(frozen=True, slots=True)
class Caller:
    user: str  # the requester's id
    channel: str
    conversation: str
    task: str | None


def get_run(runtime: ToolRuntime[Any, Any]) -> Run:
    """For a runtime that LangChain does not type by its context, as in a `ToolCallRequest`."""
    return find_run(runtime) or current_run.get()


def find_run(runtime: Runtime[Any] | ToolRuntime[Any, Any] | None) -> Run | None:
    """Return None on an Agent Protocol server, and in a graph with a context of its own."""
    context = runtime.context if runtime else None
    return context.run if isinstance(context, RunContext) else None


def get_tool_call_key(runtime: ToolRuntime[Any, Any]) -> str:
    """Return a key that is stable across retries of this call. Some providers reuse their own call ids."""
    assert runtime.execution_info
    return f"{runtime.execution_info.task_id}:{runtime.tool_call_id}"


def caller() -> Caller:
    """Return the requester and the location of the current run. No model can change them."""
    run = find_run(get_runtime()) or current_run.get()
    thread = run.thread
    task_id = thread.id if thread.is_task else None
    return Caller(run.requester_id, thread.channel_id, thread.conversation_id, task_id)


def report_progress(line: str) -> None:
    """Show `line` on the task's card."""
    get_stream_writer()({PROGRESS_KEY: line})
