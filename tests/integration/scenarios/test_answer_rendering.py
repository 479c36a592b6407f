"""Answers in Slack: markup, whom they notify, their length, and their files."""

import asyncio

import pytest

from agents.db import schema
from sidethread.fake_slack.message_text import walk_objects
from tests.support.fake_model import call_tool, start_task
from tests.support.harness import ThreadClient

TABLE = "| a | b |\n|---|---|\n| 1 | 2 |\n\n"
SHARE_FILE = call_tool("share_file", path="/workspace/a.txt")
# For tests of how text is rendered, which depends on neither the database nor the queue.
sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


def list_files(messages):
    return [(file.name, file.content) for message in messages for file in message.files]


def block_uploads(harness):
    harness.slack.inject_failure(
        "files.completeUploadExternal", "posting_to_channel_denied", times=None, channel=harness.channel
    )


async def wait_for_direct_upload(harness):
    channel_id = harness.slack.open_dm(harness.ann)
    return await harness.slack.wait_until(
        lambda: next((message for message in harness.slack.list_messages(channel_id) if message.files), None)
    )


@sqlite_only
async def test_markup_is_rendered_and_a_plain_mention_needs_no_history(harness):
    await harness.start(
        lambda prompt: f"**Disk:**81% billing/__init__.py <https://ci.example/7|logs> :tada: <@{harness.ann}>"
    )
    answer = await (await harness.start_conversation("go")).wait_for_reply("Disk")
    assert [node for node in walk_objects(answer.blocks[0]["elements"][0]["elements"]) if "type" in node] == [
        {"type": "text", "text": "Disk:", "style": {"bold": True}},
        {"type": "text", "text": "81% billing/__init__.py "},
        {"type": "link", "url": "https://ci.example/7", "text": "logs"},
        {"type": "text", "text": " "},
        {"type": "emoji", "name": "tada"},
        {"type": "text", "text": " "},
        {"type": "user", "user_id": harness.ann},
    ]
    assert "conversations.replies" not in {call.method for call in harness.slack.calls}


async def test_only_people_who_wrote_or_were_named_in_the_thread_are_notified(harness):
    slack = harness.slack
    named_id, other_id = slack.add_user("Carol"), slack.add_user("Dave")
    await harness.start(
        lambda prompt: f"Hi <@{harness.bob}> <@{named_id}> <@{other_id}> <!here> @channel <!subteam^S1|@ops>"
    )
    root = await slack.post_message(harness.bob, harness.channel, f"<@{named_id}> is on call")
    conversation = ThreadClient(slack, root, harness.ann)
    await conversation.send_message("tell them", mention=True)
    answer = await conversation.wait_for_reply("Hi")
    assert answer.mentions == sorted([harness.bob, named_id])
    assert answer.content.endswith("@Dave @here @channel @ops")

    slack.inject_failure("conversations.replies", "channel_not_found")
    await conversation.send_message("again", mention=True)
    answer = await conversation.wait_for_reply("Hi @Bob @Carol @Dave")
    assert answer.mentions == []


async def test_task_notifies_people_named_in_its_conversation(harness, start_bot):
    other_id = harness.slack.add_user("Dave")
    await start_bot()
    conversation = await harness.start_conversation(
        # JSON escapes, so that only the model's text has these mentions.
        start_task(f"Hi [@{harness.bob}> [@{other_id}> [!channel>").replace("[", r"\u003c")
        + f"for <@{harness.bob}>"
    )
    for thread in (await harness.wait_for_task(), conversation):
        message = await thread.wait_for_reply("@Dave @channel")
        assert message.mentions == [harness.bob]


@sqlite_only
async def test_streamed_answer_has_one_table_and_is_posted_anew_to_notify(harness):
    finish_event = asyncio.Event()

    async def stream_answer(prompt):
        yield f"<@{harness.ann}> <!here>\n\n{TABLE}{TABLE}"
        while not finish_event.is_set():
            yield "word "
            await asyncio.sleep(0.05)
        yield "FIN"

    await harness.start(stream_answer)
    conversation = await harness.start_conversation("go")
    [stream] = await harness.slack.wait_until(lambda: conversation.posts)
    assert stream.streaming and stream.mentions == []
    assert stream.content.replace("\u200b", "").startswith("@Ann @here")
    finish_event.set()
    await conversation.wait_for_reply("FIN")
    first, second = conversation.posts
    assert (first.mentions, first.edit_count) == ([harness.ann], 0)
    assert [[block["type"] for block in post.blocks].count("table") for post in (first, second)] == [1, 1]


@pytest.mark.parametrize(("heading", "file_count"), [("# Heading number {}\n", 0), ("# {}\n", 1)])
@sqlite_only
async def test_answer_that_is_all_headings_does_not_flood_the_thread(harness, heading, file_count):
    answer = "".join(map(heading.format, range(8000)))[: 39_000 if file_count else 20_000].strip()
    await harness.start(lambda prompt: answer)
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("0")
    await harness.wait_until_idle()
    await harness.slack.wait_until(lambda: len(list_files(conversation.posts)) == file_count)
    assert len(conversation.posts) <= 5
    assert list_files(conversation.posts) == [("answer.md", answer.encode())] * file_count


