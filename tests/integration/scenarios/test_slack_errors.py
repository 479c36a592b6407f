"""An error from Slack is logged with its cause, and affects only its own message or channel."""

import pytest

from tests.support.fake_model import block_model, start_task

pytestmark = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


async def test_not_authorized_in_one_channel_leaves_the_status_working_in_the_others(bot, fake_model):
    slack, other_channel = bot.slack, bot.slack.add_channel("other")

    async def wait_for_status(conversation, status):
        await slack.wait_until(lambda: slack.statuses.get((conversation.channel, conversation.ts)) == status)

    earlier = await bot.start_conversation(block_model("earlier"))
    await wait_for_status(earlier, "processing")
    slack.inject_failure("agents.sessions.setStatus", "not_authorized", times=None, channel=other_channel)
    refused = await bot.start_conversation(block_model("refused"), channel=other_channel)
    await slack.wait_until(lambda: refused.root.reactions == ["eyes"])

    fake_model.release("earlier")
    await wait_for_status(earlier, "active")
    later = await bot.start_conversation(block_model("later"))
    await wait_for_status(later, "processing")


@pytest.mark.parametrize("code", ["update_failed", "external_channel_migrating"])
async def test_last_edit_of_a_card_is_retried_and_delays_no_other_channel(bot, fake_model, code):
    other_channel = bot.slack.add_channel("other")
    await bot.start_conversation(start_task(block_model("first")))
    await bot.start_conversation(start_task(block_model("second")), channel=other_channel)
    task, other_task = await bot.wait_for_task(), await bot.wait_for_task(channel=other_channel)
    await fake_model.wait_until_blocked("first")
    await bot.wait_until_delivered()

    bot.slack.inject_failure("chat.update", code, times=None, channel=bot.channel)
    fake_model.release("first")
    await bot.slack.wait_until(
        lambda: any(call.error == code and "success" in call.args["text"] for call in bot.slack.calls)
    )
    fake_model.release("second")
    await other_task.wait_for_card_text("success")
    bot.slack.clear_failures()
    await task.wait_for_card_text("success")


async def test_invalid_blocks_logs_the_pointer_and_not_the_text(bot, caplog):
    bot.slack.unsupported_block_types = {"actions"}
    await bot.start_conversation(start_task(block_model("slow") + "confidential"))
    await bot.slack.wait_until(lambda: "invalid_blocks" in caplog.text)
    assert (
        f"chat.postMessage failed in {bot.channel}: invalid_blocks (unsupported type: actions" in caplog.text
    )
    assert "[json-pointer:/blocks/2/type]" in caplog.text
    assert "confidential" not in caplog.text


async def test_edit_with_rejected_blocks_is_sent_as_plain_text(bot, fake_model):
    await bot.start_conversation(start_task(block_model("slow")))
    task = await bot.wait_for_task()
    await bot.wait_until_delivered()
    bot.slack.unsupported_block_types = {"section"}
    fake_model.release("slow")
    await task.wait_for_card_text("success")
    assert [block["type"] for block in task.root.blocks] == ["rich_text", "actions"]


async def test_missing_scope_and_warnings_are_logged_once(bot, caplog):
    bot.slack.events.discard("agent_session_stopped")
    conversations = [await bot.start_conversation(block_model("slow")) for _ in range(2)]
    await bot.slack.wait_until(lambda: len(bot.slack.statuses) == len(conversations))

    bot.slack.agent_features = False
    bot.slack.scopes.discard("reactions:write")
    await bot.start_conversation(block_model("slow"))
    await bot.slack.wait_until(lambda: "missing_scope (needs the scope reactions:write)" in caplog.text)
    assert caplog.text.count("warning: missing_agent_session_stopped_event_subscription") == 1
