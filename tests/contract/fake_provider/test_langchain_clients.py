import asyncio
import json

import anthropic
import openai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI

from tests.contract.fake_provider.clients import encode_png
from tests.support.fake_provider import (
    Call,
    Failure,
    FakeProvider,
    Reply,
    Thinking,
    Turn,
    Wait,
    assert_append_only,
)

API_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)
LONG = "Zwölf Boxkämpfer 😀\n" * 10
MISSING_RESULT = "(response messages:|found for function call|immediately after:) "
MISSING_CALL = "must be a response to|No tool call found|unexpected `tool_use_id`"


@pytest.fixture(params=["chat", "responses", "anthropic"])
def api(request):
    return request.param


@pytest.fixture
async def create_model():
    """LangChain's default client is closed by the garbage collector, on whichever test's loop is running."""
    async with (
        anthropic.DefaultAsyncHttpxClient() as anthropic_client,
        openai.DefaultAsyncHttpxClient() as openai_client,
    ):

        def create_for_api(provider, api, **options):
            defaults = {"model": "test-model", "api_key": "test-key", "max_retries": 0, "stream_usage": True}
            options = defaults | options
            if api == "anthropic":
                return ChatAnthropic(
                    base_url=provider.anthropic_url, http_async_client=anthropic_client, **options
                )
            options |= {"use_responses_api": api == "responses", "http_async_client": openai_client}
            return ChatOpenAI(base_url=provider.openai_url, **options)

        yield create_for_api


def look_up(query: str):
    """Look something up."""


def build_tool_calls(*ids):
    return AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": each} for each in ids])


def build_tool_result(call_id):
    return ToolMessage("found", tool_call_id=call_id)


@pytest.mark.parametrize("streaming", [False, True])
async def test_real_client_completes_a_conversation_with_tools(create_model, api, streaming):
    calls = [Call("look_up", {"query": LONG}), Call("look_up", {"query": "b"})]

    async def respond(request):
        return LONG if request.messages[-1].role == "tool" else ["Looking.", *calls]

    async with FakeProvider(respond) as provider:
        chat = create_model(provider, api, streaming=streaming).bind_tools([look_up])
        history = [SystemMessage("Be brief."), HumanMessage("Hi"), HumanMessage("Again")]
        first = await chat.ainvoke(history)
        second = await chat.ainvoke(
            [*history, first, *(build_tool_result(call["id"]) for call in first.tool_calls)]
        )

    assert first.text == "Looking."
    assert [Call(call["name"], call["args"]) for call in first.tool_calls] == calls
    assert (second.text, second.tool_calls) == (LONG, [])
    assert second.usage_metadata["input_tokens"] > first.usage_metadata["input_tokens"] > 0
    assert second.usage_metadata["output_tokens"] == len(LONG) // 4 + 1
    request = provider.requests[1]
    assert request.api == api
    assert request.model == "test-model"
    assert request.system == "Be brief."
    assert request.tools == ["look_up"]
    assert bool(request.body.get("stream")) == streaming
    assert request.headers["authorization"] == "Bearer test-key"
    assert request.messages == [
        Turn("user", "Hi"),
        Turn("user", "Again"),
        Turn("assistant", "Looking.", calls),
        Turn("tool", "found"),
        Turn("tool", "found"),
    ]


async def test_text_streams_in_parts(create_model, api):
    async with FakeProvider(lambda request: LONG) as provider:
        parts = [chunk.text async for chunk in create_model(provider, api).astream("Hi") if chunk.text]
    assert len(parts) > 1
    assert "".join(parts) == LONG


@pytest.mark.parametrize("streaming", [False, True])
async def test_reply_may_be_empty(create_model, api, streaming):
    async with FakeProvider(lambda request: "") as provider:
        assert (await create_model(provider, api, streaming=streaming).ainvoke("Hi")).text == ""


