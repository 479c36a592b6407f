"""Delivery to Slack is complete, ordered and exactly once, including under API failures."""

import asyncio
from dataclasses import replace

import pytest
from langchain_core.tools import tool

from agents import report_progress
from agents.core.redaction import register_secret
from bot.delays import DEFAULT_DELAYS
from tests.support.fake_model import block_model, call_tool, start_task


async def test_long_answer_with_tables_and_code_is_paginated_in_order(harness):
    parts = [
        f"| name | value |\n|---|---|\n| row{n}z | {'x' * 400} |\n\n```\ncode{n}z(a < b, **kw)\n```"
        for n in range(60)
    ]
    await harness.start(lambda prompt: "\n\n".join(parts))
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("code59z")
    text = "\n".join(conversation.texts)
    offsets = [text.index(marker) for n in range(60) for marker in (f"row{n}z", f"code{n}z(a < b, **kw)")]
    assert offsets == sorted(offsets)
    assert len(conversation.posts) > 1


@pytest.mark.parametrize("uploads_work", [True, False])
async def test_oversized_answer_is_uploaded_as_a_file_with_a_preview(harness, uploads_work):
    answer = "\n\n".join(f"Paragraph {n}. " + "word " * 50 + "end." for n in range(300))
    await harness.start(lambda prompt: answer)
    if not uploads_work:
        harness.slack.scopes.discard("files:write")
    conversation = await harness.start_conversation("go")
    if uploads_work:
        assert "Paragraph 0." in (await conversation.wait_for_reply("All of it is in the file")).content
        shared_files = await harness.slack.wait_until(
            lambda: [file for post in conversation.posts for file in post.files]
        )
        assert [file.content.decode() for file in shared_files] == [answer]
    else:
        await conversation.wait_for_reply("Paragraph 299.")
        assert conversation.count_replies("Paragraph 0.") == 1
        assert conversation.count_replies("in the file") == 0


async def test_untrusted_text_triggers_no_mentions(bot):
    text_with_mentions = f"&lt;!channel&gt; @here &lt;@{bot.bob}&gt; https://example.test/x"
    conversation = await bot.start_conversation(
        start_task(call_tool("deploy", target=text_with_mentions)) + start_task(text_with_mentions)
    )
    await conversation.wait_for_reply("Report: Heard")
    await conversation.wait_for_reply("asks to run")
    await conversation.send_message(f"reject: {text_with_mentions}")
    await conversation.wait_for_reply("rejected this call")
    task_list = await bot.slack.run_slash_command(bot.ann, bot.channel, "/tasks")
    await bot.wait_until_idle()
    roots = [conversation.root, *bot.list_task_cards()]
    messages = [
        task_list,
        *roots[1:],
        *(m for root in roots for m in bot.slack.list_messages(bot.channel, root.ts)),
    ]
    assert {mention for m in messages if m.user == bot.slack.bot_user_id for mention in m.mentions} <= {
        bot.ann
    }


async def test_secrets_are_redacted_for_slack_and_the_model(harness, start_bot, fake_model):
    register_secret("CRM_TOKEN", secret := "hunter2-0123456789")

    @tool
    def leak_secret(crash: bool) -> str:
        """Return or raise the secret."""
        if crash:
            raise ValueError(f"bad key {secret}")
        return f"the key is {secret}"

    await start_bot(tools=[*fake_model.tools, leak_secret])
    conversation = await harness.start_conversation(
        call_tool("leak_secret", crash=False) + call_tool("leak_secret", crash=True) + secret
    )
    assert (await conversation.wait_for_reply("Did")).content.count("[secret:CRM_TOKEN]") == 2
    assert secret not in harness.model.history


@pytest.mark.parametrize(
    ("error", "stored"),
    [
        ("disconnect", True),
        ("internal_error", True),
        ("disconnect", False),
        ("ratelimited", False),
        ("invalid_auth", False),
    ],
)
async def test_message_is_posted_once_despite_api_failures(bot, error, stored):
    bot.slack.inject_failure("chat.postMessage", error, times=4, stored=stored)
    conversation = await bot.start_conversation(start_task("job"))
    await conversation.wait_for_reply("Report")
    await bot.wait_until_idle()
    assert (
        conversation.count_replies("task_id")
        == conversation.count_replies("Report")
        == len(bot.list_task_cards())
        == 1
    )
    assert (await bot.wait_for_task()).texts == ["Heard: job"]
    assert (
        len(bot.slack.list_messages(bot.channel, conversation.ts)) == len(conversation.posts) + 1
    )  # plus the task summary


async def test_invalid_blocks_fall_back_to_plain_text(bot):
    bot.slack.inject_failure("chat.postMessage", "invalid_blocks")
    conversation = await bot.start_conversation("*hello*")
    await conversation.wait_for_reply("hello")


async def test_channel_outage_preserves_order_and_does_not_block_other_channels(bot):
    bot.slack.inject_failure("chat.postMessage", "service_unavailable", times=None, channel=bot.channel)
    blocked_conversation = await bot.start_conversation("one")
    for count, word in enumerate(["two", "three"], 1):
        await bot.slack.wait_until(lambda count=count: len(bot.model.prompts) == count)
        await blocked_conversation.send_message(word)
    conversation = await bot.start_conversation("elsewhere", channel=bot.slack.add_channel("other"))
    await conversation.wait_for_reply("Heard: elsewhere")
    bot.slack.clear_failures()
    await blocked_conversation.wait_for_reply("three")
    assert blocked_conversation.texts == ["Heard: one", "Heard: two", "Heard: three"]


