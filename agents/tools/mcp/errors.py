"""Describe a server's failure with its secrets redacted, and suppress library logs that could leak them."""

import json
import logging
from contextvars import Context, ContextVar, copy_context
from urllib.parse import quote, quote_plus

import anyio
import httpx2
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from agents.core.redaction import replace_secrets
from agents.oauth.challenges import AccessDeniedError
from agents.tools.mcp.config import McpServerConfig

MAX_MESSAGE_LENGTH = 400
LIBRARY_LOGGER_NAMES = ("client", "httpcore2", "httpx2", "mcp")

_library_logs_enabled = ContextVar("library_logs_enabled", default=True)


def suppress_library_logs() -> None:
    """Applies to the current task and its children. The libraries log full URLs and server output."""
    _library_logs_enabled.set(False)
    # A logger's filter does not apply to its child loggers.
    for name in [*LIBRARY_LOGGER_NAMES, *logging.root.manager.loggerDict]:
        if name.partition(".")[0] in LIBRARY_LOGGER_NAMES:
            logging.getLogger(name).addFilter(_filter_library_record)


def create_log_suppressing_context() -> Context:
    """Return a context that suppresses library logs. `suppress_library_logs` must have added its filters."""
    context = copy_context()
    context.run(_library_logs_enabled.set, False)
    return context


def _filter_library_record(_: logging.LogRecord) -> bool:
    return _library_logs_enabled.get()


def build_denial(response: httpx2.Response) -> AccessDeniedError:
    return AccessDeniedError(response.status_code, response.headers.get("WWW-Authenticate", ""))


def find_denial(error: BaseException) -> AccessDeniedError | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(find_denial, error.exceptions)), None)
    if isinstance(error, httpx2.HTTPStatusError) and error.response.status_code in (401, 403):
        return build_denial(error.response)
    return None


def format_server_error(error: BaseException, config: McpServerConfig, stderr: str = "") -> str:
    cause = _redact_server_secrets(_describe_cause(error, config), config)[:MAX_MESSAGE_LENGTH]
    stderr_tail = " ".join(_redact_server_secrets(stderr, config).split())[-MAX_MESSAGE_LENGTH:]
    return f"{cause}. Its stderr ends: {stderr_tail}" if stderr_tail else cause


def _describe_cause(error: BaseException, config: McpServerConfig) -> str:
    match error:
        case BaseExceptionGroup():
            return _describe_cause(error.exceptions[0], config)
        case TimeoutError() | httpx2.TimeoutException():
            return "it did not answer in time"
        case httpx2.HTTPStatusError() if error.response.status_code == 403:
            return "it denied access (HTTP 403 Forbidden)"
        case httpx2.HTTPStatusError() if error.response.status_code == 401 and not config.headers:
            return 'it answered HTTP 401 Unauthorized, so it needs "oauth" or "headers" in mcp.json'
        case httpx2.HTTPStatusError():
            return f"it answered HTTP {error.response.status_code} {error.response.reason_phrase}"
        case httpx2.TransportError():
            return f"it cannot be reached ({str(error) or type(error).__name__})"
        case SessionNotFoundError():
            return "it no longer knows our session, so it has restarted"
        case (
            ConnectionClosedError()
            | anyio.ClosedResourceError()
            | anyio.BrokenResourceError()
            | ConnectionError()
        ):
            return "its process ended" if config.type == "stdio" else "it closed the connection"
        case MCPError():
            return error.message
        case OSError() if config.type == "stdio":
            return f"it cannot be started ({error.strerror}: {error.filename or config.command})"
        case ValidationError():  # includes truncated input, which redaction would not match
            return "its answer is not valid MCP"
        case _:
            return f"{type(error).__name__}: {error}"


def _redact_server_secrets(text: str, config: McpServerConfig) -> str:
    names_by_encoding = {
        encoding: name
        for value, name in config.names_by_secret.items()
        for encoding in (
            value,
            quote(value, safe=""),
            quote_plus(value),
            json.dumps(value)[1:-1],
            *value.splitlines(),
        )
        if encoding.strip()
    }
    return replace_secrets(text, names_by_encoding)
