"""Each test fails if a library changes a private or beta API that `agents` uses."""

import asyncio
import threading
import warnings
from dataclasses import dataclass
from functools import partial

import pytest
from deepagents.backends import StateBackend
from deepagents.middleware.subagents import SubAgentMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import RunControl, get_runtime
from langsmith import set_runtime_overrides

from agents.graph import compat
from agents.runtime.compat import PENDING_SENDS_CHANNEL, build_configurable, get_model_metadata
from agents.runtime.context import RunContext
from agents.runtime.run import Run
from agents.testing import ScriptedModel, call
from tests.support.fake_provider import FakeProvider


def create_openai_model(name="gpt-5.5", model_class=ChatOpenAI, **options):
    return model_class(model=name, api_key="unused", **options)


def create_anthropic_model(name):
    return ChatAnthropic(model=name, api_key="unused")


def compile_single_node(node, context_schema=None):
    graph = StateGraph(MessagesState, context_schema=context_schema)
    return graph.add_node("node", node).add_edge(START, "node").compile()


def create_tool_calling_agent(agent_tool, call_count=1):
    def script(prompt):
        return "done" if prompt.after_tools else [call(agent_tool.name) for _ in range(call_count)]

    return create_agent(ScriptedModel(script), [agent_tool])


@tool
async def async_tool() -> int:
    """Return the id of the current thread."""
    return threading.get_ident()


@tool
def sync_tool() -> int:
    """Return the id of the current thread."""
    return threading.get_ident()


class SyncToolClass(BaseTool):
    name: str = "sync_tool_class"
    description: str = "Return the id of the current thread."

    def _run(self):
        return threading.get_ident()


class AsyncToolClass(SyncToolClass):
    async def _arun(self):
        return threading.get_ident()


async def test_only_the_latest_wrapper_of_a_compiled_tool_node_runs():
    graph = create_tool_calling_agent(async_tool)
    wrapper_calls = []

    async def record_call(label, request, handler):
        result = await handler(request)
        wrapper_calls.append((label, request.tool.name, result.status))
        return result

    for label in ("earlier", "latest"):
        compat.wrap_tool_execution(graph.nodes["tools"].bound, partial(record_call, label))
    await graph.ainvoke({"messages": ["go"]})
    assert wrapper_calls == [("latest", "async_tool", "success")]


@pytest.mark.parametrize("tested_tool", [async_tool, sync_tool, SyncToolClass(), AsyncToolClass()])
async def test_a_tool_is_synchronous_exactly_if_it_runs_in_another_thread(tested_tool):
    ran_in_another_thread = await tested_tool.ainvoke({}) != threading.get_ident()
    assert compat.is_synchronous_tool(tested_tool) == ran_in_another_thread


async def test_a_model_streams_only_for_a_handler_with_the_streaming_mixin():
    class TokenRecorder(BaseCallbackHandler):
        def __init__(self):
            self.tokens = []

        def on_llm_new_token(self, token, **_):
            self.tokens.append(token)

    class StreamingTokenRecorder(compat.StreamingCallbackMixin, TokenRecorder):
        pass

    plain, streaming = TokenRecorder(), StreamingTokenRecorder()
    for handler in (plain, streaming):
        await ScriptedModel(lambda _: ["a", "b"]).ainvoke("hi", {"callbacks": [handler]})
    assert plain.tokens == []
    assert streaming.tokens[:2] == ["a", "b"]


async def test_a_wrapped_subgraph_inherits_the_run_control_but_not_the_context():
    @dataclass
    class OwnContext:
        region: str

    observed = []

    async def record_runtime(state, config):
        observed.append((get_runtime().context, get_runtime().control, config["recursion_limit"]))

    subgraph = compile_single_node(record_runtime, OwnContext).with_config(recursion_limit=7)

    async def call_subgraphs(state):
        await subgraph.ainvoke(state)
        await compat.clear_inherited_context(subgraph).ainvoke(state)

    control = RunControl()
    parent = compile_single_node(call_subgraphs)
    await parent.ainvoke({"messages": []}, {"recursion_limit": 99}, context="parent", control=control)
    assert observed == [("parent", control, 7), (None, control, 7)]


async def test_a_tool_with_a_bare_runtime_warns_until_the_filter_is_installed():
    @tool
    async def read_runtime(runtime: ToolRuntime) -> str:
        """Take a runtime whose context type defaults to None."""
        return "read"

    agent = create_tool_calling_agent(read_runtime)
    context = RunContext(Run.__new__(Run))
    with warnings.catch_warnings(record=True, action="always") as recorded:
        await agent.ainvoke({"messages": ["hi"]}, context=context)
        assert any("Pydantic serializer warnings" in str(warning.message) for warning in recorded)
        recorded.clear()
        compat.ignore_context_serializer_warning()
        await agent.ainvoke({"messages": ["hi"]}, context=context)
        assert recorded == []


