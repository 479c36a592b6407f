"""A project's own tools read, write and list the conversation's files."""

import pytest

from agents import declare_data_flow, list_workspace_files, read_workspace_file, write_workspace_file
from agents.services import files as file_service
from tests.support.fake_model import call_tool

SALES = [("sales.csv", b"north,7\n")]
sqlite_only = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


async def copy_file(source: str, target: str, repeat_count: int = 1) -> str:
    """Copy a file in upper case."""
    content = await read_workspace_file(source)
    return f"Saved {await write_workspace_file(target, content.upper() * repeat_count)}"


async def list_paths() -> str:
    """Write a note, and list the files."""
    await write_workspace_file("note.txt", "café")
    return f"Paths: {' '.join(await list_workspace_files())}"


@declare_data_flow(sends_data_out=True)
async def send_report() -> str:
    """Send a report."""
    return "Sent."


TOOLS = [copy_file, list_paths, send_report]


async def run_tool(harness, conversation, name, **arguments):
    """Return the text of the posts that the call causes."""
    post_count = len(conversation.posts)
    await conversation.send_message(call_tool(name, **arguments))
    await harness.slack.wait_until(lambda: len(conversation.posts) > post_count)
    await harness.wait_until_idle()
    return "\n".join(post.content for post in conversation.posts[post_count:])


async def start_conversation(harness, files=()):
    conversation = await harness.start_conversation("hello", files=list(files))
    await conversation.wait_for_reply("Heard")
    return conversation


@pytest.mark.parametrize("background_tools", [[], ["copy_file"]], ids=["foreground", "background"])
async def test_tool_shares_files_with_the_agent_and_its_read_counts_as_private(
    harness, fake_model, background_tools
):
    await harness.start(fake_model, tools=TOOLS, background_tools=background_tools)
    conversation = await start_conversation(harness, SALES)
    listing = await run_tool(harness, conversation, "list_paths")
    assert "Paths: /workspace/note.txt /workspace/sales.csv" in listing
    assert "Sent." in await run_tool(harness, conversation, "send_report")

    result = await run_tool(harness, conversation, "copy_file", source="sales.csv", target="./out/é.csv")
    assert "Saved /workspace/out/é.csv" in result
    assert "details from this conversation's files" in await run_tool(harness, conversation, "send_report")

    await harness.slack.click_button(harness.ann, conversation.posts[-1], "Reject")
    await harness.wait_until_idle()
    assert "NORTH,7" in await run_tool(harness, conversation, "read_file", file_path="/workspace/out/é.csv")


@sqlite_only
async def test_tool_is_confined_to_its_conversations_workspace_and_quota(harness, fake_model, monkeypatch):
    monkeypatch.setattr(file_service, "MAX_FILE_BYTES", 80)
    monkeypatch.setattr(file_service, "MAX_CONVERSATION_BYTES", 80)
    await harness.start(fake_model, tools=TOOLS)
    conversation = await start_conversation(harness, SALES)
    for arguments, expected_message in [
        ({"source": "/etc/passwd"}, "not the path of a file under /workspace/"),
        ({"target": "../copy.csv"}, "not the path of a file under /workspace/"),
        ({"target": "sales.csv/copy.csv"}, "both a file and a directory"),
        ({"repeat_count": 11}, "over the limit"),
        ({"repeat_count": 10}, "A conversation holds at most"),
    ]:
        arguments = {"source": "/workspace/sales.csv", "target": "copy.csv"} | arguments
        assert expected_message in await run_tool(harness, conversation, "copy_file", **arguments)
    assert "copy.csv" not in await run_tool(harness, conversation, "list_paths")

    other_conversation = await start_conversation(harness)
    result = await run_tool(harness, other_conversation, "copy_file", source="sales.csv", target="copy.csv")
    assert "not found" in result


async def test_call_outside_a_run_names_the_cause():
    with pytest.raises(RuntimeError, match="only in a tool that Sidethread is running"):
        await list_workspace_files()
