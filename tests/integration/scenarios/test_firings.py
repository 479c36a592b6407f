"""Conversations that start with nobody typing."""

from dataclasses import replace

import pytest

from agents.api import FiringSpec, delete_delivered_events, find_firing, list_pending_events, start_firing
from tests.support.fake_model import call_tool, start_task
from tests.support.harness import ThreadClient

only_default_setup = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
BURST_SIZE = 4


async def fire_trigger(bot, firing_id, prompt, owner=None):
    spec = FiringSpec(id=firing_id, kind="webhook", name="ci", owner_id=owner or bot.ann, prompt=prompt)
    return await bot.database.write(start_firing, spec, bot.channel)


async def wait_for_status(bot, firing_id, status):
    await bot.wait_until(lambda transaction: find_firing(transaction, firing_id).status == status)
    await bot.wait_until_idle()
    return await bot.database.read(find_firing, firing_id)


async def test_a_firing_opens_a_slack_thread_only_when_it_has_something_to_say(bot):
    await fire_trigger(bot, "1", call_tool("no_reply", reason="All green"))
    assert (await wait_for_status(bot, "1", "silent")).detail == "All green"
    assert bot.slack.list_messages(bot.channel) == []

    assert await fire_trigger(bot, "2", "The build broke")
    assert await fire_trigger(bot, "2", "The build broke") is None
    await wait_for_status(bot, "2", "answered")
    [root] = bot.slack.list_messages(bot.channel)
    assert "Heard: The build broke" in root.content
    conversation = ThreadClient(bot.slack, root, bot.ann)
    await conversation.send_message(call_tool("no_reply", reason="Nothing"))
    await conversation.wait_for_reply("A person wrote to you")
    assert "The build broke" in bot.model.history


async def test_a_firing_can_delegate_and_ask_for_approval(bot, fake_model):
    await fire_trigger(bot, "1", start_task(call_tool("deploy", target="prod")))
    await bot.wait_for_task("waiting")
    await bot.wait_until_idle()
    conversation = ThreadClient(bot.slack, bot.slack.list_messages(bot.channel)[0], bot.ann)
    assert (await bot.database.read(find_firing, "1")).status == "running"
    await conversation.send_message("approve")
    await conversation.wait_for_reply("Report: Did: deployed prod")
    await wait_for_status(bot, "1", "answered")
    assert fake_model.executed == ["prod"]


async def test_no_model_runs_for_an_owner_without_access(harness, start_bot):
    await start_bot(settings={"allowed_users": harness.ann})
    for firing_id in "12":
        await fire_trigger(harness, firing_id, "Deploy", owner=harness.bob)
        await wait_for_status(harness, firing_id, "denied")
    assert harness.model.prompts == []
    assert harness.slack.list_messages(harness.channel) == []
    [notice] = harness.slack.list_messages(harness.slack.open_dm(harness.bob))
    assert "I did not run your trigger `ci`" in notice.content


@only_default_setup
async def test_a_burst_holds_back_no_person_or_alert_and_survives_a_restart(harness, start_bot):
    def start_burst(transaction):
        for index in range(BURST_SIZE):
            spec = FiringSpec(
                id=f"s{index}", kind="schedule", name="s", owner_id=harness.ann, prompt="Digest"
            )
            start_firing(transaction, spec, harness.channel)

    def count_pending(transaction):
        return sum(find_firing(transaction, f"s{index}").status == "pending" for index in range(BURST_SIZE))

    def count_digests():
        return sum(
            "Heard: Digest" in message.content for message in harness.slack.list_messages(harness.channel)
        )

    harness.delays = replace(harness.delays, between_firings=3600)
    trigger = {"type": "schedule", "name": "s", "channel": harness.channel, "owner": harness.ann}
    await start_bot(triggers=[trigger | {"cron": "@yearly", "prompt": "Digest"}])
    await harness.database.write(start_burst)
    await fire_trigger(harness, "alert", "The build broke")
    await (await harness.start_conversation("Hello")).wait_for_reply("Heard: Hello")
    await harness.wait_until(lambda transaction: find_firing(transaction, "alert").status == "answered")
    await harness.slack.wait_until(count_digests)
    assert await harness.database.read(count_pending) == BURST_SIZE - 1
    harness.delays = replace(harness.delays, between_firings=0)
    await harness.restart()
    await harness.wait_until_idle()
    assert count_digests() == BURST_SIZE


@only_default_setup
async def test_an_answer_after_a_crash_finds_the_root_that_another_event_posted(bot):
    def replace_events_with_answer(transaction):
        delete_delivered_events(transaction, list_pending_events(transaction, conversation.id))
        transaction.add_outbox_event(conversation.id, "answer", "All done")

    root_post = bot.slack.block_call("chat.postMessage", stored=True)
    conversation = await fire_trigger(bot, "1", call_tool("deploy", target="prod"))
    await root_post.wait_until_blocked()
    await bot.database.write(replace_events_with_answer)
    await bot.restart()
    root_post()
    await bot.wait_until_idle()
    [root] = bot.slack.list_messages(bot.channel)
    assert ThreadClient(bot.slack, root, bot.ann).count_replies("All done") == 1
