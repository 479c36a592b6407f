"""Titles of agent sessions, and the `plan` block."""

import pytest

from sidethread.playground.block_renderer import BlockRenderer
from tests.integration.scenarios.support import DEPLOY
from tests.integration.scenarios.test_streaming_and_status import StreamingModel
from tests.support.fake_model import block_model, start_task

pytestmark = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


async def test_session_is_titled_from_its_first_message_with_no_extra_call(harness, fake_model):
    await harness.start(lambda prompt: fake_model.block("slow"))
    expected_titles = {
        f"ask <@{harness.bob}> about\n<#{harness.channel}> (Q3) &amp;": "ask @Bob about #general (Q3) &",
        "": "Conversation with Ann",
        "é" * 500: "é" * 79 + "…",
    }
    titles_by_session = {}
    for text, title in expected_titles.items():
        conversation = await harness.start_conversation(text)
        titles_by_session[conversation.channel, conversation.ts] = title
    await harness.slack.wait_until(lambda: len(harness.slack.statuses) == len(expected_titles))
    assert harness.slack.session_titles == titles_by_session
    assert sum(call.method.startswith("agents.") for call in harness.slack.calls) == len(expected_titles)


async def test_session_that_a_stream_created_is_renamed(harness):
    await harness.start(StreamingModel())
    blocked_status_call = harness.slack.block_call("agents.sessions.setStatus")
    conversation = await harness.start_conversation("write a poem")
    await harness.slack.wait_until(lambda: conversation.posts)
    assert harness.slack.session_titles == {}
    blocked_status_call()
    await harness.slack.wait_until(lambda: [*harness.slack.session_titles.values()] == ["write a poem"])


async def test_summary_is_a_plan_that_follows_its_tasks(bot, fake_model):
    conversation = await bot.start_conversation(
        start_task("quick") + start_task("FAIL") + start_task(block_model("slow")) + start_task(DEPLOY)
    )

    async def wait_for_plan(title):
        await bot.slack.wait_until(lambda: conversation.summary and title in conversation.summary.content)
        [plan] = conversation.summary.blocks
        return {task["title"].split(" · ")[1]: task["status"] for task in plan["tasks"]}

    assert await wait_for_plan("2 of 4 tasks finished, 1 failed, 1 waiting for an answer") == {
        "success": "complete",
        "error": "error",
        "running": "in_progress",
        "waiting": "pending",
    }
    await bot.wait_until_delivered()  # a task has a link once its card is posted
    html = BlockRenderer(str).render_blocks(conversation.summary.blocks)
    assert "2 of 4 tasks finished" in html
    assert "✅ worker · success · quick" in html
    assert html.count("<a href=") == 4

    await (await bot.wait_for_task("slow")).send_message("stop")
    assert (await wait_for_plan("3 of 4 tasks finished"))["cancelled"] == "error"


async def test_summary_falls_back_to_text_after_one_rejected_plan(bot, fake_model):
    bot.slack.unsupported_block_types = {"plan"}
    conversation = await bot.start_conversation(start_task(block_model("slow") + "job"))
    task = await bot.wait_for_task()
    await bot.slack.wait_until(lambda: conversation.summary)
    fake_model.release("slow")
    await bot.slack.wait_until(lambda: f"`{task.id}` success" in conversation.summary.content)
    assert [block["type"] for block in conversation.summary.blocks] == ["context"]
    assert [call.error for call in bot.slack.calls if call.error] == ["invalid_blocks"]
