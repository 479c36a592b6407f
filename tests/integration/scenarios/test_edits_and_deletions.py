"""An edit or a deletion reaches the model, and every copy of the message."""

import pytest
from sqlalchemy import select

from agents.db.files import list_files, read_file
from agents.db.schema import threads
from tests.integration.scenarios.support import DEPLOY, start_task_with_request
from tests.support.fake_model import WORKER, block_model, call_tool, start_task
from tests.support.harness import RecordingModel

on_sqlite = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


@pytest.fixture
async def quiet_bot(harness):
    """Its model quotes nothing, so any text in a prompt is one of our own copies."""
    await harness.start(lambda prompt: "Noted.")
    return harness


def mention(bot, text):
    return f"<@{bot.slack.bot_user_id}> {text}"


async def read_files(bot, conversation):
    def read_contents(transaction):
        conversation_id = f"{conversation.channel}:{conversation.ts}"
        paths = list_files(transaction, conversation_id, "/")
        return {path: read_file(transaction, conversation_id, path) for path in paths}

    return await bot.database.read(read_contents)


async def test_edit_that_adds_the_mention_is_answered_once(bot):
    slack = bot.slack
    root = await slack.post_message(bot.ann, bot.channel, "who is on call?")
    await slack.post_message(bot.ann, bot.channel, "stop", thread=root)
    for text in (
        mention(bot, "who is on call?"),
        "who is on call today?",
        mention(bot, "who is on call now?"),
    ):
        await slack.edit_message(root, text)
        await bot.wait_until_idle()
    await slack.redeliver_events(root)
    await bot.wait_until_idle()
    assert [reply.content for reply in slack.list_messages(bot.channel, root)] == [
        "stop",
        "Heard: who is on call?",
    ]
    assert "]: stop" in bot.model.history

    aside = await slack.post_message(bot.bob, bot.channel, "and tomorrow?", thread=root)
    await bot.wait_until_idle()
    await slack.edit_message(aside, mention(bot, "and tomorrow?"))
    await bot.wait_until_idle()
    assert len(bot.model.prompts) == 2
    assert "and tomorrow?" in slack.list_messages(bot.channel, root)[-1].content


async def test_unread_message_is_read_as_edited_or_not_at_all(bot, fake_model):
    conversation = await bot.start_conversation(call_tool("wait", name="busy"))
    await fake_model.wait_until_blocked("busy")
    edited = await conversation.send_message("refund 900", files=[("order.txt", b"ZX")])
    deleted = await conversation.send_message(call_tool("note", text="mistake"))
    await bot.wait_until_ingested()
    await bot.slack.edit_message(edited, "refund 90 euros")
    await bot.slack.delete_message(deleted)
    await bot.wait_until_ingested()
    fake_model.release("busy")
    answer = await conversation.wait_for_reply("refund 90 euros")
    await bot.wait_until_idle()
    assert "[Attached: /workspace/order.txt]" in answer.content
    assert "refund 900" not in bot.model.history and "mistake" not in bot.model.history
    assert fake_model.executed == ["busy"]


async def test_change_that_overtakes_its_message_wins(quiet_bot):
    bot, slack = quiet_bot, quiet_bot.slack
    edited = await bot.start_conversation("refund 900", deliver=False)
    deleted = await bot.start_conversation("mistake", deliver=False)
    await slack.edit_message(edited.root, mention(bot, "refund 90 euros"))
    await slack.delete_message(deleted.root)
    await slack.redeliver_events(edited.root)
    await slack.redeliver_events(deleted.root)
    await bot.wait_until_idle()
    assert len(bot.model.prompts) == 1
    assert "refund 90 euros" in bot.model.history and "refund 900" not in bot.model.history


@on_sqlite
async def test_deleting_the_only_input_of_a_queued_turn_cancels_the_turn(harness, start_bot, fake_model):
    await start_bot(settings={"worker_conversations": 1})
    await harness.start_conversation(block_model("busy"))
    await fake_model.wait_until_blocked("busy")
    queued = await harness.start_conversation(call_tool("note", text="mistake"))
    await harness.wait_until_ingested()
    await harness.slack.delete_message(queued.root)
    fake_model.release("busy")
    await harness.wait_until_idle()
    assert (len(harness.model.prompts), fake_model.executed) == (1, [])


