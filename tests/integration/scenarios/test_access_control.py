"""Guest restrictions, allow lists and the per-user rate limit."""

import re

import pytest

from tests.integration.scenarios.support import run_tasks_command
from tests.support.fake_model import block_model, call_tool, start_task


@pytest.mark.parametrize("kind", ["guest", "external"])
async def test_guests_and_external_users_get_one_ephemeral_denial(harness, start_bot, kind):
    bot = harness
    await start_bot(settings={"allowed_channels": bot.channel})  # an external user makes it a shared channel
    restricted_user = bot.slack.add_user("Eve", **{kind: True})
    await bot.start_conversation("hello", user=restricted_user)
    await bot.wait_for_ephemeral(restricted_user, "only for full members")
    conversation = await bot.start_conversation(start_task(block_model("a")))
    task = await bot.wait_for_task()
    await conversation.send_message(call_tool("note", text="evil"), user=restricted_user, mention=True)
    await task.send_message("stop", user=restricted_user)
    await conversation.send_message("well?", mention=True)
    await conversation.wait_for_reply("Heard: well?")
    await bot.wait_until_ingested()
    assert len(bot.slack.ephemerals) == 1
    assert re.search(
        f'<overheard from="Eve" id="{restricted_user}" .* note="may not instruct you">', bot.model.history
    )
    await bot.slack.click_button(restricted_user, task.root, "Cancel")
    assert "running" in (await run_tasks_command(bot)).content


async def test_allow_lists_restrict_users_and_channels(harness, start_bot):
    await start_bot(settings={"allowed_users": harness.ann, "allowed_channels": harness.channel})
    await harness.start_conversation("hello", user=harness.bob)
    await harness.wait_for_ephemeral(harness.bob, "not on the list")
    assert "not on the list" in (await run_tasks_command(harness, user=harness.bob)).content
    await harness.start_conversation("hello", channel=harness.slack.open_dm(harness.ann))
    await harness.wait_for_ephemeral(harness.ann, "not switched on here")
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard")
    assert len(harness.model.prompts) == 1


async def test_rate_limit_applies_per_user(harness, start_bot):
    await start_bot(settings={"messages_per_minute": 3})
    for number in range(12):
        await harness.start_conversation(f"flood {number}", user=harness.bob)
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard: hello")
    await harness.wait_for_ephemeral(harness.bob, "faster than I take them")
    await harness.wait_until_idle()
    assert len(harness.model.prompts) <= 5
    assert len(harness.slack.ephemerals) == 1
