"""Deletion of conversations after RETENTION_DAYS."""

import asyncio
import subprocess
import time

import pytest
from sqlalchemy import func, select

from agents.db import vacuum
from agents.db.database import Database
from agents.db.schema import metadata
from bot.db import delivery_state
from tests.support.fake_model import CommandModel, call_tool, start_task


async def test_delivery_state_of_a_conversation_that_retention_deleted_is_dropped(harness):
    await harness.start(CommandModel())
    await harness.database.write(delivery_state.insert_agent_status, "deleted-conversation")
    assert await harness.database.read(delivery_state.list_conversation_ids_with_status) == []


async def test_retention_deletes_all_rows_of_inactive_conversations_only(harness):
    def count_rows(transaction):
        table_names = set(metadata.tables) - {"inbound_events"}
        return {
            name: transaction.fetch_scalar(select(func.count()).select_from(metadata.tables[name]))
            for name in table_names
        }

    fake_model = CommandModel()
    await harness.start(fake_model, **fake_model.definition)
    active_conversation = await harness.start_conversation(start_task(call_tool("deploy", target="later")))
    request = await active_conversation.wait_for_reply("asks to run")
    await active_conversation.wait_for_reply("task_id")
    await harness.wait_until_idle()
    # The working status is cleared after a delay, and its row with it.
    expected_counts = await harness.database.read(count_rows) | {"agent_statuses": 0}

    old_conversation = await harness.start_conversation(
        start_task(call_tool("deploy", target="prod")), files=[("a.txt", b"text")]
    )
    await harness.slack.click_button(
        harness.ann, await old_conversation.wait_for_reply("asks to run"), "Approve"
    )
    await old_conversation.wait_for_reply("Report")
    await harness.wait_until_idle()
    await harness.restart(retention_days=1e-9)
    await harness.wait_until(lambda transaction: count_rows(transaction) == expected_counts)
    await harness.slack.click_button(harness.ann, request, "Approve")
    await active_conversation.wait_for_reply("Report: Did: deployed later")


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_retention_erases_the_text_from_the_sqlite_file_and_its_wal(harness):
    def list_stored_words():
        # In another process: closing one of these files here would release SQLite's POSIX locks.
        command = ["grep", "-rahoE", "(message|argument|file|name|kept)-canary", data_directory]
        return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())

    data_directory, fake_model = harness.project_directory / "data", CommandModel()
    await harness.start(fake_model, **fake_model.definition)
    active_conversation = await harness.start_conversation(call_tool("deploy", target="kept-canary"))
    await active_conversation.wait_for_reply("asks to run")
    old_conversation = await harness.start_conversation(
        start_task(call_tool("deploy", target="argument-canary")) + "message-canary",
        files=[("name-canary.txt", b"file-canary " * 5000)],
    )
    await harness.slack.click_button(
        harness.ann, await old_conversation.wait_for_reply("asks to run"), "Approve"
    )
    await old_conversation.wait_for_reply("Report")
    await harness.wait_until_idle()
    assert len(list_stored_words()) == 5

    await harness.restart(retention_days=1e-9)

    await harness.slack.wait_until(lambda: list_stored_words() == {"kept-canary"})


@pytest.mark.parametrize("storage_settings", ["default"], indirect=True)
async def test_large_database_is_rewritten_only_once_nobody_uses_the_bot(harness, monkeypatch):
    idle_seconds = 1
    vacuum_time = asyncio.Future()

    async def record_vacuum(_):
        vacuum_time.set_result(time.monotonic())

    await harness.start(CommandModel())
    await harness.database.write(vacuum.request_vacuum)
    monkeypatch.setattr(vacuum, "MAX_UNNOTICED_BYTES", -(2**30))
    monkeypatch.setattr(vacuum, "MAX_IDLE_SECONDS", idle_seconds)
    monkeypatch.setattr(Database, "vacuum", record_vacuum)
    await harness.restart(retention_days=30)

    sent_at = time.monotonic()
    await (await harness.start_conversation("hello")).wait_for_reply("Heard: hello")

    assert await asyncio.wait_for(vacuum_time, 20) >= sent_at + idle_seconds