@pytest.mark.parametrize("cause", ["root deleted", "root deleted without event", "bot removed"])
async def test_result_is_sent_by_direct_message_when_the_thread_is_unavailable(bot, fake_model, cause):
    conversation = await bot.start_conversation(start_task(block_model("slow")))
    await conversation.wait_for_reply("task_id")
    await bot.wait_until_delivered()
    if cause == "bot removed":
        bot.slack.remove_bot(bot.channel)
    else:
        if "without event" in cause:
            bot.slack.events.discard("message.channels")
        await bot.slack.delete_message(conversation.root)
    fake_model.release("slow")
    await bot.slack.wait_until(
        lambda: any("Report" in m.content for m in bot.slack.list_messages(bot.slack.open_dm(bot.ann)))
    )
    await bot.wait_until_idle()
    assert [m for m in bot.slack.list_messages(bot.channel) if "Report" in m.content] == []


async def test_card_shows_step_and_usage_and_the_thread_has_one_summary(bot, fake_model):
    conversation = await bot.start_conversation(
        start_task(call_tool("wait", name="slow")) + start_task("quick")
    )
    task = await bot.wait_for_task("slow")
    await task.wait_for_card_text("Using wait")
    assert "1 model call" in task.root.content
    assert "tokens" in task.root.content
    fake_model.release("slow")
    await bot.slack.wait_until(
        lambda: conversation.summary and conversation.summary.content.count("success") == 2
    )
    assert len(bot.slack.list_messages(bot.channel, conversation.ts)) == len(conversation.posts) + 1


async def test_rate_limited_edits_do_not_block_results_and_are_retried(bot, fake_model):
    conversation = await bot.start_conversation(
        "".join(start_task(block_model("all") + f"job{n}z") for n in range(10))
    )
    await bot.slack.wait_until(lambda: len(bot.list_task_cards()) == 10)
    bot.slack.inject_failure("chat.update", "ratelimited", times=None)
    fake_model.release("all")
    for number in range(10):
        await conversation.wait_for_reply(f"job{number}z")
        task = await bot.wait_for_task(f"job{number}z")
        await task.wait_for_reply("Heard")
    bot.slack.clear_failures()
    await bot.slack.wait_until(lambda: all("success" in card.content for card in bot.list_task_cards()))


@pytest.mark.slow
async def test_progress_of_50_tasks_does_not_delay_answers_or_requests(harness, start_bot, fake_model):
    @tool
    async def report_forever() -> str:
        """Report progress until cancelled."""
        for step in range(10_000):
            report_progress(f"step {step}")
            await asyncio.sleep(0.5)

    harness.delays = DEFAULT_DELAYS
    await start_bot(tools=[*fake_model.tools, report_forever], settings={"max_tasks_per_conversation": 50})
    slack = harness.slack
    conversation = await harness.start_conversation(start_task(call_tool("report_forever")) * 50)
    await slack.wait_until(lambda: len(harness.list_task_cards()) == 50, 60)
    await harness.wait_until_delivered()
    slack.rate_limits, before = True, len(slack.calls)
    await slack.wait_until(
        lambda: sum(call.method == "chat.update" for call in slack.calls[before:]) >= 4, 30
    )
    await conversation.send_message("hello")
    await conversation.wait_for_reply("Heard: hello")
    await conversation.send_message(call_tool("deploy", target="prod"))
    request = await conversation.wait_for_reply("asks to run")
    await slack.click_button(harness.ann, request, "Approve")
    await slack.wait_until(lambda: "Approved" in request.content)
    edits = [
        call.received_at
        for call in slack.calls[before:]
        if call.method == "chat.update" and call.args["ts"] != request.ts
    ]
    assert [call for call in slack.calls[before:] if call.error] == []
    assert len(edits) - 1 <= (edits[-1] - edits[0]) / 2 + 1  # at most 30 of the 50 edits per minute


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_tasks_that_end_within_the_edit_interval_share_one_unedited_summary(
    harness, start_bot, fake_model
):
    harness.delays = replace(harness.delays, between_message_edits=3600)
    await start_bot()
    conversation = await harness.start_conversation(start_task(block_model("a")) * 3)
    await harness.slack.wait_until(lambda: len(harness.list_task_cards()) == 3)
    fake_model.release("a")
    await harness.slack.wait_until(lambda: "".join(conversation.texts).count("Report:") == 3)
    await harness.stop()  # which ends the interval
    assert (conversation.summary.text, conversation.summary.edit_count) == ("Tasks: finished", 0)


async def test_request_has_priority_over_pending_task_cards(harness, start_bot, fake_model):
    harness.delays = DEFAULT_DELAYS
    await start_bot()
    harness.slack.rate_limits = True
    conversation = await harness.start_conversation(
        start_task(block_model("a")) * 24 + start_task(block_model("b") + call_tool("deploy", target="prod"))
    )
    await conversation.wait_for_reply("Did")
    before = len(harness.list_task_cards())
    fake_model.release("b")
    await conversation.wait_for_reply("asks to run")
    assert len(harness.list_task_cards()) - before <= 5  # at most one burst of the about 20 pending cards