async def test_model_is_told_of_an_edit_and_a_deletion_erases_every_version(quiet_bot):
    bot, slack = quiet_bot, quiet_bot.slack
    conversation = await bot.start_conversation("refund 900")
    await conversation.wait_for_reply("Noted")
    await slack.unfurl_link(conversation.root, "https://example.com", "Example")
    await slack.edit_message(conversation.root, mention(bot, "refund 90 euros"))
    reply = await conversation.send_message("my salary is 61000")
    await conversation.wait_for_reply("Noted", occurrence=2)
    await slack.edit_message(reply, "my salary is 62000")
    await conversation.send_message("anything else?")
    await conversation.wait_for_reply("Noted", occurrence=3)
    assert bot.model.history.count('edited="replaces its earlier text"') == 2
    assert all(text in bot.model.history for text in ("refund 90 euros", "61000", "62000"))

    await slack.delete_message(reply)
    await conversation.send_message("go on")
    await conversation.wait_for_reply("Noted", occurrence=4)
    history = bot.model.history
    assert "salary" not in history and "A message was deleted" in history and "refund 90 euros" in history
    await conversation.send_message("and on")
    await conversation.wait_for_reply("Noted", occurrence=5)
    assert bot.model.history.startswith(history)
    assert len(bot.model.prompts) == 5


@on_sqlite
async def test_deleted_message_leaves_the_thread_so_far(quiet_bot):
    bot, slack = quiet_bot, quiet_bot.slack
    root = await slack.post_message(bot.bob, bot.channel, "incident\nstarted")
    deleted = await slack.post_message(bot.bob, bot.channel, "door code\n4471", thread=root)
    await slack.post_message(bot.bob, bot.channel, "resolved", thread=root)
    await slack.post_message(bot.ann, bot.channel, mention(bot, "summarise"), thread=root)
    await bot.wait_until_idle()
    assert "door code" in bot.model.history
    await slack.delete_message(deleted)
    await slack.post_message(bot.ann, bot.channel, mention(bot, "again"), thread=root)
    await bot.wait_until_idle()
    assert "door code" not in bot.model.history and "  4471" not in bot.model.history
    assert "started\n[This message was deleted.]\nBob" in bot.model.history


async def test_dm_changes_reach_the_recent_exchange_and_the_title(quiet_bot):
    bot, slack = quiet_bot, quiet_bot.slack
    dm = slack.open_dm(bot.ann)
    conversations = []
    for text in ("my salary is 61000", "order ZX-1"):
        conversations.append(await bot.start_conversation(text, channel=dm))
        await bot.wait_until_idle()
    deleted, edited = conversations
    assert "salary" in bot.model.history
    for conversation in conversations:  # answers this fast create no agent session
        slack.statuses[dm, conversation.ts] = "active"
    await slack.delete_message(deleted.root)
    await slack.edit_message(edited.root, "order ZX-2")
    await edited.send_message("when does it ship?")
    await edited.wait_for_reply("Noted", occurrence=2)
    assert "salary" not in bot.model.history

    await (await bot.start_conversation("thanks", channel=dm)).wait_for_reply("Noted")
    assert "ZX-2" in bot.model.history
    assert "salary" not in bot.model.history and "ZX-1" not in bot.model.history
    rows = await bot.database.read(lambda transaction: transaction.fetch_all(select(threads.c.description)))
    assert {row.description for row in rows} == {"Conversation", "order ZX-2", "thanks"}
    await slack.wait_until(
        lambda: (
            [slack.session_titles.get((dm, c.ts)) for c in conversations] == ["Conversation", "order ZX-2"]
        )
    )


@on_sqlite
async def test_deleted_message_leaves_a_forked_task(harness, start_bot, fake_model):
    await start_bot(subagents=[WORKER | {"mode": "fork"}])
    conversation = await harness.start_conversation("hello")
    await conversation.wait_for_reply("Heard: hello")
    deleted = await conversation.send_message("my salary is 61000", user=harness.bob)
    await conversation.send_message(start_task(call_tool("wait", name="work")), mention=True)
    await fake_model.wait_until_blocked("work")
    await conversation.wait_for_reply("task_id")
    assert sum("salary" in str(prompt.messages) for prompt in harness.model.prompts) == 3
    await harness.slack.delete_message(deleted)
    harness.model.prompts.clear()
    fake_model.release("work")
    await conversation.wait_for_reply("Report:")
    assert ["salary" in str(prompt.messages) for prompt in harness.model.prompts] == [False, False]


