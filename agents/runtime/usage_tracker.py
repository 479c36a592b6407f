"""Counts a run's model calls, tokens, cost and duration, and records each call as a step."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, UsageMetadata
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import LLMResult

from agents.core.entities import Usage
from agents.core.policy import RuntimePolicy
from agents.core.steps import OMITS_TEXT_KEY, Step
from agents.runtime.pricing import ModelId, calculate_cost
from agents.runtime.step_recorder import ModelPrompt, StepRecorder, complete_step, fail_step
from agents.runtime.token_estimates import BYTES_PER_TOKEN, count_message_bytes, count_text_tokens

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _ActiveCall:
    """The data for estimating a call's usage if the provider reports none."""

    model: ModelId
    step: Step
    messages: list[BaseMessage]
    tools: Any
    omits_text: bool = False
    cache_ttl: str | None = None
    has_response: bool = False
    output_byte_count: int = 0
    reported_usage: UsageMetadata | None = None

    def estimate_usage(self) -> UsageMetadata:
        """Return the reported usage, with estimates for the counts that it lacks."""
        usage = add_usage(self.reported_usage, None)
        input_count = usage["input_tokens"] or (
            sum(map(count_message_bytes, self.messages)) // BYTES_PER_TOKEN
            + count_text_tokens(str(self.tools or ""))
        )
        output_count = max(usage["output_tokens"], self.output_byte_count // BYTES_PER_TOKEN)
        return {
            **usage,
            "input_tokens": input_count,
            "output_tokens": output_count,
            "total_tokens": input_count + output_count,
        }


class _EndedCall(NamedTuple):
    call: _ActiveCall
    usage: UsageMetadata | None
    is_counted: bool = True


class UsageTracker(BaseCallbackHandler):
    """As a callback it also sees summaries, foreground subagents and models that tools call."""

    run_inline = True
    ignore_chain = True
    ignore_agent = True

    def __init__(self, policy: RuntimePolicy, step_recorder: StepRecorder | None = None) -> None:
        self._policy = policy
        self._step_recorder = step_recorder or StepRecorder()
        self._period_started_at = time.monotonic()
        self._active_calls: dict[UUID, _ActiveCall] = {}
        self._calls: list[_EndedCall] = []

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        metadata = kwargs.get("metadata") or {}
        model = ModelId.from_metadata(metadata)
        step = self._step_recorder.start_step("model", model.name, metadata)
        parameters = kwargs.get("invocation_params") or {}
        cache_ttl = (parameters.get("cache_control") or {}).get("ttl")
        self._active_calls[run_id] = _ActiveCall(
            model, step, messages[0], parameters.get("tools"), OMITS_TEXT_KEY in metadata, cache_ttl
        )

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        # `ainvoke` discards the chunks of a stream that fails, so `on_llm_error` does not get them.
        if (call := self._active_calls.get(run_id)) and (message := getattr(chunk, "message", None)):
            call.has_response = True
            call.output_byte_count += count_message_bytes(message)
            if usage := getattr(message, "usage_metadata", None):
                call.reported_usage = add_usage(call.reported_usage, usage)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._active_calls.pop(run_id, None) or self._build_unobserved_call(ModelId("", ""))
        message = getattr(response.generations[0][0], "message", None)
        usage = getattr(message, "usage_metadata", None)
        if message and not (usage and usage["input_tokens"]):
            call.reported_usage, call.output_byte_count = usage, count_message_bytes(message)
            usage = call.estimate_usage()
        complete_step(call.step, message)
        self._calls.append(_EndedCall(call, _assign_cache_writes(usage, call.cache_ttl) if usage else None))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        """Count a failed or cancelled call only if the provider had begun to respond."""
        if call := self._active_calls.pop(run_id, None):
            fail_step(call.step, error)
            usage = call.estimate_usage() if call.has_response else None
            self._calls.append(_EndedCall(call, usage, is_counted=call.has_response))

    def interrupt_active_calls(self) -> None:
        """LangChain may report no end for a model call that is cancelled."""
        for run_id in list(self._active_calls):
            self.on_llm_error(asyncio.CancelledError(), run_id=run_id)

    def record_remote_call(self, usage: UsageMetadata | None, provider: str = "", model: str = "") -> None:
        """Count a call made on a remote server, whose request is not available for an estimate."""
        if not usage and (self._policy.max_task_dollars or self._policy.max_daily_dollars):
            log.warning("A remote model call reported no token usage, so money limits do not count it")
        self._calls.append(_EndedCall(self._build_unobserved_call(ModelId(provider, model)), usage))

    async def take_usage(self) -> Usage:
        """Return the usage since the previous call, and reset it. Its steps go to the recorder."""
        calls, self._calls = self._calls, []
        for call, usage, _ in calls:
            if usage:
                call.step.input_tokens, call.step.output_tokens = (
                    usage["input_tokens"],
                    usage["output_tokens"],
                )
                call.step.cost_usd = await calculate_cost(call.model, usage, self._policy)
            has_prompt = call.messages and not call.omits_text
            self._step_recorder.add_step(
                call.step, ModelPrompt(call.messages, call.tools) if has_prompt else None
            )
        started_at, self._period_started_at = self._period_started_at, time.monotonic()
        return Usage(
            calls=sum(ended.is_counted for ended in calls),
            tokens=sum(ended.usage["total_tokens"] for ended in calls if ended.usage),
            dollars=sum(ended.call.step.cost_usd for ended in calls),
            seconds=self._period_started_at - started_at,
        )

    def _build_unobserved_call(self, model: ModelId) -> _ActiveCall:
        return _ActiveCall(model, self._step_recorder.start_step("model", model.name, {}), [], None)


def _assign_cache_writes(usage: UsageMetadata, cache_ttl: str | None) -> UsageMetadata:
    """A stream through LangChain reports cache writes without their lifetime, which sets their price."""
    details: Any = usage.get("input_token_details") or {}
    if cache_ttl != "1h" or not details.get("cache_creation"):
        return usage
    details = {**details, "cache_creation": 0, "ephemeral_1h_input_tokens": details["cache_creation"]}
    return {**usage, "input_token_details": details}
