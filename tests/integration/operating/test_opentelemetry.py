"""Spans, as a collector on loopback receives them from the real exporter."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agents.core.errors import ConfigurationError
from sidethread.telemetry import open_tracers
from tests.support.fake_model import call_tool, start_task


@pytest.fixture
async def spans(monkeypatch):
    received_spans = []

    async def receive_spans(request):
        for resource_spans in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            received_spans.extend(span for scope in resource_spans.scope_spans for span in scope.spans)
        return web.Response(content_type="application/x-protobuf")

    app = web.Application()
    app.router.add_post("/v1/traces", receive_spans)
    async with TestServer(app, host="127.0.0.1") as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(server.make_url("")))
        yield received_spans


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_conversation_and_tasks_form_one_trace_with_text_only_on_request(
    harness, fake_model, spans, monkeypatch
):
    await harness.start(fake_model, **fake_model.definition)
    conversation = await harness.start_conversation(start_task(call_tool("note", text="first-text")))
    await conversation.wait_for_reply("Report")
    await harness.wait_until_idle()
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "True")
    await harness.restart()

    spans_by_id = {span.span_id: span for span in spans}
    (tool_span,) = [span for span in spans if span.name == "execute_tool note"]
    assert spans_by_id[tool_span.parent_span_id].name == "invoke_agent worker"
    assert "gen_ai.usage.input_tokens" in str(spans)
    assert "first-text" not in str(spans)

    await conversation.send_message(call_tool("note", text="second-text"))
    await conversation.wait_for_reply("noted second-text")
    await harness.stop()

    assert "noted second-text" in str(spans)
    assert len({span.trace_id for span in spans}) == 1
    span_ids = {span.span_id for span in spans}
    assert len(span_ids) == len(spans)
    assert [(s.name, s.parent_span_id) for s in spans if s.parent_span_id not in span_ids] == [
        ("invoke_agent orchestrator", b"")
    ]


async def test_grpc_is_refused_unless_tracing_is_disabled(spans, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(ConfigurationError, match="only http/protobuf"):
        async with open_tracers():
            pass
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    async with open_tracers() as tracers:
        assert tracers == []
