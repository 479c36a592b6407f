"""The private and beta library APIs that `agents.graph` uses.

`tests/contract/test_compat.py` has a test for each, which fails when its library changes it.
"""

import asyncio
import warnings
from collections.abc import Awaitable, Callable
from contextvars import Context
from functools import cache, partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_RUNTIME
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.runtime import get_runtime
from langsmith import set_runtime_overrides
from langsmith.utils import tracing_is_enabled


class StreamingCallbackMixin:
    """A chat model streams if one of its callback handlers has these two methods."""

    def tap_output_aiter[T](self, run_id: object, output: T) -> T:
        return output

    def tap_output_iter[T](self, run_id: object, output: T) -> T:
        return output


def is_synchronous_tool(tool: BaseTool) -> bool:
    """Return whether `tool` runs in a thread, where a cancel cannot stop it."""
    if hasattr(tool, "coroutine"):
        return tool.coroutine is None
    return type(tool)._arun is BaseTool._arun


def wrap_tool_execution(node: ToolNode, wrapper: Callable[[Any, Any], Awaitable[Any]]) -> None:
    """Make `wrapper` the innermost `awrap_tool_call` of a compiled `node`. It replaces an earlier one."""
    execute_tool = partial(type(node)._execute_tool_async, node)

    async def execute_wrapped(request: Any, input_type: Any, config: RunnableConfig) -> Any:
        return await wrapper(request, partial(execute_tool, input_type=input_type, config=config))

    node._execute_tool_async = execute_wrapped  # type: ignore[method-assign]
    if node._wrap_tool_call and not node._awrap_tool_call:
        # LangGraph would run it on the event loop, and bypass `_execute_tool_async`.
        node._awrap_tool_call = partial(_run_synchronous_wrapper, node._wrap_tool_call)


async def _run_synchronous_wrapper(
    wrapper: Callable[[Any, Any], Any], request: Any, handler: Callable[[Any], Any]
) -> Any:
    """Run `wrapper` in a thread, and the `handler` that it calls on the event loop."""
    loop = asyncio.get_running_loop()
    tasks: list[asyncio.Task[Any] | None] = []
    is_finished = False

    async def run_handler(final_request: Any) -> Any:
        if is_finished:  # the thread outlived a cancel
            raise asyncio.CancelledError
        tasks.append(asyncio.current_task())
        return await handler(final_request)

    def call_handler(final_request: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(run_handler(final_request), loop).result()

    try:
        return await asyncio.to_thread(wrapper, request, call_handler)
    finally:
        is_finished = True
        for task in filter(None, tasks):
            task.cancel()


def clear_inherited_context(graph: Pregel[Any, Any]) -> Runnable[Any, Any]:
    """Return `graph`, wrapped so that as a subgraph it inherits all of the runtime except `context`."""
    graph_config = graph.config or {}

    def build_overrides(_: RunnableConfig) -> RunnableConfig:
        runtime = get_runtime().override(context=None)
        # The wrapper passes on the parent's config explicitly, which would override the graph's own.
        configurable = {**graph_config.get("configurable", {}), CONFIG_KEY_RUNTIME: runtime}
        overrides: RunnableConfig = {"configurable": configurable}
        if "recursion_limit" in graph_config:
            overrides["recursion_limit"] = graph_config["recursion_limit"]
        return overrides

    return RunnableBinding(bound=graph, config_factories=[build_overrides])


def ignore_context_serializer_warning() -> None:
    """LangChain serializes a tool's arguments and discards the result.

    If the tool takes a bare `ToolRuntime`, whose context type defaults to None, pydantic warns at each call.
    """
    pattern = r"Pydantic serializer warnings:\s+.*Expected `none`.*input_type=RunContext"
    warnings.filterwarnings("ignore", pattern, UserWarning)


def disable_idle_tracing_threads() -> None:
    """LangSmith switches to a thread twice around each middleware hook, even while tracing is off."""
    set_runtime_overrides(aio_to_thread=None if tracing_is_enabled() else _run_inline)


async def _run_inline(
    default_implementation: Any, context: Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    return context.run(function, *args, **kwargs)


# The format of `BaseChatModel.profile` is in beta.


def get_max_input_tokens(model: BaseChatModel) -> int | None:
    return (model.profile or {}).get("max_input_tokens")


def may_output_reasoning(model: BaseChatModel) -> bool:
    return (model.profile or {}).get("reasoning_output", True)


def supports_mid_conversation_system_messages(model: BaseChatModel) -> bool:
    return bool((model.profile or {}).get("mid_conversation_system_messages"))


def supports_24h_prompt_cache(model: BaseChatModel) -> bool:
    match model.profile:
        case {"cache": {"implicit": {"ttl": lifetimes}}}:
            return "24h" in lifetimes
    return False


def uses_responses_api(openai_model: Any) -> bool:
    """LangChain also infers this from the model's name and options."""
    return bool(openai_model._use_responses_api(openai_model.model_kwargs))


@cache
def get_patched_openai_class() -> type[BaseChatModel]:
    """The class is defined on first use, because `langchain_openai` takes a second to import."""
    from langchain_openai import ChatOpenAI

    class PatchedChatOpenAI(ChatOpenAI):
        def _get_request_payload(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
            """Move the large fields to `extra_body`, where the SDK does not type-check each nested value."""
            payload = super()._get_request_payload(*args, **kwargs)
            if "response_format" in payload or "text_format" in payload:  # the SDK's parser reads the tools
                return payload
            large_fields = {name: payload[name] for name in ("messages", "input", "tools") if name in payload}
            extra_body = large_fields | payload.get("extra_body", {})
            return payload | {name: [] for name in large_fields} | {"extra_body": extra_body}

        def _convert_chunk_to_generation_chunk(
            self, chunk: dict[str, Any], *args: Any, **kwargs: Any
        ) -> ChatGenerationChunk | None:
            """Keep the `refusal` deltas of chat completions, which LangChain drops."""
            generation = super()._convert_chunk_to_generation_chunk(chunk, *args, **kwargs)
            match chunk:
                case {"choices": [{"delta": {"refusal": str(refusal)}}, *_]} if generation and refusal:
                    generation.message.additional_kwargs["refusal"] = refusal
            return generation

    return PatchedChatOpenAI
