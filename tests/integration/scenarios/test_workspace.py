"""A command's changes are all stored, and no tool needs memory in proportion to a file's size."""

import hashlib
import random
import tracemalloc

import pytest
from sqlalchemy import func, select

from agents.db import schema
from agents.db.disk_space import DiskFullError
from agents.db.files import list_files, read_file
from agents.graph import file_writes
from agents.sandbox import BubblewrapSandbox
from agents.services import blobs
from agents.services.files import MEGABYTE, write_files
from tests.support.fake_model import call_tool


@pytest.fixture
async def shell_bot(harness, fake_model):
    await harness.start(fake_model, shell=True, interrupt_on={"execute": False, "delete": False})
    return harness


async def start_workspace(bot, files=()):
    """Return a conversation, and a function that sends a tool call to it and returns the result."""
    conversation = await bot.start_conversation("hello", files=list(files))
    await conversation.wait_for_reply("Heard", timeout=60)

    async def run_tool(call):
        occurrence = conversation.count_replies("Did") + 1
        await conversation.send_message(call)
        await conversation.wait_for_reply("Did", occurrence, timeout=60)
        return [message.text for message in bot.model.prompts[-1].messages if message.type == "tool"][-1]

    return conversation, run_tool


def get_conversation_id(conversation):
    return f"{conversation.channel}:{conversation.ts}"


def execute(command):
    return call_tool("execute", command=command)


def edit_file(name, old_string, new_string, **options):
    path = f"/workspace/{name}"
    return call_tool("edit_file", file_path=path, old_string=old_string, new_string=new_string, **options)


async def test_moved_upload_fix_build_output_and_symlink_all_survive(shell_bot):
    uploads = [("data.csv", b"north,7\n"), ("fix.py", b"bug\n")]
    conversation, run_tool = await start_workspace(shell_bot, uploads)
    await run_tool(
        execute(
            "mkdir .cache out && mv data.csv .cache/; ln -s .cache/data.csv link; ln -s .cache hidden;"
            "echo echo bug >fix.py; chmod +x fix.py; truncate -s 55M build.bin"
        )
    )
    await run_tool(edit_file("fix.py", "bug", "fixed"))
    output = await run_tool(execute("cat link; ./fix.py; wc -c build.bin; rm build.bin; cd out"))
    assert output.startswith(f"north,7\nfixed\n{55 * MEGABYTE} build.bin\n\n[exit code 0]")

    output = await run_tool(execute("mv .cache/data.csv archive; truncate -s 101M archive; echo 1 >notes"))
    assert "a file has at most 104,857,600 bytes: '/workspace/archive'" in output
    assert "not deleted: '/workspace/.cache/data.csv'" in output
    assert [*await shell_bot.database.read(list_files, get_conversation_id(conversation), "/")] == [
        f"/workspace/{name}"
        for name in (".cache", ".cache/data.csv", "fix.py", "hidden", "link", "notes", "out")
    ]

    for call, expected in [
        (call_tool("ls", path="/workspace"), "'/workspace/out/'"),
        (call_tool("read_file", file_path="/workspace/link"), "symlink to /workspace/.cache/data.csv"),
        (call_tool("grep", pattern="north", path="/workspace/hidden"), "symlink to /workspace/.cache"),
        (call_tool("share_file", path="/workspace/hidden/data.csv"), "symlink to /workspace/.cache"),
        (call_tool("write_file", file_path="/workspace/link", content=""), "is a symlink"),
        (call_tool("write_file", file_path="/workspace/hidden/a", content=""), "symlink and a directory"),
        (call_tool("write_file", file_path="/workspace/notes/a", content=""), "file and a directory"),
    ]:
        assert expected in await run_tool(call)


async def test_command_overwrites_and_deletes_nothing_that_was_written_while_it_ran(shell_bot, monkeypatch):
    conversation, run_tool = await start_workspace(shell_bot, [("a.txt", b"old"), ("b.txt", b"old")])
    run_command = BubblewrapSandbox.run

    async def run_with_concurrent_write(*arguments):
        contents = {"/workspace/a.txt": b"concurrent", "/workspace/b.txt": b"concurrent"}
        result = await run_command(*arguments)
        await shell_bot.database.write(write_files, get_conversation_id(conversation), contents)
        return result

    monkeypatch.setattr(BubblewrapSandbox, "run", run_with_concurrent_write)
    output = await run_tool(execute("printf command >a.txt; rm b.txt"))
    assert "not deleted: '/workspace/b.txt'" in output
    assert "saved as: '/workspace/a-2.txt'" in output
    assert [
        await shell_bot.database.read(read_file, get_conversation_id(conversation), f"/workspace/{name}")
        for name in ("a.txt", "a-2.txt", "b.txt")
    ] == [b"concurrent", b"command", b"concurrent"]


