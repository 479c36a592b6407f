"""Redaction hides credentials, and changes no data."""

import json

import pytest

from agents.core.redaction import register_environment_secrets, register_secret
from tests.support.fake_model import call_tool


@pytest.fixture
def storage_settings():
    """Use SQLite only: these tests do not depend on the database."""
    return {}


async def test_ordinary_settings_reach_the_approver_and_the_tool_unchanged(
    harness, start_bot, fake_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("TABLE", "customers")
    register_environment_secrets({"SORT_KEY": "created_at"})
    servers = {"database": {"command": "server", "args": ["--table", "${TABLE}"]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    await start_bot()
    statement = "ALTER TABLE customers DROP created_at"
    conversation = await harness.start_conversation(call_tool("deploy", target=statement))
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply(statement), "Approve")
    assert statement in (await conversation.wait_for_reply("Did")).content
    assert fake_model.executed == [statement]


async def test_placeholder_is_never_written_run_or_approved(bot, fake_model):
    register_secret("BILLING_TOKEN", secret := "billing-4f9a1c77")
    config = f"token = {secret}\nretries = 1\n"
    path = "/workspace/app.ini"
    conversation = await bot.start_conversation(
        call_tool("read_file", file_path=path), files=[("app.ini", config.encode())]
    )
    await conversation.wait_for_reply("token = [secret:BILLING_TOKEN]")

    await conversation.send_message(
        call_tool("write_file", file_path=path, content="token = [secret:BILLING_TOKEN]\nretries = 2\n")
        + call_tool("deploy", target="[secret:BILLING_TOKEN]")
    )
    assert (await conversation.wait_for_reply("Not run")).content.count("Not run") == 2
    assert conversation.count_replies("asks to run") == 0

    await conversation.send_message(call_tool("share_file", path=path))
    shared_file = await bot.slack.wait_until(
        lambda: next((m.files[0] for m in conversation.posts if m.files), None)
    )
    assert shared_file.content == config.encode()
    await conversation.wait_for_reply("Shared")

    await conversation.send_message(call_tool("deploy", target="staging"))
    await bot.slack.click_button(bot.ann, await conversation.wait_for_reply("asks to run"), "Edit")
    errors = await bot.slack.submit_modal(bot.ann, {"argument:0": "staging [secret:BILLING_TOKEN]"})
    assert "stands for a hidden secret" in errors["argument:0"]
    assert fake_model.executed == []
