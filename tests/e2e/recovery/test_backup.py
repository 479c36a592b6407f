"""`sidethread backup`, and what a bot does after a restore."""

import asyncio
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.e2e.recovery.conftest import SHORT_LEASE_SECONDS


async def run_backup(deployment, path, **settings):
    process = deployment.create_process("backup", **settings)
    process.arguments += (str(path),)
    await process.spawn()
    return await process.wait_for_exit(), process.output


async def take_backup(deployment, method, path):
    if method == "copy":
        with closing(sqlite3.connect(deployment.settings["data_dir"] / "sidethread.db")) as source:
            path.write_bytes(source.serialize())
    else:
        assert (await run_backup(deployment, path))[0] == 0
        assert path.stat().st_mode & 0o777 == 0o600


async def restore_backup(deployment, path, postgres):
    if postgres:
        url = deployment.settings["database_url"] = postgres.create_database()
        command = ["pg_restore", "--no-owner", f"--dbname={url}", path]
        await asyncio.to_thread(subprocess.run, command, check=True)
    else:  # over the old file, which keeps its inode
        shutil.copyfile(path, deployment.settings["data_dir"] / "sidethread.db")


@pytest.mark.parametrize("method", ["sqlite", "copy", "postgres"])
async def test_a_restore_keeps_the_work_and_runs_nothing_gated_without_a_new_decision(
    request, deployment, method
):
    postgres = None
    if method == "postgres":
        request.getfixturevalue("scaled_deployment")
        postgres = request.getfixturevalue("postgres")
    deployment.settings |= {"lease_seconds": SHORT_LEASE_SECONDS, "shutdown_seconds": 0, "worker_tasks": 1}
    backup_path = deployment.directory / "back up's.db"
    bot = await deployment.start("run")
    deployment.release_steps("typed", "clicked", "graph", "first", "allowed")
    typed_conversation, typed_task = await deployment.start_task("deploy typed")
    await typed_task.wait_for_reply("asks to run")
    clicked_conversation, _ = await deployment.start_task("deploy clicked")
    await clicked_conversation.wait_for_reply("asks to run")
    graph_conversation, _ = await deployment.start_task("deploy graph", to="compiled")
    await graph_conversation.wait_for_reply("asks to run")
    allowed_conversation, _ = await deployment.start_task("deploy first; step hold; deploy allowed")
    await deployment.decide_request(allowed_conversation, "Allow for this task")
    await deployment.wait_for_step("hold")
    for conversation in (clicked_conversation, graph_conversation):
        await deployment.decide_request(conversation, "Approve")  # its call waits for the only task slot
    await deployment.wait_for_no_rows("SELECT 1 FROM outbox_events")

    await take_backup(deployment, method, backup_path)
    await typed_task.send_message("approve")
    deployment.release_steps("hold")
    for conversation in (typed_conversation, clicked_conversation, graph_conversation, allowed_conversation):
        await conversation.wait_for_reply("Report:")
    assert await bot.terminate() == 0
    await restore_backup(deployment, backup_path, postgres)
    bot = await deployment.start("run")

    await deployment.wait_for_ephemeral(deployment.ann, "no request waiting for that answer")
    await typed_conversation.wait_for_reply("I may already have acted")
    await clicked_conversation.wait_for_reply("its outcome is unknown")
    await graph_conversation.wait_for_reply("its outcome is unknown. It was not run again")
    await deployment.wait_until_idle()
    assert deployment.count_step_runs("typed", "clicked", "graph", "first", "allowed") == [1] * 5
    assert await deployment.execute_sql("SELECT count(*) FROM input_requests WHERE status = 'open'") == [(3,)]

    await deployment.decide_request(typed_conversation, "Approve")
    await deployment.wait_for_step("typed", 2)
    assert await bot.terminate() == 0
    await clicked_conversation.send_message("approve", deliver=False)
    bot = await deployment.start("run")  # an ordinary restart revokes nothing
    await deployment.wait_for_step("clicked", 2)
    assert "restored" not in bot.output


async def test_a_backup_finishes_while_another_connection_keeps_writing(deployment):
    """The shell's `.backup` starts again at each of these writes."""
    database_path, backup_path = (
        deployment.settings["data_dir"] / "sidethread.db",
        deployment.directory / "backup.db",
    )
    database_path.parent.mkdir()
    with closing(sqlite3.connect(database_path, autocommit=True)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE chunks AS SELECT zeroblob(30000000) AS data; CREATE TABLE writes (number)"
        )
        backup_task = asyncio.create_task(run_backup(deployment, backup_path))
        async with asyncio.timeout(60):
            while not backup_task.done():
                connection.execute("INSERT INTO writes VALUES (1), (-1)")
                await asyncio.wait([backup_task], timeout=0.001)

    assert backup_task.result()[0] == 0
    with closing(sqlite3.connect(backup_path)) as copy:
        assert copy.execute("SELECT sum(number) FROM writes").fetchall() == [(0,)]
        assert copy.execute("SELECT length(data) FROM chunks").fetchall() == [(30_000_000,)]


async def test_a_backup_that_cannot_be_written_names_the_cause_and_leaves_no_file(deployment):
    directory = deployment.directory / "backups"
    directory.mkdir()

    async def get_error(path, **settings):
        exit_code, output = await run_backup(deployment, path, **settings)
        assert exit_code == 1
        return output

    assert "There is no data in" in await get_error(directory / "new.db")
    database_path = deployment.settings["data_dir"] / "sidethread.db"
    database_path.parent.mkdir()
    database_path.write_text("corrupt" * 100)
    assert "already exists" in await get_error(database_path)
    assert "No such file or directory" in await get_error(directory / "missing" / "new.db")
    assert "file is not a database" in await get_error(directory / "new.db")
    assert "pg_dump is not installed" in await get_error(
        directory / "new.dump", database_url="postgres://127.0.0.1/unused", PATH=directory
    )
    assert list(directory.iterdir()) == []


async def test_mark_restored_reveals_a_restore_of_a_database_with_no_fingerprint(deployment):
    bot = await deployment.start("run")
    conversation, _ = await deployment.start_task("deploy prod")
    await conversation.wait_for_reply("asks to run")
    assert await bot.terminate() == 0
    with (
        closing(sqlite3.connect(deployment.settings["data_dir"] / "sidethread.db")) as connection,
        connection,
    ):
        connection.execute("DELETE FROM database_identity")  # as after the upgrade of an older backup

    process = deployment.create_process("mark-restored")
    await process.spawn()
    assert await process.wait_for_exit() == 0
    await deployment.start("run")

    await conversation.wait_for_reply("I may already have acted")