@on_sqlite
async def test_edit_never_decides_a_request(bot, fake_model):
    conversation = await bot.start_conversation(DEPLOY)
    await conversation.wait_for_reply("asks to run")
    reply = await conversation.send_message("what is this for?")
    for text in ("yes", "approve", mention(bot, "approve"), "reject", "stop"):
        await bot.slack.edit_message(reply, text)
        await bot.wait_until_idle()
    late_reply = await conversation.send_message("hmm", deliver=False)
    await bot.slack.edit_message(late_reply, "approve")
    await bot.wait_for_ephemeral(bot.ann, "cannot answer my request")
    await bot.wait_until_idle()
    assert fake_model.executed == []
    await conversation.send_message("approve")
    await conversation.wait_for_reply("deployed prod")


@on_sqlite
async def test_deleted_message_leaves_every_summary_and_its_file(harness):
    summaries = []

    def script(prompt):
        if "about to be replaced by a summary" not in prompt.messages[-1].text:
            return "Noted."
        facts = [fact for fact in ("ZX-4471", "salary") if fact in str(prompt.messages)]
        summaries.append(f"They mentioned {facts}.")
        return summaries[-1]

    await harness.start(RecordingModel(script, profile={"max_input_tokens": 8000}))
    conversation = await harness.start_conversation("my order is ZX-4471")
    await conversation.wait_for_reply("Noted")

    async def exchange_message(text):
        reply_count = conversation.count_replies("Noted")
        message = await conversation.send_message(text)
        await conversation.wait_for_reply("Noted", reply_count + 1)
        return message

    deleted = await exchange_message("my salary is 61000")
    while len(await read_files(harness, conversation)) < 2:
        await exchange_message("filler " * 600)
    assert "They mentioned ['ZX-4471', 'salary']" in harness.model.history

    await harness.slack.delete_message(deleted)
    harness.model.prompts.clear()
    await exchange_message("go on")
    history, summary_count = harness.model.history, len(summaries)
    assert "They mentioned ['ZX-4471']" in history
    assert "salary" not in str([[message.text for message in p.messages] for p in harness.model.prompts])
    archived_text = b"".join((await read_files(harness, conversation)).values())
    assert b"ZX-4471" in archived_text and b"salary" not in archived_text
    await exchange_message("and on")
    assert harness.model.history.startswith(history) and len(summaries) == summary_count


async def test_deleted_message_takes_its_own_attachments_with_it(quiet_bot):
    bot, slack = quiet_bot, quiet_bot.slack
    root = await slack.post_message(bot.bob, bot.channel, "the plan", files=[("plan.txt", b"plan")])
    earlier = await slack.post_message(bot.bob, bot.channel, "oops", thread=root, files=[("pay.txt", b"1")])
    own = await slack.post_message(
        bot.ann, bot.channel, mention(bot, "summarise"), thread=root, files=[("own.txt", b"2")]
    )
    await bot.wait_until_idle()
    await slack.delete_message(own)
    await bot.wait_until_idle()
    assert list(await read_files(bot, root)) == ["/workspace/pay.txt", "/workspace/plan.txt"]
    await slack.delete_message(earlier)
    await bot.wait_until_idle()
    assert list(await read_files(bot, root)) == ["/workspace/plan.txt"]

    dm = slack.open_dm(bot.ann)
    first = await bot.start_conversation("my pay", channel=dm, files=[("pay.txt", b"1")])
    await first.wait_for_reply("Noted")
    second = await bot.start_conversation("is it right?", channel=dm)
    await second.wait_for_reply("Noted")
    assert list(await read_files(bot, second)) == ["/workspace/pay.txt"]
    await slack.delete_message(first.root)
    await bot.wait_until_idle()
    assert await read_files(bot, first) == await read_files(bot, second) == {}


async def test_deleted_reason_or_answer_leaves_the_tool_result_and_the_request(bot):
    conversation, task, *copies = await start_task_with_request(bot)
    reason = await conversation.send_message("reject: my salary is secret")
    await conversation.wait_for_reply("Report")
    await task.send_message(call_tool("ask_user", question="Which door?"))
    await task.wait_for_reply("has a question")
    answer = await task.send_message("the code is secret")
    await conversation.wait_for_reply("Report", occurrence=2)
    for message in (reason, answer):
        await bot.slack.delete_message(message)
    await task.send_message("go on")
    await conversation.wait_for_reply("Report", occurrence=3)
    prompt = next(prompt for prompt in bot.model.prompts if "go on" in prompt.messages[-1].text)
    assert [message.text for message in prompt.messages if message.type == "tool"] == [
        "A person rejected this call, so it did not run. They said: [This message was deleted.]",
        "They answered: [This message was deleted.]",
    ]
    await bot.slack.wait_until(lambda: all("salary" not in copy.content for copy in copies))
