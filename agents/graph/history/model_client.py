"""Sends variants of one model request through the remaining middleware."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from agents.graph.history.context_updates import ModelContext
from agents.graph.middleware.types import ModelHandler, RunModelRequest
from agents.graph.model.call_state import CallState, current_call
from agents.graph.model.errors import ErrorKind
from agents.runtime.messages import strip_reasoning
from agents.runtime.token_estimates import count_text_tokens

_REJECTION_KINDS = (ErrorKind.TOO_MANY_TOKENS, ErrorKind.TOO_MANY_BYTES, ErrorKind.INVALID_REQUEST)


class RequestRejectedError(Exception):
    """The provider will not take this request, but may take one with another history."""

    def __init__(self, provider_error: Exception, kind: ErrorKind) -> None:
        super().__init__(str(provider_error))
        self.provider_error = provider_error
        self.kind = kind


@dataclass(frozen=True, slots=True)
class Revision:
    """A history, with what people must be told if it is saved."""

    messages: list[AnyMessage]
    warnings: list[str] = field(default_factory=list)

    def replace_messages(self, messages: Sequence[AnyMessage], *warnings: str) -> Revision:
        """Any edit invalidates the reasoning blocks after it, so all of them are dropped."""
        return Revision(strip_reasoning(messages), list(dict.fromkeys([*self.warnings, *warnings])))


class ModelClient:
    def __init__(self, request: RunModelRequest, handler: ModelHandler, context: ModelContext) -> None:
        self.run = request.runtime.context.run
        self._request = request
        self._handler = handler
        self._context = context

    @cached_property
    def fixed_token_count(self) -> int:
        """Of what every request holds, however short its history."""
        schemas = [
            tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in self._request.tools
        ]
        updates = [message.text for message in self._context.build_updates([])]
        return count_text_tokens("".join([self._request.system_prompt or "", json.dumps(schemas), *updates]))

    def build_context_updates(self, history: Sequence[AnyMessage]) -> list[AnyMessage]:
        return self._context.build_updates(history)

    async def request_answer(
        self, revision: Revision, *, is_single_attempt: bool = False
    ) -> tuple[Revision, ModelResponse]:
        """Return the history as it was sent, with its context updates, and the response."""
        updates = self._context.build_updates(revision.messages)
        call = CallState(
            context_updates=updates,
            expects_wake=bool(self._context.tasks),
            is_single_attempt=is_single_attempt,
        )
        response = await self._send_request(self._request.override(messages=revision.messages), call)
        return Revision(call.extend_history(revision.messages), revision.warnings), response

    async def request_internal(
        self, messages: list[AnyMessage], system_prompt: str | None = None
    ) -> AIMessage:
        """With `system_prompt`, the request has neither the agent's own prompt nor its tools."""
        request = self._request.override(messages=messages)
        if system_prompt is not None:
            request = request.override(
                system_message=SystemMessage(system_prompt), tools=[], tool_choice=None
            )
        response = await self._send_request(request, CallState(is_internal=True))
        return next(message for message in reversed(response.result) if isinstance(message, AIMessage))

    async def _send_request(self, request: RunModelRequest, call: CallState) -> ModelResponse:
        token = current_call.set(call)
        try:
            response = await self._handler(request)
        except Exception:
            _raise_if_rejected(call)
            raise
        finally:
            current_call.reset(token)
        _raise_if_rejected(call)  # a project's middleware may have turned the error into a response
        return response


def _raise_if_rejected(call: CallState) -> None:
    """Only the provider's own error counts, so that one of a project's middleware never edits the history."""
    if call.provider_error and call.provider_error[1] in _REJECTION_KINDS:
        raise RequestRejectedError(*call.provider_error) from call.provider_error[0]
