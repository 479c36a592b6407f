"""Runs a graph in this process."""

from dataclasses import dataclass, fields
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from agents.core.entities import InputRequest
from agents.runtime.answers import NO_ANSWER, build_run_result, ends_with_no_reply
from agents.runtime.compat import build_configurable
from agents.runtime.context import RunContext
from agents.runtime.interrupts import (
    PAUSE_INTERRUPT_VALUE,
    build_request_specs,
    build_resume_values,
    describe_unapproved_call,
)
from agents.runtime.messages import build_repair_messages, convert_inbox_messages, split_last_step
from agents.runtime.run import Run, current_run
from agents.services.input_requests import consume_approvals
from agents.services.run_lifecycle import RunResult

# Stops a graph that loops without calling a model. The budgets stop all others sooner.
_RECURSION_LIMIT = 10_000


@dataclass(frozen=True, slots=True)
class LocalGraphExecutor:
    graph: Pregel[Any, Any]

    async def execute(self, run: Run) -> RunResult:
        config = _build_config(run)
        graph_input: Any = None  # resumes the graph: a saved message that is sent again is answered twice
        if not run.is_resuming:
            is_aborted = run.thread.resume_state == "aborted"
            repairs = await self._load_repair_messages(config) if is_aborted else []
            graph_input = {"messages": [*repairs, *convert_inbox_messages(run.initial_messages)]}
            run.accept_messages(run.initial_messages)
        elif run.decisions:
            if early_result := await self._consume_approvals(run, config):
                return early_result
            graph_input = Command(resume=build_resume_values(run.decisions))
        try:
            with current_run.set(run):
                return await self._stream_graph(run, graph_input, config)
        except GraphDrained:
            return RunResult("drained")

    async def _stream_graph(self, run: Run, graph_input: Any, config: RunnableConfig) -> RunResult:
        state: dict[str, Any] = {}
        interrupts: list[dict[str, Any]] = []
        stream: Any = self.graph.astream(
            graph_input,
            config,
            # A project's own graph expects its own type of context, or none.
            context=RunContext(run) if self.graph.context_schema is RunContext else None,
            stream_mode=["values", "custom"],
            subgraphs=True,
            durability="sync",
            control=run.control,
        )
        async for namespace, mode, chunk in stream:
            if mode == "custom":
                run.progress_reporter.report_custom_chunk(chunk)
            elif not namespace:
                state = chunk
                for interrupt in chunk.get("__interrupt__", ()):
                    interrupts.append(
                        {field.name: getattr(interrupt, field.name) for field in fields(interrupt)}
                    )
        if interrupts:
            unrecorded = [
                interrupt for interrupt in interrupts if interrupt["value"] != PAUSE_INTERRUPT_VALUE
            ]
            return RunResult("paused", request_specs=build_request_specs(unrecorded, run.thread.epoch))
        run.inbox_tracker.mark_input_read()
        return _build_final_result(run, convert_to_messages(state.get("messages", [])))

    async def _consume_approvals(self, run: Run, config: RunnableConfig) -> RunResult | None:
        """Let each approval of a graph's own interrupt start its call once, as `ApprovalMiddleware` does.

        Return a result if the graph must not resume.
        """
        _, pending_calls = split_last_step(_get_history(await self.graph.aget_state(config)))
        approvals = [
            request
            for request in run.decisions
            if request.status == "approved" and any(_matches_call(request, call) for call in pending_calls)
        ]
        blocking_request = await run.write(consume_approvals, approvals)
        if blocking_request is None:
            return None
        if blocking_request.status != "open":
            return RunResult("error", describe_unapproved_call(blocking_request))
        run.inbox_tracker.release_decisions()
        return RunResult("paused")

    async def _load_repair_messages(self, config: RunnableConfig) -> list[BaseMessage]:
        state = await self.graph.aget_state(config)
        has_pending_writes = any(task.result for task in state.tasks)
        return build_repair_messages(_get_history(state), has_pending_writes=has_pending_writes)


def _build_final_result(run: Run, history: list[BaseMessage]) -> RunResult:
    _, pending_calls = split_last_step(history[-1:])
    if pending_calls:
        tool_name = pending_calls[0]["name"]
        return RunResult("error", f"The agent ended its turn before its call to {tool_name} ran.")
    result = build_run_result(history, is_task=run.thread.is_task)
    requires_answer = run.thread.is_task or (run.is_user_initiated and not run.has_interim_answer)
    if requires_answer and not result.text and not ends_with_no_reply(history[:-1]):
        return RunResult("error", NO_ANSWER)
    return result


def _matches_call(request: InputRequest, call: ToolCall) -> bool:
    return call["name"] == request.tool_name and call["args"] in (request.args, request.final_args)


def _get_history(state: StateSnapshot) -> list[BaseMessage]:
    return convert_to_messages(state.values.get("messages", []))


def _build_config(run: Run) -> RunnableConfig:
    thread = run.thread
    metadata = {"conversation_id": thread.conversation_id}
    if thread.is_task:
        metadata["task_id"] = thread.id
    return {
        "configurable": build_configurable(thread.id, run.checkpointer),
        "callbacks": [run.usage_tracker, run.step_recorder],
        "recursion_limit": _RECURSION_LIMIT,
        "metadata": metadata,
    }