@pytest.mark.parametrize(
    ("history", "pattern"),
    [
        ([build_tool_calls("a")], MISSING_RESULT + "a"),
        ([build_tool_calls("a", "b"), build_tool_result("a"), HumanMessage("Well?")], MISSING_RESULT + "b"),
        ([build_tool_calls("a"), HumanMessage("Well?"), build_tool_result("a")], MISSING_RESULT + "a"),
        ([AIMessage("Hello"), build_tool_result("a")], MISSING_CALL),
        ([build_tool_calls("a"), build_tool_result("a"), build_tool_result("a")], MISSING_CALL),
    ],
)
async def test_unpaired_tool_calls_and_results_are_rejected(create_model, api, history, pattern):
    async with FakeProvider(lambda request: "Fine") as provider:
        with pytest.raises(API_ERRORS, match=pattern) as caught:
            await create_model(provider, api).ainvoke([HumanMessage("Hi"), *history])
    assert caught.value.status_code == 400
    assert (provider.requests, len(provider.refusals)) == ([], 1)


@pytest.mark.parametrize("streaming", [False, True])
async def test_langchain_can_replay_reasoning_and_its_requests_are_append_only(create_model, api, streaming):
    options = {
        "chat": {},
        "responses": {"model": "gpt-5.5", "store": False, "include": ["reasoning.encrypted_content"]},
        "anthropic": {"model": "claude-sonnet-5-5", "max_tokens": 1000},
    }[api]
    answers = iter([[Thinking("Plan."), "Looking.", Call("look_up", {"query": "a"})], "Found.", "Bye."])
    async with FakeProvider(lambda request: next(answers)) as provider:
        chat = create_model(provider, api, streaming=streaming, **options).bind_tools([look_up])
        history = [SystemMessage("Be brief."), HumanMessage("Hi")]
        history.append(await chat.ainvoke(history))
        history.append(build_tool_result(history[-1].tool_calls[0]["id"]))
        history += [await chat.ainvoke(history), HumanMessage("Thanks")]
        assert (await chat.ainvoke(history)).text == "Bye."
    assert_append_only(provider.requests)
    last_body = json.dumps(provider.requests[-1].body)
    replayed_count = last_body.count('"signature":') + last_body.count('"encrypted_content":')
    assert replayed_count == (0 if api == "chat" else 2)


async def test_media_is_counted_at_a_flat_rate_and_not_by_size(create_model, api):
    image = {"type": "image", "mime_type": "image/png", "base64": encode_png(byte_count=400_000)}
    file = {"type": "file", "mime_type": "application/pdf", "base64": "JVBERi0=", "filename": "a.pdf"}
    message = HumanMessage([{"type": "text", "text": "Describe"}, image, file])
    async with FakeProvider(lambda request: "Fine", context_window=4000) as provider:
        answer = await create_model(provider, api).ainvoke([message])
    assert provider.requests[0].messages == [Turn("user", "Describe", media_count=2)]
    assert answer.usage_metadata["input_tokens"] == 2 + 2 * 1600


async def test_only_leading_system_messages_are_the_system_prompt(create_model, api):
    options = {"model": "claude-sonnet-5-5", "max_tokens": 1000} if api == "anthropic" else {}
    history = [SystemMessage("Be brief."), HumanMessage("Hi"), SystemMessage("A task ended.")]
    async with FakeProvider(lambda request: "Fine") as provider:
        await create_model(provider, api, **options).ainvoke(history)
    [request] = provider.requests
    assert request.system == "Be brief."
    assert request.messages == [Turn("user", "Hi"), Turn("system", "A task ended.")]


async def test_context_window_includes_the_system_prompt_and_tools(create_model, api):
    history = [SystemMessage("s" * 200), HumanMessage("é" * 100)]
    pattern = r"prompt is too long: \d+ tokens > 100 maximum|length is 100 tokens|exceeds the context window"
    async with FakeProvider(lambda request: "Fine", context_window=100) as provider:
        assert (await create_model(provider, api).ainvoke(history)).usage_metadata["input_tokens"] == 100
        with pytest.raises(API_ERRORS, match=pattern) as caught:
            await create_model(provider, api).bind_tools([look_up]).ainvoke(history)
    assert caught.value.status_code == 400
    assert api == "anthropic" or caught.value.code == "context_length_exceeded"


