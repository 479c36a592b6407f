"""Collects a run's model calls and tool calls until its next save."""

import asyncio
import json
import time
import traceback
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from agents.core.entities import Thread
from agents.core.errors import UserFacingError
from agents.core.redaction import format_error, redact_secrets, redact_strings
from agents.core.steps import IS_PRIVATE_KEY, OMITS_TEXT_KEY, ORCHESTRATOR_NAME, Step, StepKind

MAX_TEXT_LENGTH = 2_000
MAX_TRACEBACK_LENGTH = 8_000
OMITTED_TEXT = "[Not recorded.]"
_MAX_RECENT_STEP_COUNT = 200


class ModelPrompt(NamedTuple):
    """A model call's input. It is given to observers, and never stored."""

    messages: list[BaseMessage]
    tools: Any


class RecordedStep(NamedTuple):
    step: Step
    prompt: ModelPrompt | None = None


class RunObserver(Protocol):
    """Called on the event loop. `thread` is the run's snapshot, whose id and epoch identify the run."""

    def on_run_start(self, thread: Thread) -> None: ...

    def on_steps(self, thread: Thread, records: Sequence[RecordedStep]) -> None: ...

    def on_run_end(self, thread: Thread, outcome: str) -> None: ...


class StepRecorder(BaseCallbackHandler):
    """As a callback it sees every tool call, in any graph. `UsageTracker` adds the model calls."""

    run_inline = True
    ignore_chain = True
    ignore_llm = True
    ignore_chat_model = True

    def __init__(self, agent_name: str = "", requester_id: str = "", user_id: str = "") -> None:
        self.requester_id = requester_id
        self.user_id = user_id  # who caused the current turn
        # Those that `take_steps` returned. Their save fails if the run has lost its lease.
        self.recent_steps: deque[Step] = deque(maxlen=_MAX_RECENT_STEP_COUNT)
        self._agent_name = agent_name or ORCHESTRATOR_NAME
        self._active_calls: dict[UUID, Step] = {}
        self._records: list[RecordedStep] = []

    def start_step(self, kind: StepKind, name: str, metadata: Mapping[str, Any]) -> Step:
        is_in_subgraph = "|" in metadata.get("langgraph_checkpoint_ns", "")
        return Step(
            kind=kind,
            name=name,
            agent_name=(is_in_subgraph and metadata.get("lc_agent_name")) or self._agent_name,
            user_id=self.user_id,
            started_at=time.time(),
            result=OMITTED_TEXT if metadata.get(OMITS_TEXT_KEY) else "",
            private_user_id=self.requester_id if metadata.get(IS_PRIVATE_KEY) else "",
        )

    def add_step(self, step: Step, prompt: ModelPrompt | None = None) -> None:
        self._records.append(RecordedStep(step, prompt))

    def take_steps(self) -> list[RecordedStep]:
        """Return the steps that ended since the previous call."""
        records = self._records[:]
        del self._records[: len(records)]  # a synchronous tool's thread may append meanwhile
        self.recent_steps.extend(record.step for record in records)
        return records

    def interrupt_active_calls(self) -> None:
        """LangChain reports no end for a tool call that is cancelled."""
        for run_id in list(self._active_calls):
            self.on_tool_error(asyncio.CancelledError(), run_id=run_id)

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        step = self.start_step("tool", serialized["name"], kwargs.get("metadata") or {})
        inputs = kwargs.get("inputs")
        step.arguments = _format_json(input_str if inputs is None else inputs)
        self._active_calls[run_id] = step

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if step := self._active_calls.pop(run_id, None):
            complete_step(step, output)
            self.add_step(step)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, ParentCommand):  # a result for the enclosing graph
            self.on_tool_end(error.args[0], run_id=run_id)
        # A call that pauses for a person runs again, and is recorded then.
        elif (step := self._active_calls.pop(run_id, None)) and not isinstance(error, GraphBubbleUp):
            fail_step(step, error)
            self.add_step(step)


def complete_step(step: Step, output: object) -> None:
    step.duration_seconds = max(time.time() - step.started_at, 0)
    if isinstance(output, ToolMessage) and output.status == "error":
        step.status = "error"
    step.result = step.result or _truncate_text(_describe_output(output), MAX_TEXT_LENGTH)


def fail_step(step: Step, error: BaseException) -> None:
    step.duration_seconds = max(time.time() - step.started_at, 0)
    step.status = "error"
    if isinstance(error, asyncio.CancelledError):
        step.status = "interrupted"
    elif isinstance(error, UserFacingError):
        step.result = _truncate_text(str(error), MAX_TEXT_LENGTH)
    elif step.result == OMITTED_TEXT:  # the message may quote the input
        step.result = type(error).__name__
    else:
        step.result = format_error(error)
        if step.kind == "tool":  # a model call's frames are all in libraries
            step.traceback = _truncate_text("".join(traceback.format_exception(error)), MAX_TRACEBACK_LENGTH)


def _describe_output(output: object) -> str:
    match output:
        case AIMessage():
            calls = [f"Calls {call['name']}" for call in output.tool_calls]
            return "\n".join(filter(None, [output.text.strip(), *calls]))
        case BaseMessage():
            return str(output.text)
        case Command(update={"messages": [*_, message]}):
            return _describe_output(message)
    return "" if output is None else str(output)


def _format_json(value: object) -> str:
    return _truncate_text(json.dumps(redact_strings(value), ensure_ascii=False, default=str), MAX_TEXT_LENGTH)


def _truncate_text(text: str, max_length: int) -> str:
    """Keep the start and the end. Redaction comes first, or half of a secret could remain."""
    text = redact_secrets(text)
    if len(text) <= max_length:
        return text
    half_length = max_length // 2 - 20
    omitted_count = len(text) - 2 * half_length
    return f"{text[:half_length]}\n[{omitted_count:,} characters omitted]\n{text[-half_length:]}"
