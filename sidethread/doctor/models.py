"""Checks each model that the agent can call: tool calling, context window and price."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import tool

from agents.core.errors import ConfigurationError
from agents.core.policy import RuntimePolicy
from agents.core.redaction import format_error
from agents.graph.agent_definition import AgentDefinition
from agents.graph.model.chat_models import DEFAULT_WINDOW_TOKENS, ModelResolver, get_window_tokens
from agents.runtime.pricing import require_prices
from sidethread.doctor.check_result import CheckResult, run_check

_TIMEOUT_SECONDS = 60
_ADVICE_BY_STATUS = {
    401: "Check the provider's API key.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name, and the provider's base URL if you set one.",
    429: "Check your quota and billing with the provider.",
}


async def check_models(agent: AgentDefinition, policy: RuntimePolicy) -> AsyncIterator[CheckResult]:
    main_model = agent.model or policy.model
    other_models = [*(subagent.model for subagent in agent.subagents), policy.fallback_model]
    # Model instances are not hashable, so they are deduplicated by identity.
    unique_models = {
        model if isinstance(model, str) else id(model): model
        for model in [main_model, *filter(None, other_models)]
    }
    async with aclosing(ModelResolver(policy)) as resolver:
        for model in unique_models.values():
            name = model if isinstance(model, str) else type(model).__name__
            try:
                chat_model = resolver.resolve_model(model)
            except ConfigurationError as error:
                yield CheckResult("FAIL", "Model", str(error))
                continue
            yield await run_check("Model", _check_tool_call(name, chat_model))
            yield _check_window(
                name, get_window_tokens(chat_model, policy, is_main_model=model == main_model)
            )
            try:
                require_prices([chat_model], policy)
            except ConfigurationError as error:
                yield CheckResult("FAIL", "Price", str(error))


@tool
def ping(word: str) -> str:
    """Confirm that tools work."""
    return word


async def _check_tool_call(name: str, model: BaseChatModel) -> str:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            response = await model.bind_tools([ping]).ainvoke("Call the ping tool with the word 'hello'.")
    except Exception as error:  # Each provider raises its own exception types.
        advice = _ADVICE_BY_STATUS.get(
            getattr(error, "status_code", 0), "Check the network, MODEL and any base URL."
        )
        raise ConfigurationError(f"{name} did not answer. {advice} {format_error(error)}") from None
    if not response.tool_calls:
        raise ConfigurationError(
            f"{name} answered without calling a tool. Choose a model that can call tools."
        )
    return f"{name} made a tool call."


def _check_window(name: str, window_tokens: int | None) -> CheckResult:
    if window_tokens:
        return CheckResult("ok", "Window", f"{name} reads {window_tokens:,} tokens.")
    return CheckResult(
        "warn",
        "Window",
        f"The context window of {name} is unknown, and {DEFAULT_WINDOW_TOKENS:,} tokens is only a guess. "
        "Set CONTEXT_WINDOW_TOKENS to the size that its server uses. Ollama drops the excess with no error.",
    )
