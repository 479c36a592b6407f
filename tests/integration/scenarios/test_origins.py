"""Whether a turn is unattended depends on the messages that it has read, and not on those in its inbox."""

import pytest

from agents.api import FiringSpec, Transaction, find_firing, start_firing
from agents.db.threads import list_channel_threads_active_at
from tests.support.fake_model import block_model, call_tool, start_task

pytestmark = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
CREATE_REMINDER = call_tool("create_schedule", task="Stretch", in_minutes=60)


async def get_conversation_id(bot):
    threads = await bot.database.read(list_channel_threads_active_at, bot.channel, 0)
    return threads[0].conversation_id


async def fire_in_conversation(bot, prompt):
    """Return once the firing is in the inbox of the channel's only conversation."""
    spec = FiringSpec(id="1", kind="reaction", name="ticket", owner_id=bot.ann, prompt=prompt)
    await bot.database.write(start_firing, spec, bot.channel, await get_conversation_id(bot))
    await bot.wait_until(lambda transaction: find_firing(transaction, "1").status != "pending")


async def test_a_firing_that_arrives_during_a_persons_turn_leaves_it_attended(bot, fake_model):
    conversation = await bot.start_conversation(block_model("slow") + CREATE_REMINDER)
    await fake_model.wait_until_blocked("slow")
    await fire_in_conversation(bot, call_tool("no_reply", reason="Nothing"))
    fake_model.release("slow")
    await conversation.wait_for_reply("A person wrote to you")
    assert conversation.count_replies("asks to run") == 0


async def test_a_firing_ends_if_its_conversation_is_stopped_before_reading_it(bot, fake_model):
    conversation = await bot.start_conversation(block_model("slow"))
    await fake_model.wait_until_blocked("slow")
    await fire_in_conversation(bot, "Draft a ticket")
    await conversation.send_message("stop")
    await bot.wait_until(lambda transaction: find_firing(transaction, "1").status == "cancelled")


async def test_a_persons_unread_message_does_not_make_a_firings_turn_attended(bot, fake_model):
    conversation = await bot.start_conversation("Hello")
    await conversation.wait_for_reply("Heard: Hello")
    await fire_in_conversation(bot, block_model("slow") + CREATE_REMINDER)
    await fake_model.wait_until_blocked("slow")
    await conversation.send_message(call_tool("no_reply", reason="Nothing"))
    await bot.wait_until_ingested()
    fake_model.release("slow")
    request = await conversation.wait_for_reply("Nobody asked for this just now")
    await bot.slack.click_button(bot.ann, request, "Approve")
    await conversation.wait_for_reply("A person wrote to you")


async def test_the_result_of_a_persons_task_is_reported_in_an_attended_turn(bot, fake_model):
    conversation = await bot.start_conversation(start_task(block_model("slow")))
    await conversation.wait_for_reply("Did:")
    await fire_in_conversation(bot, "Draft a ticket")
    await conversation.wait_for_reply("Heard: Draft a ticket")
    conversation_id = await get_conversation_id(bot)
    assert (await bot.database.read(Transaction.get_thread, conversation_id)).is_unattended
    fake_model.release("slow")
    await conversation.wait_for_reply("Report:")
    assert not (await bot.database.read(Transaction.get_thread, conversation_id)).is_unattended
