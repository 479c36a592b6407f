"""The innermost middleware: sends a request, and returns only a complete or clearly marked response."""

from dataclasses import replace
from functools import partial
from typing import Any

from deepagents.middleware.unsupported_content import UnsupportedContentMiddleware
from langchain.agents.middleware import ModelResponse
from langchain_core.exceptions import ContextOverflowError, IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool

from agents.core.errors import UpstreamError
from agents.graph.history.edits import count_media
from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest
from agents.graph.model.call_state import CallState, current_call
from agents.graph.model.errors import classify_error
from agents.graph.model.providers import adapt_model, apply_prompt_caching, get_api
from agents.graph.model.request_messages import build_request_messages
from agents.graph.model.retry import ModelRetrier
from agents.graph.model.stream_observer import observe_stream
from agents.graph.tool_schemas import build_compact_schema
from agents.runtime.context import find_run
from agents.runtime.context_messages import build_notice
from agents.runtime.inline_reasoning import has_implicit_opening_tag
from agents.runtime.partial_answer import PartialAnswerPublisher
from agents.runtime.responses import (
    StopReason,
    describe_stop_reason,
    finalize_response,
    get_stop_reason,
    has_stop_reason,
    is_blocked,
    replace_text,
)
from agents.runtime.run import Run

MAX_INCOMPLETE_RESPONSES = 3
MAX_PAUSES = 10
_MALFORMED_NOTICE = "Your tool call's arguments were not valid JSON, so nothing ran. Try again."
_TRUNCATED_NOTICE = (
    "Your response reached the length limit inside a tool call, so nothing ran. Try again with less text, "
    "in several calls if need be."
)


class ModelCallMiddleware(RunMiddleware):
    """One middleware and not several, because each costs every call time and memory."""

    def __init__(
        self, model: BaseChatModel, retrier: ModelRetrier, *, publishes_partial_answers: bool = False
    ) -> None:
        self._model = model
        self._retrier = retrier
        self._publishes_partial_answers = publishes_partial_answers
        # Whether the chat template opens a reasoning tag. Unknown until a compatible server has answered.
        self._starts_in_reasoning = None if get_api(model) == "chat_completions" else False
        self._media_filter: Any = UnsupportedContentMiddleware()
        self._schemas: dict[str, tuple[BaseTool, dict[str, Any]]] = {}

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        call = current_call.get(None) or CallState()
        call.retry_messages = []
        # A project's middleware may have chosen another model.
        model = self._model if request.model is self._model else adapt_model(request.model)
        # Strict mode requires every argument, so it needs the null that a compact schema omits.
        if not (request.response_format or request.model_settings.get("strict")):
            request = request.override(tools=[self._get_schema(tool) for tool in request.tools])
        run = find_run(request.runtime)
        failure_count = pause_count = 0
        while True:
            attempt = partial(self._send_request, request, handler, call)
            response, reason, is_malformed = await (
                attempt(model) if call.is_single_attempt else self._retrier.call_model(model, attempt, run)
            )
            message, *other_messages = response.result
            assert isinstance(message, AIMessage)
            has_calls = bool(message.tool_calls or message.invalid_tool_calls)
            is_truncated = reason in (StopReason.LENGTH, StopReason.CONTEXT_WINDOW)
            if (
                reason is StopReason.PAUSED
                and not has_calls
                and (pause_count := pause_count + 1) <= MAX_PAUSES
            ):
                call.retry_messages.append(message)  # a server-side tool goes on from it
                continue
            needs_retry = reason is StopReason.BROKEN or (has_calls and is_truncated) or is_malformed
            if needs_retry and not is_blocked(message):
                if (failure_count := failure_count + 1) < MAX_INCOMPLETE_RESPONSES:
                    if reason is not StopReason.BROKEN:
                        notice = _TRUNCATED_NOTICE if is_truncated else _MALFORMED_NOTICE
                        call.retry_messages.append(build_notice("instruction", notice))
                    continue
                if has_calls and not call.is_internal:
                    cause = (
                        "its arguments were not valid JSON"
                        if reason is StopReason.COMPLETE
                        else describe_stop_reason(reason)
                    )
                    raise UpstreamError(f"No tool call ran, after {failure_count} attempts: {cause}.")
            return replace(response, result=[self._finalize_message(message, reason, call), *other_messages])

    def _finalize_message(self, message: AIMessage, reason: StopReason, call: CallState) -> AIMessage:
        if self._starts_in_reasoning and reason is not StopReason.COMPLETE and "</think>" not in message.text:
            message = replace_text(message, "")  # it never got past its reasoning
        if paused_texts := [m.text for m in call.retry_messages if isinstance(m, AIMessage) and m.text]:
            message = replace_text(message, "\n\n".join([*paused_texts, message.text]))
        return finalize_response(message, reason)

    async def _send_request(
        self, request: RunModelRequest, handler: ModelHandler, call: CallState, model: BaseChatModel
    ) -> tuple[ModelResponse, StopReason, bool]:
        """Return the response, its stop reason, and whether a tool call in it is malformed."""
        run, api = find_run(request.runtime), get_api(model)
        messages = build_request_messages(call.extend_history(request.messages), model)
        request = apply_prompt_caching(
            request.override(model=model, messages=messages),
            expects_wake=call.expects_wake,
        )
        if count_media(messages):
            handler = partial(self._media_filter.awrap_model_call, handler=handler)
        on_text = None
        if run and self._publishes_partial_answers and not call.is_internal:
            starts_in_reasoning = self._starts_in_reasoning is not False
            on_text = PartialAnswerPublisher(run, starts_in_reasoning=starts_in_reasoning).append_text
        call.provider_error = None
        await _end_step(run)
        try:
            with observe_stream(on_text, run.database.reply_priority if run else None) as stream:
                response = await handler(request)
            await _end_step(run)
            message: Any = response.result[0]
            reason = get_stop_reason(message)
            if reason is StopReason.CONTEXT_WINDOW and not call.is_internal:
                raise ContextOverflowError("The response filled the model's context window.")
        except IncompleteStreamError as error:
            return ModelResponse([error.raw_message or AIMessage("")]), StopReason.BROKEN, False
        except Exception as error:
            call.provider_error = error, classify_error(error, api)
            raise
        self._starts_in_reasoning = self._starts_in_reasoning or has_implicit_opening_tag(message.text)
        if api != "other" and model.require_finish_signal is not False and not has_stop_reason(message):
            reason = StopReason.BROKEN
        return response, reason, bool(message.invalid_tool_calls) or stream.has_malformed_arguments()

    def _get_schema(self, tool: BaseTool | dict[str, Any]) -> BaseTool | dict[str, Any]:
        """Cached, because building it takes longer than all the rest of a call."""
        if isinstance(tool, dict) or tool.extras:  # extras are for the provider's own conversion
            return tool
        cached_tool, schema = self._schemas.get(tool.name, (None, {}))
        if (
            cached_tool is None
            or cached_tool.args_schema is not tool.args_schema
            or cached_tool.description != tool.description
        ):
            schema = build_compact_schema(tool)
            self._schemas[tool.name] = tool, schema
        return schema


async def _end_step(run: Run | None) -> None:
    if run:
        await run.database.reply_priority.end_step([run.thread])
