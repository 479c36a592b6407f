"""Starts OpenTelemetry tracing if the standard `OTEL_*` variables ask for it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import Thread
from typing import TYPE_CHECKING

from agents.core.errors import ConfigurationError

if TYPE_CHECKING:
    from agents.runtime.step_recorder import RunObserver

_FLUSH_TIMEOUT_SECONDS = 2


@asynccontextmanager
async def open_tracers() -> AsyncIterator[list[RunObserver]]:
    """Yield one tracer, or none if tracing is off."""
    if not _is_tracing_enabled():
        yield []
        return
    if (protocol := _get_exporter_option("PROTOCOL")) not in ("", "http/protobuf"):
        raise ConfigurationError(
            f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}, but only http/protobuf is supported. "
            "Unset it, and use the collector's HTTP port, which is usually 4318."
        )
    try:
        from agents.runtime.tracing import RunTracer
    except ImportError:
        raise ConfigurationError(
            "An OpenTelemetry endpoint is set, but the exporter is not installed. "
            "Install Sidethread with its otel extra, or set OTEL_SDK_DISABLED=true."
        ) from None
    tracer = RunTracer(
        captures_text=_get_variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") == "true"
    )
    try:
        yield [tracer]
    finally:
        # A daemon, so that an unreachable collector cannot delay the exit.
        flush_thread = Thread(target=tracer.close, daemon=True)
        flush_thread.start()
        await asyncio.to_thread(flush_thread.join, _FLUSH_TIMEOUT_SECONDS)


def _is_tracing_enabled() -> bool:
    exporters = _get_variable("OTEL_TRACES_EXPORTER")
    is_requested = "otlp" in exporters if exporters else bool(_get_exporter_option("ENDPOINT"))
    return is_requested and _get_variable("OTEL_SDK_DISABLED") != "true"


def _get_exporter_option(name: str) -> str:
    return _get_variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _get_variable(f"OTEL_EXPORTER_OTLP_{name}")


def _get_variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
