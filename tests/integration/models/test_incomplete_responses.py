"""Only a complete response runs tools or counts as a final answer."""

import asyncio

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from agents.runtime import partial_answer
from agents.runtime.inline_reasoning import strip_inline_reasoning
from tests.support.fake_provider import Call, Reply, Thinking, Wait, assert_append_only
from tests.support.provider_scripts import (
    delegate_to,
    get_history_text,
    get_new_text,
    has_tool_results,
    is_orchestrator,
    limit_to_apis,
    reply_in_order,
)

TRUNCATED_CALL = Call("remove", raw_arguments='{"path": "/workspace/reports')
COMPLETE_CALL = Call("remove", {"path": "/workspace/reports/old.csv"})
PARTIAL_TEXT = "It is safe to drop the table, unless"


@pytest.fixture
def removed_paths():
    return []


@pytest.fixture
def remove(removed_paths):
    async def remove(path: str) -> str:
        """Remove a path."""
        removed_paths.append(path)
        return "Removed."

    return remove


# With None, the server claims that the response is complete.
@pytest.mark.parametrize("stop", ["length", "eof", "disconnect", "error", None])
async def test_truncated_tool_call_is_requested_again(harness, start_bot, remove, removed_paths, stop):
    provider = await start_bot(
        reply_in_order(Reply(TRUNCATED_CALL, stop), COMPLETE_CALL, "Done."), tools=[remove]
    )
    conversation = await harness.start_conversation("clean up")
    await conversation.wait_for_reply("Done.")
    assert removed_paths == ["/workspace/reports/old.csv"]
    assert conversation.texts == ["Done."]
    assert_append_only(provider.requests)
    assert provider.refusals == []


@pytest.mark.parametrize(
    ("stop", "expected"), [("length", "length limit"), ("eof", "broke off"), ("content_filter", "No answer")]
)
async def test_complete_tool_call_in_an_incomplete_response_never_runs(
    harness, start_bot, remove, removed_paths, stop, expected
):
    provider = await start_bot(lambda request: Reply(COMPLETE_CALL, stop), tools=[remove])
    conversation = await harness.start_conversation("clean up")
    await conversation.wait_for_reply(expected)
    provider.respond = lambda request: "Fine."
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Fine.")
    assert removed_paths == []
    assert provider.refusals == []


@pytest.mark.parametrize("stop", ["length", "content_filter", "eof"])
async def test_truncated_text_is_marked_for_users_and_for_the_model(harness, start_bot, stop):
    provider = await start_bot(lambda request: Reply(PARTIAL_TEXT, stop))
    conversation = await harness.start_conversation("may I?")
    assert "cut off" in (await conversation.wait_for_reply(PARTIAL_TEXT)).content
    provider.respond = lambda request: "Fine."
    await conversation.send_message("go on")
    await conversation.wait_for_reply("Fine.")
    assert "cut off" in get_history_text(provider.requests[-1])
    assert provider.refusals == []


async def test_truncated_task_fails_with_its_text_and_can_be_retried(harness, start_bot):
    await start_bot(delegate_to(reply_in_order(Reply(PARTIAL_TEXT, "length"), "it is in use.")))
    conversation = await harness.start_conversation("go")
    report = await conversation.wait_for_reply("Report (error)")
    assert PARTIAL_TEXT in report.content
    assert "cut off" in report.content
    task = await harness.wait_for_task()
    await task.wait_for_reply(PARTIAL_TEXT)
    await harness.slack.click_button(harness.ann, await task.wait_for_reply("no complete answer"), "Retry")
    await conversation.wait_for_reply("Report (success): it is in use.")


@limit_to_apis("chat")
async def test_truncated_answer_of_a_compiled_graph_fails_the_task(harness, start_bot):
    answer = AIMessage(
        f"<think>notes</think>{PARTIAL_TEXT}", response_metadata={"finish_reason": "MAX_TOKENS"}
    )
    graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": [answer]})
    subagent = {
        "name": "own",
        "description": "Own.",
        "async": True,
        "runnable": graph.add_edge(START, "answer").compile(),
    }
    await start_bot(delegate_to(None, "own"), subagents=[subagent])
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply(f"Report (error): {PARTIAL_TEXT}")


async def test_refusal_is_shown(harness, start_bot):
    provider = await start_bot(reply_in_order(Reply("I cannot help with that.", "refusal"), "Fine."))
    conversation = await harness.start_conversation("something bad")
    assert "I cannot help with that." in (await conversation.wait_for_reply("refused")).content
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Fine.")
    assert provider.refusals == []


@limit_to_apis("anthropic")
async def test_paused_turn_is_continued(harness, start_bot):
    provider = await start_bot(
        reply_in_order(Reply("Searching.", "pause_turn"), "Found it."), model="anthropic:claude-sonnet-4-5"
    )
    conversation = await harness.start_conversation("search")
    assert "Searching." in (await conversation.wait_for_reply("Found it.")).content
    assert provider.requests[-1].messages[-1].text == "Searching."


