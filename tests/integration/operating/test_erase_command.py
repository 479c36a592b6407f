"""`sidethread erase`, against a running bot."""

import asyncio

import pytest
from sqlalchemy import select

from agents.core.trigger_entities import Schedule
from agents.db.erasure import find_thread_column
from agents.db.oauth_schema import oauth_grants
from agents.db.schema import metadata
from agents.db.transaction import convert_to_row
from agents.db.trigger_schema import schedules
from sidethread.erasure import REFERENCE_COLUMNS_BY_TABLE, ROW_LABELS_BY_TABLE, UNSEARCHED_TABLES
from tests.support.fake_model import block_model, call_tool, start_task
from tests.support.forked_process import run_forked_sidethread


def test_erasure_has_a_rule_for_every_table():
    """For a new table, add a cascading reference to `threads`, or an entry in `sidethread/erasure.py`."""
    thread_columns = {name: find_thread_column(table) for name, table in metadata.tables.items()}
    unowned_names = [name for name, column in thread_columns.items() if column is None or column.nullable]
    assert sorted([*ROW_LABELS_BY_TABLE, *UNSEARCHED_TABLES]) == sorted(unowned_names)
    assert all(
        metadata.tables[name].primary_key for name in [*ROW_LABELS_BY_TABLE, *REFERENCE_COLUMNS_BY_TABLE]
    )


def dump_tables(transaction):
    return {name: str(transaction.fetch_all(select(table))) for name, table in metadata.tables.items()}


@pytest.mark.slow
async def test_erase_previews_then_removes_every_copy_and_keeps_other_people_s_work(harness, fake_model):
    ann, bob, slack = harness.ann, harness.bob, harness.slack
    rules = {"deploy": {"approvers": [ann]}}
    await harness.start(fake_model, **fake_model.definition | {"interrupt_on": rules})
    other_channel = slack.add_channel("other")
    kept = await harness.start_conversation(call_tool("deploy", target="kept-text"), bob, other_channel)
    await slack.click_button(ann, await kept.wait_for_reply("target: kept-text"), "Approve")
    await kept.wait_for_reply("Did: deployed")

    direct = await harness.start_conversation(
        "erasable title\n" + call_tool("read_file", file_path="/workspace/a.csv"),
        channel=slack.open_dm(ann),
        files=[("a.csv", "name\nerasable café\n".encode("utf-16"))],
    )
    await direct.wait_for_reply("erasable café")
    noted = await harness.start_conversation(call_tool("remember", note="erasable note"))
    await noted.wait_for_reply("Did:")
    await noted.send_message(call_tool("create_schedule", task="erasable job", cron="0 9 * * *"))
    await slack.click_button(ann, await noted.wait_for_reply("asks to run"), "Approve")
    await noted.wait_for_reply("Did:", occurrence=2)
    await (await harness.start_conversation("given the note", bob)).wait_for_reply("Heard")
    root = await slack.post_message(ann, other_channel, "erasable backstory")
    await harness.start_conversation("sum up", bob, other_channel, thread=root.ts)
    await harness.start_conversation(start_task(block_model("running") + "erasable brief"))
    await fake_model.wait_until_blocked("running")
    await slack.open_home(ann)
    grant = {
        "server_name": "a",
        "ciphertext": "erasable",
        "created_at": 0,
        "lease_id": "",
        "lease_expires_at": 0,
    }
    await harness.database.write(
        lambda transaction: transaction.insert_row(oauth_grants, user_id=ann, **grant)
    )

    def insert_schedule(transaction, **fields):
        timing = {"cron": "0 9 * * *", "timezone": "UTC", "next_run_at": 2**32, "created_at": 0}
        schedule = Schedule(channel_id=other_channel, owner_id=bob, conversation_id="a", **timing, **fields)
        transaction.insert_row(schedules, **convert_to_row(schedule))

    await harness.database.write(
        insert_schedule, id="digest", task="kept-job", last_report=f"erasable <@{ann}>"
    )
    await harness.database.write(insert_schedule, id="nudge", task=f"remind <@{ann}>")
    await harness.wait_until_delivered()

    async def run_erase(*arguments):
        return await run_forked_sidethread(
            "erase",
            *arguments,
            directory=harness.project_directory,
            data_dir="data",
            **harness.storage_settings,
        )

    exit_code, preview = await run_erase("--user", ann.lower())
    assert (exit_code, "Nothing was erased" in preview) == (1, True), preview
    for line in ("steps in them: 5", "stopped: 1", "files: 1", "notes: 1", "schedules: 2", "accounts: 1"):
        assert line in preview
    assert "other people took part in: 2" in preview
    assert f"schedule nudge is deleted, although {bob} owns it" in preview
    assert "erasable" in (await harness.database.read(dump_tables))["threads"]

    exit_code, output = await run_erase("--user", ann, "--yes")
    assert exit_code == 0, output
    tables = await harness.database.read(dump_tables)
    assert [name for name, text in tables.items() if ann in text or "erasable" in text] == []
    assert tables["blob_chunks"] == "[]"
    assert "kept-text" in tables["input_requests"]
    assert "kept-job" in tables["schedules"]
    # In another process, because closing the file in this one would release SQLite's locks.
    data_paths = (harness.project_directory / "data").glob("sidethread.db*")
    grep = await asyncio.create_subprocess_exec("grep", "-e", "erasable", "-e", ann, "/dev/null", *data_paths)
    assert await grep.wait() == 1
    await slack.wait_until(lambda: fake_model.cancelled == ["running"])
    await kept.send_message("still there")
    await kept.wait_for_reply("Heard: still there")
    assert "kept-text" in harness.model.history
