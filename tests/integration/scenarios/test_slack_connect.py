"""The bot says nothing in a channel shared with another organisation, unless ALLOWED_CHANNELS names it."""

import pytest

from agents.core.notifications import ChannelShared
from tests.integration.scenarios.support import run_tasks_command
from tests.support.fake_model import call_tool, start_task

DENIAL = "shared with another organisation"


@pytest.fixture
def storage_settings():
    """Use SQLite only: these tests do not depend on the database."""
    return {}


def list_bot_posts(harness):
    """Return the content of each message by the bot in the default channel, by its `ts`."""
    messages = harness.slack.channels[harness.channel].by_ts.values()
    return {message.ts: message.content for message in messages if message.user == harness.slack.bot_user_id}


async def test_shared_channel_is_declined_privately_unless_it_is_allowed(harness, start_bot):
    await harness.slack.share_channel(harness.channel, deliver=False)
    await start_bot()
    assert DENIAL in (await run_tasks_command(harness)).content
    harness.slack.ephemerals.clear()
    for _ in range(2):
        await harness.start_conversation("hello")
        await harness.wait_for_ephemeral(harness.ann, DENIAL)
        harness.slack.ephemerals.clear()
    await harness.wait_until_idle()
    assert (list_bot_posts(harness), harness.model.prompts) == ({}, [])

    await harness.restart(allowed_channels=harness.channel)
    await (await harness.start_conversation("hello")).wait_for_reply("Heard: hello")


async def test_work_moves_to_a_direct_message_while_its_channel_is_shared(bot, fake_model):
    conversation = await bot.start_conversation(start_task(call_tool("wait", name="payroll")))
    task = await bot.wait_for_task()
    await fake_model.wait_until_blocked("payroll")
    await bot.wait_until_delivered()
    await bot.slack.share_channel(bot.channel)
    await bot.slack.click_button(bot.ann, task.root, "Cancel")
    await bot.wait_for_ephemeral(bot.ann, DENIAL)
    await conversation.send_message(call_tool("note", text="reply"))
    await bot.wait_until_ingested()
    await bot.wait_until_delivered()
    earlier_posts = list_bot_posts(bot)

    fake_model.release("payroll")
    dm = bot.slack.open_dm(bot.ann)
    await bot.slack.wait_until(
        lambda: any("waited for payroll" in m.content for m in bot.slack.list_messages(dm))
    )
    await bot.wait_until_idle()
    assert list_bot_posts(bot) == earlier_posts
    assert "waited" not in "".join(earlier_posts.values())
    assert fake_model.executed == ["payroll"]

    bot.slack.unshare_channel(bot.channel)
    await (await bot.start_conversation("again")).wait_for_reply("Heard: again")


async def test_channel_shared_during_downtime_gets_no_request_or_file(bot, fake_model):
    await bot.start_conversation(
        call_tool("deploy", target="payroll") + call_tool("share_file", path="/workspace/a.csv") + "?turn\n",
        files=[("a.csv", b"ann,185000")],
    )
    await fake_model.wait_until_blocked("turn")
    await bot.stop()
    await bot.slack.share_channel(bot.channel, deliver=False)
    fake_model.release("turn")
    await bot.start_service()
    dm = bot.slack.open_dm(bot.ann)
    request = await bot.slack.wait_until(
        lambda: next((m for m in bot.slack.list_messages(dm) if m.buttons), None)
    )
    await bot.slack.click_button(bot.ann, request, "Approve")
    await bot.slack.wait_until(lambda: any(message.files for message in bot.slack.list_messages(dm)))
    await bot.wait_until_idle()
    assert (list_bot_posts(bot), fake_model.executed) == ({}, ["payroll"])


async def test_reply_in_an_ordinary_channel_needs_no_channel_lookup(bot):
    conversation = await bot.start_conversation("first")
    await conversation.wait_for_reply("Heard: first")
    await bot.wait_until_idle()
    await bot.restart()  # which empties every cache
    bot.slack.calls.clear()
    await conversation.send_message("second")
    await conversation.wait_for_reply("Heard: second")
    assert "conversations.info" not in [call.method for call in bot.slack.calls]


async def test_process_that_posts_learns_of_sharing_from_another_process(bot, fake_model):
    await bot.start_conversation("?turn\npayroll")
    await fake_model.wait_until_blocked("turn")
    await bot.slack.share_channel(bot.channel, deliver=False)
    bot.database.publish_notifications([ChannelShared(bot.channel)])
    fake_model.release("turn")
    await bot.wait_until_idle()
    assert list_bot_posts(bot) == {}
    assert "payroll" in bot.slack.list_messages(bot.slack.open_dm(bot.ann))[0].content
