"""A scripted chat model, for testing an agent without a provider."""

import inspect
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    ToolCall,
    ToolMessage,
    UsageMetadata,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from agents.runtime.context_messages import get_notice_kind, is_context_update


def call(tool: str, /, **args: Any) -> ToolCall:
    """Build a tool call for a script to return."""
    return ToolCall(name=tool, args=args, id=f"call_{uuid.uuid4().hex[:12]}", type="tool_call")


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: list[BaseMessage]
    tools: list[str]
    context: str = ""  # the current tasks, memories and date, which `messages` excludes

    @property
    def new(self) -> list[BaseMessage]:
        """The messages after the model's last response."""
        ai_indexes = [index for index, message in enumerate(self.messages) if isinstance(message, AIMessage)]
        return self.messages[ai_indexes[-1] + 1 :] if ai_indexes else self.messages

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.new)

    @property
    def after_tools(self) -> bool:
        return isinstance(self.messages[-1], ToolMessage)


class ScriptedModel(BaseChatModel):
    """Calls `script(prompt)` for each response, and rejects the histories that a provider would.

    The script may be async. It returns text, a `call(...)` or a list of those, or yields text to stream.
    A list in place of the function holds the responses in order.
    """

    script: Callable[[Prompt], Any]

    def __init__(self, script: Callable[[Prompt], Any] | list[Any], **fields: Any) -> None:
        super().__init__(
            script=_build_replay_script(script) if isinstance(script, list) else script, **fields
        )

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(tool)["function"]["name"] for tool in tools])

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise TypeError("ScriptedModel is async only.")

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> ChatResult:
        parts = [part async for part in self._run_script(messages, kwargs)]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [part for part in parts if not isinstance(part, str)]
        response = AIMessage(text, tool_calls=calls, usage_metadata=_estimate_usage(messages))
        return ChatResult(generations=[ChatGeneration(message=response)])

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        calls = []
        async for part in self._run_script(messages, kwargs):
            if isinstance(part, str):
                yield ChatGenerationChunk(message=AIMessageChunk(content=part))
            else:
                calls.append(part)
        last_chunk = AIMessageChunk(
            content="", tool_calls=calls, usage_metadata=_estimate_usage(messages), chunk_position="last"
        )
        yield ChatGenerationChunk(message=last_chunk)

    async def _run_script(
        self, messages: list[BaseMessage], kwargs: dict[str, Any]
    ) -> AsyncIterator[str | ToolCall]:
        system = messages[0].text if messages[0].type == "system" else ""
        history = messages[1:] if messages[0].type == "system" else messages
        _validate_history(history)
        conversation = [message for message in history if not is_context_update(message)]
        response: Any = self.script(
            Prompt(system, conversation, kwargs.get("tools", []), _join_context(history))
        )
        if inspect.isawaitable(response):
            response = await response
        if inspect.isasyncgen(response):
            stream: AsyncIterator[Any] = response
            async for part in stream:
                yield part
        else:
            for part in response if isinstance(response, list) else [response]:
                yield part


def _build_replay_script(responses: list[Any]) -> Callable[[Prompt], Any]:
    remaining_responses = deque(responses)

    def pop_response(prompt: Prompt) -> Any:
        if not remaining_responses:
            raise LookupError(
                f"ScriptedModel has used its {len(responses)} responses, and got: {prompt.text}"
            )
        return remaining_responses.popleft()

    return pop_response


def _join_context(history: Sequence[BaseMessage]) -> str:
    updates = [(get_notice_kind(message), message.text) for message in history if is_context_update(message)]
    # Memories accumulate. Each of the other kinds replaces its predecessor.
    return "\n".join({text if kind == "memories" else kind: text for kind, text in updates}.values())


def _estimate_usage(messages: Sequence[BaseMessage]) -> UsageMetadata:
    token_count = sum(len(message.text) for message in messages) // 4
    return UsageMetadata(input_tokens=token_count, output_tokens=1, total_tokens=token_count + 1)


def _validate_history(history: Sequence[BaseMessage]) -> None:
    if not history or isinstance(history[-1], AIMessage):
        raise ValueError("The history must end with a user or tool message.")
    pending_call_ids: set[str | None] = set()
    for message in history:
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in pending_call_ids:
                raise ValueError(f"The tool result {message.tool_call_id} matches no pending tool call.")
            pending_call_ids.remove(message.tool_call_id)
        elif pending_call_ids:
            break
        elif isinstance(message, AIMessage):
            pending_call_ids = {tool_call["id"] for tool_call in message.tool_calls}
    if pending_call_ids:
        raise ValueError(f"Tool calls have no results: {sorted(map(str, pending_call_ids))}")
