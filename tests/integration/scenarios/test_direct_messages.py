"""A DM is one running conversation to its user, and a person's tasks are visible across a channel."""

import pytest

from bot.ingest.dm_context import MAX_CONTEXT_LENGTH
from tests.support.fake_model import block_model, call_tool, start_task

sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


@pytest.fixture
def send_dm(bot):
    """Return a function that sends an unthreaded DM, as Ann by default."""

    async def send_unthreaded(text, user=bot.ann, **options):
        return await bot.start_conversation(text, user=user, channel=bot.slack.open_dm(user), **options)

    return send_unthreaded


async def test_unthreaded_follow_up_knows_the_recent_exchange_and_its_files(bot, send_dm):
    await (await send_dm("my PIN is 1234", user=bot.bob)).wait_for_reply("Heard")
    first = await send_dm("my order is ZX-4471", files=[("order.txt", b"3 lamps")])
    await first.wait_for_reply("Heard")
    await first.send_message("it is a gift")
    await first.wait_for_reply("Heard: it is a gift")
    follow_up = await send_dm(
        "when does it ship?\n" + call_tool("read_file", file_path="/workspace/order.txt")
    )
    await follow_up.wait_for_reply("3 lamps")
    context, question = bot.model.prompts[-2].messages
    assert context.text.startswith('<overheard from="this DM so far">\nAnn [')
    assert "]: my order is ZX-4471\n" in context.text
    assert context.text.endswith("]: it is a gift\nYou: Heard: it is a gift\n</overheard>")
    assert "when does it ship?" in question.text
    assert "1234" not in bot.model.history
    assert not [call for call in bot.slack.calls if call.method == "conversations.history"]

    await (await send_dm("something newer")).wait_for_reply("Heard")
    await follow_up.send_message("thanks")
    await follow_up.wait_for_reply("Heard: thanks")
    assert bot.model.prompts[-1].messages[0].text == context.text  # saved, so the prefix never changes


@sqlite_only
async def test_context_is_bounded_and_keeps_the_newest_messages(bot, send_dm):
    for number in range(3):
        await (await send_dm(f"start{number} {'x ' * 3_500}end{number}")).wait_for_reply(f"end{number}")
    await (await send_dm("and now?")).wait_for_reply("Heard: and now?")
    context = bot.model.prompts[-1].messages[0].text
    assert len(context) < MAX_CONTEXT_LENGTH + 100
    assert "start2" in context
    assert "end2" in context
    assert "start0" not in context


async def test_unthreaded_message_waits_for_a_slower_earlier_one(bot, send_dm):
    blocked_call = bot.slack.block_call("users.info")
    await send_dm(f"my colleague is <@{bot.bob}>", files=[("order.txt", b"3 lamps")])
    await blocked_call.wait_until_blocked()
    follow_up = await send_dm("who is my colleague?")
    blocked_call()
    await follow_up.wait_for_reply("Heard: who is my colleague?")
    prompt = next(prompt for prompt in bot.model.prompts if "who is my" in prompt.text)
    assert "my colleague is" in prompt.messages[0].text


async def test_unthreaded_stop_reaches_the_work_in_progress_or_asks_which(bot, send_dm, fake_model):
    await send_dm(call_tool("wait", name="theirs"), user=bot.bob)
    await send_dm("stop")
    await bot.wait_for_ephemeral(bot.ann, "not working on anything")
    conversation = await send_dm(start_task(block_model("slow")))
    await conversation.wait_for_reply("task_id")
    task = await bot.wait_for_task(channel=conversation.channel)
    second = await send_dm(call_tool("wait", name="never"))
    await fake_model.wait_until_blocked("never")
    await send_dm("stop")
    choices = await bot.wait_for_ephemeral(bot.ann, "Which one should I stop?")
    assert choices.buttons == ["Stop", "Stop"]
    assert fake_model.cancelled == []
    await bot.slack.click_button(bot.ann, choices, "Stop", nth=1)
    await second.wait_for_reply("Stopped")
    await send_dm("please stop")
    await task.wait_for_card_text("cancelled")
    await bot.wait_for_ephemeral(bot.ann, f"Task {task.id}")
    await bot.slack.wait_until(lambda: sorted(fake_model.cancelled) == ["never", "slow"])


async def test_unthreaded_approve_reaches_the_open_request_or_asks_which(bot, send_dm, fake_model):
    first = await send_dm(start_task(call_tool("deploy", target="one")))
    await first.wait_for_reply("asks to run")
    await first.wait_for_reply("task_id")
    second = await send_dm(call_tool("deploy", target="two"))
    await second.wait_for_reply("asks to run")
    await send_dm("approve")
    choices = await bot.wait_for_ephemeral(bot.ann, "Which request do you mean?")
    assert "target: one" in choices.content
    assert "target: two" in choices.content
    assert fake_model.executed == []

    await send_dm("yes please")  # the request of `second` is the last thing that was said
    await second.wait_for_reply("deployed two")
    await (await send_dm("ok")).wait_for_reply("Heard: ok")
    await bot.wait_for_ephemeral(bot.ann, "Request 1 is still open")
    assert "A request to run deploy is waiting for their decision" in bot.model.history
    assert fake_model.executed == ["two"]
    await send_dm("approve")
    await first.wait_for_reply("Report: Did: deployed one")


async def test_orchestrator_sees_the_askers_tasks_in_this_channel_and_no_others(bot, send_dm, fake_model):
    origin = await bot.start_conversation(start_task(block_model("own") + "count the beans"))
    await bot.start_conversation(start_task(block_model("colleague")), user=bot.bob)
    private = await send_dm(start_task(block_model("private")))
    own_task, colleague_task = await bot.wait_for_task("?own"), await bot.wait_for_task("?colleague")
    private_task = await bot.wait_for_task("?private", channel=private.channel)
    await fake_model.wait_until_blocked("own")

    conversation = await bot.start_conversation("How is it going?\n" + call_tool("list_async_tasks"))
    await conversation.wait_for_reply(f"{own_task.id} (worker, running, from another thread): ?own count")
    prompt = next(prompt for prompt in bot.model.prompts if "How is it going?" in prompt.text)
    assert f"{own_task.id} (worker, running, from another thread)" in prompt.context
    for task in (colleague_task, private_task):
        assert task.id not in prompt.context + conversation.texts[0]
        await conversation.send_message(call_tool("check_async_task", task_id=task.id))
        await conversation.wait_for_reply(f"has no task {task.id}")
    await conversation.send_message(call_tool("cancel_async_task", task_id=own_task.id))
    await conversation.wait_for_reply("belongs to another thread")

    fake_model.release("own")
    await origin.wait_for_reply("Report")
    await conversation.send_message(call_tool("check_async_task", task_id=own_task.id))
    assert "count the beans" in (await conversation.wait_for_reply("status: success")).content