async def test_a_middleware_hook_uses_no_thread_while_tracing_is_off(monkeypatch):
    loop = asyncio.get_running_loop()
    run_in_executor, submitted = loop.run_in_executor, []

    def record_submission(*args):
        submitted.append(args)
        return run_in_executor(*args)

    @wrap_model_call
    async def skip_model(request, handler):
        return AIMessage("done")

    async def count_submissions():
        submitted.clear()
        await agent.ainvoke({"messages": ["hi"]})
        return len(submitted)

    agent = create_agent(ScriptedModel(lambda _: ""), middleware=[skip_model])
    monkeypatch.setattr(loop, "run_in_executor", record_submission)
    set_runtime_overrides()
    assert await count_submissions() > 0
    compat.disable_idle_tracing_threads()
    assert await count_submissions() == 0


def test_model_profiles_have_the_keys_that_are_read():
    old_openai, new_openai = create_openai_model("gpt-4o"), create_openai_model("gpt-5.5")
    assert compat.get_max_input_tokens(old_openai) == 128_000
    assert not compat.may_output_reasoning(old_openai)
    assert compat.may_output_reasoning(new_openai)
    assert not compat.supports_24h_prompt_cache(old_openai)
    assert compat.supports_24h_prompt_cache(new_openai)
    assert not compat.supports_mid_conversation_system_messages(create_anthropic_model("claude-sonnet-4-6"))
    assert compat.supports_mid_conversation_system_messages(create_anthropic_model("claude-opus-5"))


@pytest.mark.parametrize(
    ("options", "expected_api"),
    [
        ({"use_responses_api": True}, "responses"),
        ({"use_responses_api": False}, "chat"),
        ({"reasoning": {"effort": "low"}}, "responses"),
    ],
)
async def test_the_patched_openai_model_sends_the_same_request_to_the_predicted_api(options, expected_api):
    requests = []

    def respond(request):
        requests.append(request)
        return "ok"

    async with FakeProvider(respond) as provider:
        for model_class in (ChatOpenAI, compat.get_patched_openai_class()):
            model = create_openai_model(model_class=model_class, base_url=provider.openai_url, **options)
            await model.bind_tools([async_tool]).ainvoke("hi")
    stock, patched = requests
    assert patched.body == stock.body
    assert patched.api == expected_api
    assert compat.uses_responses_api(model) == (expected_api == "responses")


async def test_the_patched_openai_model_passes_its_messages_to_the_sdk_in_extra_body(monkeypatch):
    class RequestCapturedError(Exception):
        pass

    async def capture_request(**payload):
        raise RequestCapturedError(payload)

    model = create_openai_model(model_class=compat.get_patched_openai_class(), use_responses_api=False)
    monkeypatch.setattr(model.async_client, "create", capture_request)
    with pytest.raises(RequestCapturedError) as captured:
        await anext(model.astream("hi"))
    payload = captured.value.args[0]
    assert payload["messages"] == []
    assert payload["extra_body"]["messages"] == [{"role": "user", "content": "hi"}]


def test_only_the_patched_openai_model_keeps_a_streamed_refusal():
    def convert_refusal(model_class):
        chunk = {"choices": [{"index": 0, "delta": {"role": "assistant", "refusal": "No."}}]}
        model = create_openai_model(model_class=model_class)
        generation = model._convert_chunk_to_generation_chunk(chunk, AIMessageChunk, None)
        return generation.message.additional_kwargs.get("refusal")

    assert convert_refusal(ChatOpenAI) is None
    assert convert_refusal(compat.get_patched_openai_class()) == "No."


def test_model_metadata_names_the_provider_and_the_model():
    for model, expected in [
        (create_openai_model("gpt-5.5"), ("openai", "gpt-5.5")),
        (create_anthropic_model("claude-opus-5"), ("anthropic", "claude-opus-5")),
    ]:
        metadata = get_model_metadata(model)
        assert (metadata["ls_provider"], metadata["ls_model_name"]) == expected


async def test_a_checkpointer_in_the_config_receives_each_tool_call_as_a_pending_send():
    checkpointer = InMemorySaver()
    agent = create_tool_calling_agent(async_tool, call_count=2)
    await agent.ainvoke({"messages": ["hi"]}, {"configurable": build_configurable("thread", checkpointer)})
    saved = checkpointer.list({"configurable": {"thread_id": "thread"}})
    send_counts = [len(entry.checkpoint["channel_values"].get(PENDING_SENDS_CHANNEL, ())) for entry in saved]
    assert [count for count in send_counts if count] == [2]


@pytest.mark.filterwarnings("ignore:The feature `forked subagents` is in beta")
@pytest.mark.parametrize(("mode", "sees_history"), [("fork", True), ("isolated", False)])
async def test_only_a_forked_subagent_receives_its_parents_history(mode, sees_history):
    received_texts = []

    async def record_history(state):
        received_texts.extend(message.text for message in state["messages"])
        return {"messages": [AIMessage("done")]}

    def delegate_task(prompt):
        return "done" if prompt.after_tools else call("task", subagent_type="helper", description="go")

    subagents = [
        {
            "name": "helper",
            "description": "Helps.",
            "mode": mode,
            "runnable": compile_single_node(record_history),
        }
    ]
    middleware = SubAgentMiddleware(backend=StateBackend(), subagents=subagents)
    await create_agent(ScriptedModel(delegate_task), middleware=[middleware]).ainvoke(
        {"messages": ["earlier"]}
    )
    assert received_texts
    assert ("earlier" in received_texts) == sees_history
