"""Exports runs and their steps as OpenTelemetry spans. Importing this needs the `otel` extra.

Ids are derived from thread ids, so every process adds to a conversation's one trace with no stored context.
A conversation's first run is the root. A task's first run is its child, and a thread's later runs are
children of its first.
"""

import hashlib
import json
from collections.abc import Sequence

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from agents.core.entities import Thread
from agents.core.steps import ORCHESTRATOR_NAME, Step
from agents.runtime.step_recorder import RecordedStep

type _Attributes = dict[str, str | int | float]


class _PresetIdGenerator(RandomIdGenerator):
    """The SDK takes a span's ids only from a generator."""

    trace_id = 0
    next_span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        span_id, self.next_span_id = self.next_span_id, 0
        return span_id or super().generate_span_id()


class RunTracer:
    """A `RunObserver`. The SDK reads the `OTEL_*` variables itself."""

    def __init__(self, *, captures_text: bool) -> None:
        self._captures_text = captures_text
        self._ids = _PresetIdGenerator()
        resource = Resource.create({SERVICE_NAME: "sidethread"}).merge(OTELResourceDetector().detect())
        # Not the global provider, which the project may set for itself.
        self._provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("sidethread")
        self._run_spans: dict[tuple[str, int], Span] = {}

    def on_run_start(self, thread: Thread) -> None:
        trace_id = self._ids.trace_id = _derive_id(thread.conversation_id, byte_count=16)
        if thread.save_sequence:
            parent = self._build_parent_context(trace_id, thread.id)
        else:
            self._ids.next_span_id = _derive_id(thread.id, byte_count=8)
            parent = (
                self._build_parent_context(trace_id, thread.conversation_id) if thread.is_task else Context()
            )
        agent_name = thread.agent_name or ORCHESTRATOR_NAME
        attributes = _describe_thread(thread) | {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent_name,
        }
        span = self._tracer.start_span(f"invoke_agent {agent_name}", parent, attributes=attributes)
        self._run_spans[thread.id, thread.epoch] = span

    def on_steps(self, thread: Thread, records: Sequence[RecordedStep]) -> None:
        if (run_span := self._run_spans.get((thread.id, thread.epoch))) is None:
            return
        for step, _ in records:
            attributes = _describe_thread(thread) | _describe_step(step)
            if self._captures_text:
                attributes |= _describe_texts(step)
            span = self._tracer.start_span(
                f"{attributes['gen_ai.operation.name']} {step.name}".strip(),
                set_span_in_context(run_span),
                SpanKind.CLIENT if step.kind == "model" else SpanKind.INTERNAL,
                attributes,
                start_time=int(step.started_at * 1e9),
            )
            if step.status != "success":
                span.set_status(StatusCode.ERROR)
            span.end(int((step.started_at + step.duration_seconds) * 1e9))

    def on_run_end(self, thread: Thread, outcome: str) -> None:
        span = self._run_spans.pop((thread.id, thread.epoch))
        span.set_attribute("sidethread.outcome", outcome)
        if outcome in ("error", "timeout"):
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Export the remaining spans. This blocks."""
        self._provider.shutdown()

    def _build_parent_context(self, trace_id: int, thread_id: str) -> Context:
        """Refer to the first run of `thread_id`, with the sampling decision of the trace's root."""
        decision = self._provider.sampler.should_sample(Context(), trace_id, "").decision
        flags = TraceFlags(
            TraceFlags.SAMPLED if decision is Decision.RECORD_AND_SAMPLE else TraceFlags.DEFAULT
        )
        span_context = SpanContext(trace_id, _derive_id(thread_id, byte_count=8), True, flags)
        return set_span_in_context(NonRecordingSpan(span_context))


def _derive_id(thread_id: str, byte_count: int) -> int:
    return int.from_bytes(hashlib.blake2s(thread_id.encode(), digest_size=byte_count).digest())


def _describe_thread(thread: Thread) -> _Attributes:
    attributes: _Attributes = {
        "gen_ai.conversation.id": thread.conversation_id,
        "sidethread.channel.id": thread.channel_id,
    }
    return attributes | {"sidethread.task.id": thread.id} if thread.is_task else attributes


def _describe_step(step: Step) -> _Attributes:
    attributes: _Attributes = {"gen_ai.agent.name": step.agent_name, "user.id": step.user_id}
    if step.kind == "tool":
        return attributes | {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": step.name}
    return attributes | {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": step.name,
        "gen_ai.usage.input_tokens": step.input_tokens,
        "gen_ai.usage.output_tokens": step.output_tokens,
        "sidethread.cost_usd": step.cost_usd,
    }


def _describe_texts(step: Step) -> _Attributes:
    if step.kind == "tool":
        texts = {"gen_ai.tool.call.arguments": step.arguments, "gen_ai.tool.call.result": step.result}
        # Protobuf refuses a lone surrogate.
        return {name: text.encode(errors="replace").decode() for name, text in texts.items()}
    message = {"role": "assistant", "parts": [{"type": "text", "content": step.result}]}
    return {"gen_ai.output.messages": json.dumps([message])}