async def test_reasoning_is_not_posted(harness, start_bot):
    await start_bot(
        lambda request: [Thinking("private"), "<think>notes</think>It is 42. Use `<think>a</think>`."]
    )
    answer = await (await harness.start_conversation("well?")).wait_for_reply("It is 42.")
    assert answer.content.startswith("It is 42.")
    assert "<think>a</think>" in answer.content


@limit_to_apis("chat")
@pytest.mark.parametrize("opening_tag", ["<think>", ""])
async def test_reasoning_is_not_streamed(harness, start_bot, monkeypatch, opening_tag):
    monkeypatch.setattr(partial_answer, "FIRST_PUBLISH_DELAY_SECONDS", 0)
    monkeypatch.setattr(partial_answer, "PUBLISH_INTERVAL_SECONDS", 0)
    is_streamed = asyncio.Event()
    reasoning = f"{opening_tag}{'private notes ' * 20}\n</think>\n"
    parts = [reasoning[:100], Wait(lambda: asyncio.sleep(0.2)), reasoning[100:], "It is 42, because " * 5]
    await start_bot(reply_in_order([*parts, Wait(is_streamed.wait), "so."], Reply(reasoning[:100], "length")))
    conversation = await harness.start_conversation("well?")
    await harness.slack.wait_until(
        lambda: any(post.streaming and "It is 42" in post.content for post in conversation.posts)
    )
    assert "private" not in str(conversation.texts)
    is_streamed.set()
    await conversation.wait_for_reply("so.")
    await conversation.send_message("and?")
    await conversation.wait_for_reply("No answer")
    assert "private" not in str(conversation.texts)


@limit_to_apis("chat")
async def test_empty_last_message_fails_the_task(harness, start_bot):
    await start_bot(delegate_to(reply_in_order(["Let me look.", Call("ls", {"path": "/"})], "")))
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("Report (error): Let me look.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>notes</think>It is 42.", "It is 42."),
        ("\n<thinking>a `tick\n</thinking>\n\nIt is 42.", "It is 42."),
        ("notes\n</think>\n\nIt is 42.", "It is 42."),
        ("One. <think>a</think>Two. <think>b</think>Three.", "One. Two. Three."),
        ("<think>never closed", ""),
        ("It is 42.\n<think>never closed", "It is 42."),
        ("<think>a</think>The <think> tag opens it.", "The <think> tag opens it."),
        ("notes</think>It is 42.", "It is 42."),
        ("It ends with </think> there.", None),
        ("Put <reasoning>why</reasoning> before the answer.", None),
        ("Use `<think>a</think>` or ``<think>`b`</think>``.", None),
        ("```\n<think>a</think>\n</think>\n```", None),
        ("```xml\n<think>an open block", None),
        ("a < b, and <b>bold</b>", None),
    ],
)
def test_inline_reasoning_is_removed_outside_code(text, expected):
    assert strip_inline_reasoning(text) == (text if expected is None else expected)


def test_no_prefix_of_a_response_reveals_its_reasoning():
    text = "<think>XX</think>It is <think>XX</think>42."
    drafts = [strip_inline_reasoning(text[:length], is_partial=True) for length in range(len(text) + 1)]
    assert all("It is 42.".startswith(draft) for draft in drafts)
    assert drafts[-1] == "It is 42."


@limit_to_apis("anthropic", "chat")
async def test_idle_timeout_applies_between_chunks_and_not_to_the_whole_call(harness, start_bot):
    steady = [part for _ in range(8) for part in ("word ", Wait(lambda: asyncio.sleep(0.4)))]
    replies = reply_in_order(["lost ", Wait(asyncio.Event().wait)], [*steady, "end"])
    provider = await start_bot(delegate_to(replies), settings={"model_idle_timeout_seconds": 2})
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply(f"Report (success): {'word ' * 8}end")
    assert sum(not is_orchestrator(request) for request in provider.requests) == 2
    assert all(request.body["stream"] for request in provider.requests)


@limit_to_apis("chat")
@pytest.mark.parametrize("tool", ["start_async_task", "task"])
async def test_text_with_the_last_tool_call_is_part_of_the_result(harness, start_bot, tool):
    def respond(request):
        text = get_new_text(request)
        if not is_orchestrator(request):
            return (
                "See above." if has_tool_results(request) else ["Revenue fell 4%.", Call("ls", {"path": "/"})]
            )
        if "delegate" in text:
            return Call(tool, {"subagent_type": "general-purpose", "description": "audit"})
        return f"Relayed: {text}"

    await start_bot(respond)
    assert (
        "Revenue fell 4%."
        in (await (await harness.start_conversation("delegate")).wait_for_reply("See above.")).content
    )