@sqlite_only
async def test_long_answer_is_cut_with_an_explanation_if_no_upload_works(harness):
    await harness.start(lambda prompt: "word " * 40_000)
    harness.slack.scopes.discard("files:write")
    conversation = await harness.start_conversation("go")
    assert "missing_scope" in (await conversation.wait_for_reply("Ask me for the rest")).content
    assert len(conversation.posts) == 11


async def test_long_answer_in_a_channel_that_blocks_uploads_is_explained_in_thread_and_dm(harness):
    await harness.start(lambda prompt: "word " * 10_000)
    block_uploads(harness)
    conversation = await harness.start_conversation("go")
    preview = await conversation.wait_for_reply("answer.md, which I could not share here")
    assert f"<@{harness.ann}> in a direct message" in preview.content
    assert f"<#{harness.channel}>" in (await wait_for_direct_upload(harness)).content


async def test_file_in_a_channel_that_blocks_uploads_is_explained_in_thread_and_dm(harness, start_bot):
    await start_bot()
    # The first refusal is lost, so the second must not be mistaken for a repeated share.
    harness.slack.inject_failure("files.completeUploadExternal", "disconnect")
    block_uploads(harness)
    conversation = await harness.start_conversation(SHARE_FILE, files=[("a.txt", b"one")])
    notice = await conversation.wait_for_reply("I could not share a.txt")
    assert f"<@{harness.ann}> in a direct message" in notice.content
    upload = await wait_for_direct_upload(harness)
    assert f"could not post this in its thread in <#{harness.channel}>" in upload.content
    assert list_files([upload]) == [("a.txt", b"one")]


async def test_task_file_that_the_channel_refuses_reaches_the_dm_once(harness, start_bot):
    await start_bot()
    block_uploads(harness)
    conversation = await harness.start_conversation(start_task(SHARE_FILE), files=[("a.txt", b"one")])
    for thread in (await harness.wait_for_task(), conversation):
        await thread.wait_for_reply(f"<@{harness.ann}> in a direct message")
    await wait_for_direct_upload(harness)
    await harness.wait_until_idle()
    assert list_files(harness.slack.list_messages(harness.slack.open_dm(harness.ann))) == [("a.txt", b"one")]


async def test_task_files_appear_once_with_each_report(bot):
    conversation = await bot.start_conversation(start_task(SHARE_FILE), files=[("a.txt", b"one")])
    await conversation.wait_for_reply("Report")
    task = await bot.wait_for_task()
    await task.send_message("anything else?")
    await conversation.wait_for_reply("Report", occurrence=2)
    await task.send_message(SHARE_FILE)
    await conversation.wait_for_reply("Report", occurrence=3)
    await bot.wait_until_idle()
    expected = [("a.txt", b"one")] * 2
    await bot.slack.wait_until(lambda: list_files(conversation.posts) == list_files(task.posts) == expected)
    rows = await bot.database.read(lambda transaction: transaction.fetch_all(schema.files.select()))
    assert [row.path for row in rows] == ["/workspace/a.txt"]


async def test_cancelled_task_keeps_no_copy_of_its_files(harness, start_bot):
    await start_bot()
    conversation = await harness.start_conversation(
        start_task(SHARE_FILE + call_tool("wait", name="slow")), files=[("a.txt", b"one")]
    )
    task = await harness.wait_for_task()
    await harness.slack.wait_until(lambda: list_files(task.posts))
    await task.send_message("stop")
    await conversation.wait_for_reply("cancelled")
    await harness.wait_until_idle()
    rows = await harness.database.read(lambda transaction: transaction.fetch_all(schema.files.select()))
    assert [row.path for row in rows] == ["/workspace/a.txt"]


async def test_report_has_at_most_ten_files_and_says_where_the_rest_are(harness, start_bot):
    await start_bot()
    files = [(f"{number}.txt", b"x") for number in range(11)]
    calls = "".join(call_tool("share_file", path=f"/workspace/{name}") for name, _ in files)
    conversation = await harness.start_conversation(start_task(calls), files=files)
    await conversation.wait_for_reply("shared 11 files. The rest are in its own thread")
    await conversation.wait_for_reply("Report")
    await harness.slack.wait_until(lambda: len(list_files(conversation.posts)) == 10)


async def test_long_request_stays_complete_in_a_channel_that_blocks_uploads(harness, start_bot):
    await start_bot()
    block_uploads(harness)
    conversation = await harness.start_conversation(call_tool("deploy", target="字" * 18_000 + "END"))
    request = await harness.slack.wait_until(lambda: next((m for m in conversation.posts if m.buttons), None))
    await harness.slack.click_button(harness.ann, request, "Approve")
    await harness.slack.wait_until(lambda: "Approved" in request.content)
    assert "END" in request.content


async def test_question_can_mention_a_person(harness, start_bot):
    await start_bot()
    question = call_tool("ask_user", question=f"Is it <@{harness.bob}>?").replace("<", r"\u003c")
    conversation = await harness.start_conversation(start_task(question))
    assert (await conversation.wait_for_reply("Is it @Bob?")).mentions == [harness.ann]
