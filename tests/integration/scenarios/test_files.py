"""File uploads from Slack, the file tools, and file sharing to Slack."""

import pytest

from agents.db import schema
from agents.db.files import list_files
from tests.support.fake_model import call_tool, start_task
from tests.support.harness import RecordingModel, ThreadClient
from tests.support.provider_scripts import build_png


def read_file(name):
    return call_tool("read_file", file_path=f"/workspace/{name}")


async def test_upload_is_readable_by_tasks_of_its_conversation_only(bot):
    conversation = await bot.start_conversation("hello")
    await conversation.send_message("here", files=[("sales.csv", b"\xef\xbb\xbfregion,total\r\nnorth,7\r\n")])
    await conversation.wait_for_reply("[Attached: /workspace/sales.csv]")
    await conversation.send_message(start_task(read_file("sales.csv")))
    await conversation.wait_for_reply("north,7")
    other_conversation = await bot.start_conversation(
        read_file("sales.csv") + call_tool("grep", pattern="north")
    )
    await other_conversation.wait_for_reply("not found")
    assert "north,7" not in bot.model.history


async def test_duplicate_and_traversal_file_names_get_distinct_workspace_paths(bot):
    conversation = await bot.start_conversation(
        "these", files=[("a.txt", b"one"), ("a.txt", b"two"), ("../../skills/x.md", b"three")]
    )
    reply_text = (await conversation.wait_for_reply("Attached")).content
    for path in ("/workspace/a.txt", "/workspace/a-2.txt", "/workspace/.._.._skills_x.md"):
        assert path in reply_text


async def test_first_mention_imports_files_from_the_thread_history(bot):
    root = await bot.slack.post_message(bot.bob, bot.channel, "the log", files=[("app.log", b"it crashed")])
    conversation = ThreadClient(bot.slack, root, bot.ann)
    await conversation.send_message(read_file("app.log"), mention=True)
    await conversation.wait_for_reply("it crashed")


@pytest.mark.parametrize("supports_images", [True, False])
async def test_image_is_sent_only_to_a_model_that_supports_images(harness, fake_model, supports_images):
    await harness.start(
        RecordingModel(
            fake_model, profile={"image_inputs": supports_images, "image_tool_message": supports_images}
        )
    )
    conversation = await harness.start_conversation(
        read_file("chart.png"), files=[("chart.png", build_png())]
    )
    await conversation.wait_for_reply("Did")
    block_types = [
        block["type"] for message in harness.model.prompts[-1].messages for block in message.content_blocks
    ]
    assert ("image" in block_types) == supports_images


async def test_file_tools_share_one_workspace(bot):
    conversation = await bot.start_conversation(
        call_tool("write_file", file_path="/workspace/out/plan.md", content="step one\n")
    )
    await conversation.wait_for_reply("Did")
    steps = [
        (
            call_tool("edit_file", file_path="/workspace/out/plan.md", old_string="one", new_string="two"),
            "replaced",
        ),
        (call_tool("ls", path="/workspace"), "/workspace/out/'"),
        (call_tool("glob", pattern="**/*.md"), "['/workspace/out/plan.md']"),
        (call_tool("grep", pattern="two", output_mode="content"), "step two"),
        (call_tool("share_file", path="/workspace/out/plan.md"), "Shared"),
        (call_tool("delete", file_path="/workspace/out"), "Deleted"),
        (call_tool("share_file", path="/workspace/out/plan.md"), "There is no file"),
    ]
    for step, expected in steps:
        await conversation.send_message(step)
        await conversation.wait_for_reply(expected)
    shared_files = await bot.slack.wait_until(
        lambda: [file for post in conversation.posts for file in post.files]
    )
    assert [(file.name, file.content) for file in shared_files] == [("plan.md", b"step two\n")]


async def test_file_is_shared_once_when_the_upload_response_is_lost(bot):
    bot.slack.inject_failure("files.completeUploadExternal", "disconnect", stored=True)
    conversation = await bot.start_conversation(
        call_tool("share_file", path="/workspace/a.txt"), files=[("a.txt", b"one")]
    )
    await conversation.wait_for_reply("Shared")
    await bot.slack.wait_until(lambda: any(post.files for post in conversation.posts))
    assert sum(len(post.files) for post in conversation.posts) == 1
    assert conversation.count_replies("could not") == 0


async def test_sign_in_page_is_not_stored_as_the_file(bot):
    bot.slack.sign_in_page = True
    conversation = await bot.start_conversation("look", files=[("data.csv", b"a,b")])
    await conversation.wait_for_reply("I could not read data.csv: Slack sent a sign-in page")
    await conversation.wait_for_reply("Heard: look")


async def test_oversized_file_reports_the_quota(bot, monkeypatch):
    monkeypatch.setattr("agents.services.files.MAX_CONVERSATION_BYTES", 1000)
    conversation = await bot.start_conversation("look", files=[("small.txt", b"x"), ("big.bin", bytes(2000))])
    await conversation.wait_for_reply("I could not read big.bin: A conversation holds at most")
    await conversation.wait_for_reply("[Attached: /workspace/small.txt]")


@pytest.mark.parametrize("slack_option", ["external_files", "redirect_downloads"])
async def test_bot_token_is_not_sent_to_other_hosts(bot, slack_option):
    setattr(bot.slack, slack_option, True)
    conversation = await bot.start_conversation("look", files=[("data.csv", b"a,b")])
    await conversation.wait_for_reply("I could not read data.csv")


async def test_shared_file_is_a_snapshot_that_is_deleted_after_upload(bot):
    conversation = await bot.start_conversation("hello", files=[("a.txt", b"first")])
    await conversation.wait_for_reply("Heard")
    blocked_post = bot.slack.block_call("chat.postMessage")
    await conversation.send_message("again")
    await blocked_post.wait_until_blocked()
    await conversation.send_message(call_tool("share_file", path="/workspace/a.txt"))
    await bot.wait_for_checkpoint("Did: Shared")
    await conversation.send_message(call_tool("delete", file_path="/workspace/a.txt"))
    await bot.wait_until(
        lambda transaction: not list_files(transaction, f"{conversation.channel}:{conversation.ts}", "/")
    )
    blocked_post()
    shared_files = await bot.slack.wait_until(
        lambda: [file for post in conversation.posts for file in post.files]
    )
    await bot.wait_until_idle()
    assert [(file.name, file.content) for file in shared_files] == [("a.txt", b"first")]
    assert await bot.database.read(lambda transaction: transaction.fetch_all(schema.files.select())) == []
