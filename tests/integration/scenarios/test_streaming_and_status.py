"""Streamed answers and the agent status."""

import asyncio
from dataclasses import replace

import pytest
from langchain.agents.middleware import after_model

from agents.runtime import partial_answer
from agents.testing import call
from tests.support.fake_model import block_model, call_tool, start_task


class StreamingModel:
    """A model script that streams words until `finish_event` is set."""

    def __init__(self):
        self.finish_event = asyncio.Event()
        self.words = []

    async def __call__(self, prompt):
        while not self.finish_event.is_set():
            self.words.append(f"w{len(self.words)} ")
            yield self.words[-1]
            await asyncio.sleep(0.05)
        yield "<!channel> FIN"


@pytest.mark.parametrize("fault", [None, "expiry", "rate-limited edit", "lost start response"])
async def test_slow_answer_is_streamed_and_finalized_once(harness, fault):
    await harness.start(streaming_model := StreamingModel())
    if fault == "lost start response":
        harness.slack.inject_failure("chat.startStream", "disconnect", stored=True)
    conversation = await harness.start_conversation("go")
    await harness.slack.wait_until(
        lambda: (
            conversation.posts and conversation.posts[0].streaming and "w1 " in conversation.posts[0].content
        )
    )
    if fault == "expiry":
        harness.slack.expire_streams()
    elif fault == "rate-limited edit":
        harness.slack.inject_failure("chat.update", "ratelimited")
    elif fault is None:
        await harness.slack.wait_until(lambda: "w30 " in conversation.posts[0].content)
    streaming_model.finish_event.set()
    answer = await conversation.wait_for_reply("FIN")
    await harness.wait_until_idle()
    assert conversation.posts == [answer]
    assert answer.mentions == []
    assert answer.content.startswith("".join(streaming_model.words))


async def test_first_words_of_each_response_do_not_wait_for_the_publish_interval(
    harness, fake_model, monkeypatch
):
    monkeypatch.setattr(partial_answer, "PUBLISH_INTERVAL_SECONDS", 3600)

    def is_streamed(word):
        threads = harness.slack.channels[harness.channel].threads.values()
        return any(post.streaming and word in post.content for posts in threads for post in posts)

    async def stream_until_shown(prompt):
        word = "found" if prompt.after_tools else "checking"
        while not is_streamed(word):
            yield f"{word} "
            await asyncio.sleep(0.02)
        yield "FIN" if prompt.after_tools else call("note", text="lookup")

    await harness.start(stream_until_shown, **fake_model.definition)
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("FIN")
    await harness.wait_until_idle()
    assert [set(text.split()) for text in conversation.texts] == [{"checking"}, {"found", "FIN"}]
    await harness.slack.wait_until(
        lambda: harness.slack.statuses[conversation.channel, conversation.ts] == "active"
    )


async def test_stopped_answer_leaves_no_open_stream(harness):
    await harness.start(StreamingModel())
    conversation = await harness.start_conversation("go")
    await harness.slack.wait_until(lambda: conversation.posts)
    await harness.slack.click_stop_button(harness.ann, conversation.channel, conversation.ts)
    await conversation.wait_for_reply("Stopped by")
    await harness.slack.wait_until(
        lambda: harness.slack.statuses[conversation.channel, conversation.ts] == "active"
    )
    assert len(conversation.posts) == 1


async def test_answer_is_not_streamed_when_middleware_can_replace_it(harness):
    @after_model
    def replace_answer(state, runtime):
        return {"messages": [state["messages"][-1].model_copy(update={"content": "screened"})]}

    await harness.start(streaming_model := StreamingModel(), middleware=[replace_answer])
    conversation = await harness.start_conversation("go")
    await harness.slack.wait_until(lambda: len(streaming_model.words) > 40)
    streaming_model.finish_event.set()
    await conversation.wait_for_reply("screened")
    assert "chat.startStream" not in {call.method for call in harness.slack.calls}


async def test_fast_answer_takes_one_api_call(bot):
    conversation = await bot.start_conversation("hello")
    await conversation.wait_for_reply("Heard")
    assert [call.method for call in bot.slack.calls if call.method.startswith("chat.")] == [
        "chat.postMessage"
    ]


async def test_status_set_after_the_reply_is_cleared(bot, fake_model):
    blocked_status_call = bot.slack.block_call("agents.sessions.setStatus")
    conversation = await bot.start_conversation(block_model("slow"))
    await blocked_status_call.wait_until_blocked()
    fake_model.release("slow")
    await conversation.wait_for_reply("Heard")
    blocked_status_call()
    await bot.slack.wait_until(
        lambda: bot.slack.statuses.get((conversation.channel, conversation.ts)) == "active"
    )


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_short_report_has_no_status_until_a_person_writes(harness, fake_model):
    async def block_report(prompt):
        if "<task_result" in prompt.text:
            await fake_model.block("report")
        return await fake_model(prompt)

    harness.delays = replace(harness.delays, before_agent_status=0, before_report_status=3600)
    await harness.start(block_report, settings={"sweep_seconds": 0.1}, **fake_model.definition)
    conversation = await harness.start_conversation(block_model("turn") + start_task(block_model("task")))

    def get_status():
        return harness.slack.statuses.get((conversation.channel, conversation.ts))

    await harness.slack.wait_until(lambda: get_status() == "processing")
    fake_model.release("turn")
    await harness.slack.wait_until(lambda: get_status() == "active")
    fake_model.release("task")
    await fake_model.wait_until_blocked("report")
    await harness.wait_until_delivered()
    assert get_status() == "active"
    await conversation.send_message("hello?")
    await harness.slack.wait_until(lambda: get_status() == "processing")


async def test_status_is_suspended_while_a_request_is_open(bot):
    conversation = await bot.start_conversation(call_tool("deploy", target="prod"))
    await bot.slack.wait_until(
        lambda: bot.slack.statuses.get((conversation.channel, conversation.ts)) == "suspended"
    )
    await bot.restart()
    await conversation.send_message("no")
    await bot.slack.wait_until(lambda: bot.slack.statuses[conversation.channel, conversation.ts] == "active")


async def test_reaction_replaces_the_status_without_agent_features(bot, fake_model):
    bot.slack.agent_features = False
    conversation = await bot.start_conversation(block_model("slow"))
    await bot.slack.wait_until(lambda: conversation.root.reactions == ["eyes"])
    fake_model.release("slow")
    await conversation.wait_for_reply("Heard")
