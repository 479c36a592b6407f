"""The model call that reads Slack's search results."""

from types import SimpleNamespace
from unittest.mock import MagicMock

from langchain_core.runnables import RunnableLambda
from langsmith import Client, tracing_context

from agents.core.policy import RuntimePolicy
from agents.graph.model.retry import ModelRetrier
from agents.graph.model.unsaved_call import call_model_unsaved
from agents.runtime.usage_tracker import UsageTracker
from agents.testing import ScriptedModel


async def test_the_call_is_counted_but_not_traced():
    model, trace_client = ScriptedModel(lambda _: "The answer"), MagicMock(spec=Client)
    run = SimpleNamespace(usage_tracker=UsageTracker(RuntimePolicy()))

    async def call_model_twice(_):
        await model.ainvoke("ordinary input")
        return await call_model_unsaved(model, ModelRetrier(0, None), run, "Answer.", "search results")

    with tracing_context(enabled=True, client=trace_client):
        assert await RunnableLambda(call_model_twice).ainvoke("") == "The answer"

    assert "ordinary input" in str(trace_client.mock_calls)
    assert "search results" not in str(trace_client.mock_calls)
    assert (await run.usage_tracker.take_usage()).calls == 1
