"""Adds new inbox messages to the history before each model call."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage
from langgraph.runtime import Runtime

from agents.graph.middleware.polling_limit import POLLING_LIMIT_ANSWER, has_reached_polling_limit
from agents.graph.middleware.types import ModelHandler, RunMiddleware, RunModelRequest
from agents.runtime.answers import ends_with_no_reply
from agents.runtime.context import RunContext
from agents.runtime.messages import convert_inbox_messages


class InboxMiddleware(RunMiddleware):
    """Wraps the model call, since a hook before it would cost a node and a checkpoint at every step."""

    def __init__(self, *, injects_messages: bool) -> None:
        self._injects_messages = injects_messages

    async def awrap_model_call(self, request: RunModelRequest, handler: ModelHandler) -> ModelResponse:
        run = request.runtime.context.run
        inbox_messages = await run.fetch_new_messages()  # also refreshes the tasks and memories
        if not (inbox_messages and self._injects_messages):
            if ends_with_no_reply(request.messages):
                return ModelResponse([AIMessage("")])
            if has_reached_polling_limit(request.messages):
                return ModelResponse([AIMessage(POLLING_LIMIT_ANSWER)])
            return await handler(request)
        run.accept_messages(inbox_messages)
        new_messages = convert_inbox_messages(inbox_messages)
        history: Any = [*request.messages, *new_messages]
        state: Any = {**request.state, "messages": history}
        response = await handler(request.override(messages=history, state=state))
        return replace(response, result=[*new_messages, *response.result])


class InboxStateMiddleware(RunMiddleware):
    """Writes new inbox messages to the state, for a project's `before_model` hook that filters them there."""

    @property
    def name(self) -> str:
        return "PickUp"  # checkpoints store the node name `PickUp.before_model`

    async def abefore_model(self, state: Any, runtime: Runtime[RunContext]) -> dict[str, Any] | None:
        run = runtime.context.run
        inbox_messages = await run.fetch_new_messages()
        run.accept_messages(inbox_messages)
        return {"messages": convert_inbox_messages(inbox_messages)} if inbox_messages else None
