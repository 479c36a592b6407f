"""Databases that earlier releases wrote open whole, and their work is finished."""

import random
import sqlite3
import tracemalloc
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import text

from agents.db.blobs import CHUNK_BYTES
from agents.db.files import list_files
from agents.services.blobs import iter_blob
from bot.db import delivery_state, sent_messages
from sidethread.settings import Settings
from sidethread.storage import open_engine, open_storage
from tests.e2e.upgrade.scenario import DIRECTORY, build_process, respond, restore_messages
from tests.support.fake_provider import FakeProvider
from tests.support.harness import ThreadClient


@pytest.fixture(params=sorted(DIRECTORY.glob("format_*")), ids=lambda path: path.name)
def format_directory(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def restored_settings(request, format_directory, workspace, tmp_path):
    """Restores the database and the messages in Slack, and returns the settings that select them."""
    restore_messages(workspace, format_directory / f"{request.param}_messages.jsonl")
    script = (format_directory / f"{request.param}.sql").read_text()
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "sidethread.db")) as connection:
            connection.executescript(script)
        return {"data_dir": tmp_path}
    url = request.getfixturevalue("postgres").create_database()
    with psycopg.connect(url) as connection:
        connection.execute(script)
    return {"database_url": url}


def find_conversation(workspace, phrase):
    [root] = [
        message for message in workspace.slack.list_messages(workspace.channel) if phrase in message.text
    ]
    return ThreadClient(workspace.slack, root, workspace.ann)


def execute_script(settings, script):
    if "database_url" in settings:
        with psycopg.connect(settings["database_url"]) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(settings["data_dir"] / "sidethread.db")) as connection:
            connection.executescript(script)


@pytest.mark.parametrize("format_directory", [DIRECTORY / "format_0001"], ids=["format_0001"])
async def test_each_use_of_the_posts_table_is_migrated(workspace, restored_settings):
    root = find_conversation(workspace, "FACT-history").root
    thread_id = f"{root.channel}:{root.ts}"
    execute_script(
        restored_settings,
        f"""
        DELETE FROM posts;
        INSERT INTO posts (key, thread, channel, ts) VALUES
            ('summary-of:{thread_id}', '{thread_id}', 'C1', '1.1'),
            ('request:r1:{thread_id}', '{thread_id}', 'C1', '2.2'),
            ('draft:{thread_id}', '{thread_id}', 'C1', ''),
            ('status:{thread_id}', '{thread_id}', '', 'status'),
            ('file:e1:C1', '{thread_id}', 'C1', 'F1'),
            ('held:r1', '{thread_id}', '', ''),
            ('refused:U1:', '', '', ''),
            ('status:deleted', 'deleted', '', 'status');
        """,
    )

    def check_rows(transaction):
        assert sent_messages.find_sent_message(transaction, f"summary-of:{thread_id}") == ("C1", "1.1")
        assert sent_messages.find_sent_message(transaction, f"request:r1:{thread_id}") == ("C1", "2.2")
        assert delivery_state.has_open_stream(transaction, thread_id)
        assert delivery_state.list_conversation_ids_with_status(transaction) == [thread_id]
        assert delivery_state.find_uploaded_file_id(transaction, "file:e1:C1") == "F1"
        notices = transaction.fetch_all(text("SELECT idempotency_key, thread_id FROM one_time_notices"))
        assert dict(notices) == {"held:r1": thread_id, "refused:U1:": None}

    async with open_storage(Settings(**restored_settings), is_service=True) as storage:
        await storage.database.read(check_rows)


@pytest.mark.parametrize("format_directory", [DIRECTORY / "format_0001"], ids=["format_0001"])
async def test_files_are_split_into_chunks_in_bounded_memory(restored_settings):
    settings = Settings(**restored_settings)
    sizes = (0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 30_000_000)
    contents = {f"/old/{size}": random.Random(size).randbytes(size) for size in sizes}
    with open_engine(settings).begin() as connection:
        conversation_id = connection.scalar(text("SELECT conversation FROM files"))
        for path, content in contents.items():
            values = {"id": conversation_id, "path": path, "size": len(content), "content": content}
            connection.execute(text("INSERT INTO files VALUES (:id, :path, :size, 0, :content)"), values)

    tracemalloc.start()
    try:
        async with open_storage(settings, is_service=True) as storage:
            assert tracemalloc.get_traced_memory()[1] < 20_000_000
            files = await storage.database.read(list_files, conversation_id, "/old")
            assert files.keys() == contents.keys()
            for path, file in files.items():
                chunks = [chunk async for chunk in iter_blob(storage.database, file.blob)]
                assert b"".join(chunks) == contents[path]
    finally:
        tracemalloc.stop()


async def test_stored_work_is_finished_after_an_upgrade(workspace, restored_settings, tmp_path):
    conversation, unsent = (
        find_conversation(workspace, "FACT-history"),
        find_conversation(workspace, "FACT-unsent"),
    )
    request = await conversation.wait_for_reply("asks to run")
    task_copy = await (await workspace.wait_for_task("ship")).wait_for_reply("asks to run")
    assert unsent.posts == []
    async with (
        FakeProvider(respond) as provider,
        build_process(workspace, provider, tmp_path, **restored_settings) as bot,
    ):
        await unsent.wait_for_reply("FACT-unsent", timeout=40)
        await conversation.wait_for_reply("Report: Result: ['/workspace/order.txt']", timeout=40)
        await (await workspace.wait_for_task("count")).wait_for_card_text("success")

        await workspace.slack.click_button(workspace.ann, request, "Approve")
        await conversation.wait_for_reply("Report: Result: deployed prod")
        await workspace.slack.wait_until(
            lambda: all("Approved by" in copy.content for copy in (request, task_copy))
        )

        await conversation.send_message("what do you know?")
        await conversation.wait_for_reply("I know: FACT-history FACT-memory.")
        await conversation.send_message("read the file")
        await conversation.wait_for_reply("Done: ZX-4471")
        await workspace.slack.wait_until(lambda: conversation.summary.text == "Tasks: finished")
        assert await bot.terminate() == 0
    assert (len(unsent.posts), conversation.count_replies("Report:"), len(workspace.list_task_cards())) == (
        1,
        2,
        2,
    )
    assert conversation.count_replies("Done:") == 4
    # The running task resumed from its tool result, and did not start again.
    assert not any(len(request.messages) < 3 for request in provider.requests)
    assert "Traceback" not in bot.output