async def test_max_request_bytes_gives_413(create_model, api):
    async with FakeProvider(lambda request: "Fine", max_request_bytes=1000) as provider:
        assert (await create_model(provider, api).ainvoke("x" * 500)).text == "Fine"
        with pytest.raises(API_ERRORS) as caught:
            await create_model(provider, api).ainvoke("x" * 1000)
    assert caught.value.status_code == 413


async def test_failure_sends_its_code_and_headers(create_model, api):
    failure = Failure(429, "No credit", code="insufficient_quota", headers={"retry-after": "30"})
    async with FakeProvider(lambda request: failure) as provider:
        with pytest.raises(API_ERRORS) as caught:
            await create_model(provider, api).ainvoke("Hi")
    response = caught.value.response
    assert (response.headers["retry-after"], response.headers.get("retry-after-ms")) == ("30", None)
    if api == "anthropic":
        expected = {"type": "rate_limit_error", "details": {"error_code": "insufficient_quota"}}
    else:
        expected = {"type": "insufficient_quota", "code": "insufficient_quota", "param": None}
    assert response.json()["error"] == expected | {"message": "No credit"}


@pytest.mark.parametrize("keep", [False, True])
async def test_wait_runs_after_the_preceding_text_is_flushed(create_model, api, keep):
    received = asyncio.Event()
    texts = []

    async def wait_for_client():
        await received.wait()
        texts.append("(resumed)")

    async with FakeProvider(lambda request: ["One", Wait(wait_for_client), "Two"], keep=keep) as provider:
        async for chunk in create_model(provider, api).astream("Hi"):
            if chunk.text:
                texts.append(chunk.text)
                received.set()
    assert texts == ["One", "(resumed)", "Two"]


@pytest.mark.parametrize("reply", [Reply("Hi", stop="pause_turn"), Reply("Hi", usage={"cached": 1})])
async def test_unsupported_reply_fails_the_test(create_model, reply):
    with pytest.raises(ValueError, match=r"pause_turn|cached"):
        async with FakeProvider(lambda request: reply) as provider:
            await asyncio.gather(create_model(provider, "chat").ainvoke("Hi"), return_exceptions=True)


async def test_client_retries_only_transient_failures(create_model, api):
    failures = iter([Failure(429, "Slow down"), Failure(500, "Broken"), Failure(401, "Bad key")])
    async with FakeProvider(lambda request: next(failures)) as provider:
        with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError), match="Bad key"):
            await create_model(provider, api, max_retries=5).ainvoke("Hi")
    assert len(provider.requests) == 3


async def test_exception_in_respond_fails_the_test_even_if_the_caller_catches_it(create_model):
    with pytest.raises(ZeroDivisionError):
        async with FakeProvider(lambda request: 1 / 0) as provider:
            await asyncio.gather(create_model(provider, "chat").ainvoke("Hi"), return_exceptions=True)


async def test_cancelled_call_cancels_respond_and_blocks_no_other_call(create_model):
    started, cancelled = asyncio.Event(), asyncio.Event()

    async def respond(request):
        if request.messages[-1].text == "Slow":
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()
        return "Quick"

    async with FakeProvider(respond) as provider:
        slow = asyncio.create_task(create_model(provider, "chat").ainvoke("Slow"))
        await started.wait()
        assert (await create_model(provider, "chat").ainvoke("Hi")).text == "Quick"
        slow.cancel()
        await cancelled.wait()


async def test_large_requests_are_accepted_with_recording_disabled(create_model):
    async with FakeProvider(lambda request: str(len(request.messages[0].text)), keep=False) as provider:
        assert (await create_model(provider, "chat").ainvoke("x" * 2_000_000)).text == "2000000"
    assert provider.requests == []
