"""Chat models from `provider:name`."""

import os
from importlib import import_module
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from agents.core.errors import ConfigurationError
from agents.core.policy import RuntimePolicy
from agents.core.redaction import redact_external_text
from agents.graph.compat import get_max_input_tokens
from agents.graph.model.providers import adapt_model

_MODEL_EXAMPLE = "such as MODEL=openai:gpt-5.5 or MODEL=anthropic:claude-sonnet-4-6"
_MAX_CONNECTIONS = 100_000  # WORKER_TASKS is the limit, so a reply never waits for a task's connection

# For a model with no profile. An overflow is still recovered from, but only a server that reports it.
DEFAULT_WINDOW_TOKENS = 128_000


class ModelResolver:
    """Creates each named model once, and owns its HTTP client."""

    def __init__(self, policy: RuntimePolicy) -> None:
        self._idle_timeout = policy.model_idle_timeout_seconds
        self._models_by_name: dict[str, BaseChatModel] = {}
        self._http_clients: list[Any] = []

    def resolve_model(self, model: str | BaseChatModel | None) -> BaseChatModel:
        """A model object keeps its own timeouts and client."""
        if isinstance(model, BaseChatModel):
            return adapt_model(model)
        if not model:
            raise ConfigurationError(f"No model is set. Set MODEL to provider:name, {_MODEL_EXAMPLE}.")
        if model not in self._models_by_name:
            self._models_by_name[model] = self._create_model(model)
        return adapt_model(self._models_by_name[model])

    async def aclose(self) -> None:
        for client in self._http_clients:
            await client.aclose()

    def _create_model(self, model: str) -> BaseChatModel:
        provider, _, name = (part.strip() for part in model.partition(":"))
        if not name:
            raise ConfigurationError(
                f"The model {model!r} names no provider. Write provider:name, {_MODEL_EXAMPLE}."
            )
        provider = provider.lower()
        try:
            options = _build_model_options(provider, self._idle_timeout)
            if client := options.get("http_async_client"):
                self._http_clients.append(client)
            return init_chat_model(name, model_provider=provider, **options)  # type: ignore[no-any-return]
        except (ImportError, ValueError) as error:  # LangChain's message names the package, or the providers
            reason = " ".join(redact_external_text(str(error)).split())
            raise ConfigurationError(f"The model {model} cannot be used. {reason}") from None


def get_window_tokens(model: BaseChatModel, policy: RuntimePolicy, *, is_main_model: bool) -> int | None:
    """Return None if neither CONTEXT_WINDOW_TOKENS nor the model's profile gives its size."""
    profile_tokens = get_max_input_tokens(model)
    if is_main_model:
        return policy.context_window_tokens or profile_tokens
    return profile_tokens or policy.context_window_tokens


def _build_model_options(provider: str, idle_timeout: float) -> dict[str, Any]:
    if provider == "anthropic":
        _require_environment_variable("ANTHROPIC_API_KEY")
        return _build_client_options("anthropic", idle_timeout)
    if provider != "openai":
        return {}
    options = _build_client_options("openai", idle_timeout)
    if os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE"):
        # Compatible servers implement chat completions, and often need no key.
        return {**options, "use_responses_api": False, "api_key": os.environ.get("OPENAI_API_KEY") or "none"}
    _require_environment_variable("OPENAI_API_KEY")
    return {**options, "use_responses_api": True}


def _build_client_options(package: str, idle_timeout: float) -> dict[str, Any]:
    sdk = import_module(package)
    # aiohttp, because the default pool's cost grows with the square of the calls in flight.
    limits = type(sdk.DEFAULT_CONNECTION_LIMITS)(max_connections=_MAX_CONNECTIONS)
    client = sdk.DefaultAioHttpClient(limits=limits)
    # Our middleware retries, so that a cancel or a shutdown is never stuck inside a client.
    # Both timeouts limit the gap between two parts of a stream, and neither its total time.
    return {
        "http_async_client": client,
        "timeout": idle_timeout,
        "stream_chunk_timeout": idle_timeout,
        "max_retries": 0,
    }


def _require_environment_variable(variable: str) -> None:
    if not os.environ.get(variable):
        raise ConfigurationError(
            f"{variable} is not set, and the model needs it. Add it to .env or the environment."
        )