async def test_command_on_a_full_disk_returns_its_output_and_deletes_nothing(shell_bot, monkeypatch):
    def reject_write(*arguments, **options):
        raise DiskFullError

    conversation, run_tool = await start_workspace(shell_bot, [("a", b"original")])
    monkeypatch.setattr(blobs, "stage_chunks", reject_write)
    output = await run_tool(execute("truncate -s 3M big; mv a moved; echo done"))
    assert output.startswith("done\n")
    assert "were kept: '/workspace/a', '/workspace/big', '/workspace/moved'. The server's disk" in output
    files = await shell_bot.database.read(list_files, get_conversation_id(conversation), "/")
    assert [*files] == ["/workspace/a"]


async def test_edit_of_a_large_file_preserves_a_concurrent_write(shell_bot, monkeypatch):
    content = b"first\n" + b"x" * 2 * MEGABYTE
    conversation, run_tool = await start_workspace(shell_bot, [("a.log", content)])
    conversation_id = get_conversation_id(conversation)
    pending_writes = [{"/workspace/a.log": content + b"appended"}]

    async def store_with_concurrent_write(*arguments):
        if pending_writes:
            await shell_bot.database.write(write_files, conversation_id, pending_writes.pop())
        return await blobs.store_blob(*arguments)

    monkeypatch.setattr(file_writes, "store_blob", store_with_concurrent_write)
    assert "replaced" in await run_tool(edit_file("a.log", "first", "edited"))
    stored_content = await shell_bot.database.read(read_file, conversation_id, "/workspace/a.log")
    assert stored_content.split(b"x" * 2 * MEGABYTE) == [b"edited\n", b"appended"]


@pytest.mark.slow
async def test_memory_does_not_grow_with_file_size(shell_bot):
    _, run_tool = await start_workspace(shell_bot)
    write_logs = (
        r"seq -f 'line %0100.0f' 200000 | sed 's/$/\r/' >app.log; tr -d '\r\n' <app.log >one-line.log"
    )
    last_line = f"line {200_000:0100}"
    steps = [
        (execute(write_logs), "[exit code 0]"),
        (call_tool("grep", pattern=last_line.upper(), ignore_case=True, output_mode="count"), "line.log: 1"),
        (call_tool("grep", pattern="line", max_count=10**6, glob="app.*"), "stops at 10,000 matches"),
        (call_tool("read_file", file_path="/workspace/app.log", offset=199_990, limit=10), last_line),
        (call_tool("read_file", file_path="/workspace/one-line.log"), "truncated"),
        (edit_file("app.log", "line", "row"), "occurs 200,000 times"),
        (edit_file("app.log", "line", "x" * 600, replace_all=True), "over the limit of 100 MB"),
        (edit_file("app.log", f"{last_line}\n", "a\nb\n"), "replaced"),
        (execute("tail -c 10 app.log"), "99\r\na\r\nb\r\n"),
    ]
    tracemalloc.start()
    try:
        for call, expected in steps:
            tracemalloc.reset_peak()
            initial_bytes, _ = tracemalloc.get_traced_memory()
            assert expected in await run_tool(call)
            assert tracemalloc.get_traced_memory()[1] - initial_bytes < 12 * MEGABYTE, (
                call
            )  # each log has 20 MB
    finally:
        tracemalloc.stop()


async def test_large_upload_is_shared_intact_and_its_chunks_are_deleted_with_it(shell_bot, monkeypatch):
    content = random.Random(0).randbytes(5 * MEGABYTE + 1)
    conversation, run_tool = await start_workspace(shell_bot, [("data.bin", content), ("empty", b"")])
    assert hashlib.sha256(content).hexdigest() in await run_tool(execute("sha256sum data.bin"))
    await run_tool(call_tool("share_file", path="/workspace/data.bin"))
    shared_files = await shell_bot.slack.wait_until(
        lambda: [file for post in conversation.posts for file in post.files]
    )
    assert [file.content for file in shared_files] == [content]
    await shell_bot.wait_until_idle()

    async def collect_and_count_chunks():
        await blobs.delete_expired_blobs(shell_bot.database)
        count_chunks = select(func.count()).select_from(schema.blob_chunks)
        return await shell_bot.database.read(lambda transaction: transaction.fetch_scalar(count_chunks))

    monkeypatch.setattr(blobs, "GRACE_PERIOD_SECONDS", 0)
    await blobs.store_blob(shell_bot.database, blobs.iter_bytes(b"still being uploaded"))
    assert await collect_and_count_chunks() == 22
    await run_tool(call_tool("delete", file_path="/workspace/data.bin"))
    assert await collect_and_count_chunks() == 1
