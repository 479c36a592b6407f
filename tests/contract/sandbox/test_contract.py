"""Behavior that every `Sandbox` implementation must have."""

import asyncio
import random

import pytest

from agents.core.errors import UserFacingError
from agents.sandbox import BackendSandbox, BubblewrapSandbox, SandboxLimits
from agents.sandbox.guest.backend_main import PART_BYTES
from tests.contract.sandbox.commands import Effects, run_in_sandbox


@pytest.fixture(params=["bubblewrap", "backend"])
def create_sandbox(request):
    if request.param == "bubblewrap":
        return lambda **limits: BubblewrapSandbox(SandboxLimits(**limits))
    backend = request.getfixturevalue("backend")
    return lambda **limits: BackendSandbox(backend, SandboxLimits(**limits))


async def test_result_contains_only_changed_files(create_sandbox):
    files = {f"/workspace/p/{name}": b"old" for name in ("same", "touched", "edited", "removed")}
    command = "pwd; echo error >&2; cd p; touch touched; printf new >edited; rm removed;"
    command += r"printf '\0\377' >'é b'; exit 3"
    assert await run_in_sandbox(create_sandbox(), command, files, 30) == Effects(
        output="/workspace\nerror\n",
        exit_code=3,
        written_files={"/workspace/p/edited": b"new", "/workspace/p/é b": b"\0\xff"},
        deleted_paths=["/workspace/p/removed"],
    )


async def test_file_with_a_shebang_is_executable(create_sandbox):
    result = await run_in_sandbox(
        create_sandbox(), "./script", {"/workspace/script": b"#!/bin/sh\necho executed"}, 30
    )
    assert result == Effects("executed\n", 0, {}, [])


async def test_empty_git_repository_persists_between_commands(create_sandbox):
    first = await run_in_sandbox(create_sandbox(), "git init -q", {}, 30)
    second = await run_in_sandbox(
        create_sandbox(),
        "git status --short",
        {**first.written_files, "/workspace/a": b""},
        30,
        first.written_kinds,
    )
    assert second.output == "?? a\n"


async def test_symlinks_modes_empty_directories_and_hidden_moves_survive(create_sandbox):
    command = (
        "mkdir .cache __pycache__ empty; mv data.csv .cache/; mv old.pyc __pycache__/;"
        "ln -s .cache/data.csv data.csv;"
        "ln -s /usr/ directory; ln -s missing dangling; echo echo executed >tool; chmod +x tool"
    )
    files = {"/workspace/data.csv": b"a,b\n", "/workspace/old.pyc": b"old"}
    first = await run_in_sandbox(create_sandbox(), command, files, 30)
    assert (first.output, first.deleted_paths) == ("", ["/workspace/old.pyc"])

    command = "cat data.csv __pycache__/old.pyc; readlink directory dangling; ./tool; cd empty"
    second = await run_in_sandbox(create_sandbox(), command, first.written_files, 30, first.written_kinds)
    assert second == Effects("a,b\nold/usr/\nmissing\nexecuted\n", 0, {}, [])


async def test_paths_can_change_between_file_and_directory(create_sandbox):
    command = "mv a temporary; mkdir a; mv temporary a/a; mv d/b b; rmdir d; ln -s a d"
    result = await run_in_sandbox(
        create_sandbox(), command, {"/workspace/a": b"1", "/workspace/d/b": b"2"}, 30
    )
    assert result.written_files == {"/workspace/a/a": b"1", "/workspace/b": b"2", "/workspace/d": b"a"}
    assert result.deleted_paths == ["/workspace/a", "/workspace/d/b"]


async def test_files_larger_than_one_transfer_part_arrive_intact(create_sandbox):
    content = random.Random(0).randbytes(PART_BYTES + 300_000)
    files = {"/workspace/a": content, "/workspace/b": b"last"}
    result = await run_in_sandbox(create_sandbox(), "cat a b >c; cp b d", files, 30)
    assert result.written_files == {"/workspace/c": content + b"last", "/workspace/d": b"last"}


async def test_unreadable_files_are_not_reported_as_deleted(create_sandbox):
    result = await run_in_sandbox(
        create_sandbox(), "echo new >d/b; chmod 0 d/a d/b d", {"/workspace/d/a": b"old"}, 30
    )
    assert result == Effects("", 0, {"/workspace/d/b": b"new\n"}, [])


@pytest.mark.parametrize(
    ("command", "expected_notices"),
    [
        (
            r"mv data $'\xff'",
            [r"a name must be UTF-8: '/workspace/\udcff'", "not deleted: '/workspace/data'"],
        ),
        ("mv data /tmp", ["under /workspace are stored: '/tmp/data'", "not deleted: '/workspace/data'"]),
        ("rm data; mkfifo data", ["cannot be stored: '/workspace/data'"]),
        (
            "mv data big; truncate -s 1T big",
            ["100 bytes: '/workspace/big'", "not deleted: '/workspace/data'"],
        ),
        ("mv data a-very-long-name", ["20 characters: '/workspace/a-very-long-name'", "not deleted"]),
        ("mv data a-very-long-name; echo >data", ["whose move failed: '/workspace/data'"]),
        ("mv data a-very-long-name; mkdir data; echo >data/a", ["is not deleted: '/workspace/data/a'"]),
        ("mv data big; truncate -s 99 big", ["at most 100 bytes: '/workspace/big'", "not deleted"]),
        ("rm data; mkdir d; touch d/{1..30}", ["at most 3 files: 30 in '/workspace/d/'", "not deleted"]),
    ],
)
async def test_file_that_is_not_kept_is_named_and_costs_no_other_file(
    create_sandbox, command, expected_notices
):
    files = {"/workspace/data": b"original", "/workspace/fix.py": b"bug"}
    quota = {"max_total_bytes": 100, "max_file_bytes": 100, "max_file_count": 3, "max_path_length": 20}
    command = f"{command}; printf fixed >fix.py; printf new >new.py"
    result = await run_in_sandbox(create_sandbox(), command, files, 30, **quota)
    assert result.written_files == {"/workspace/fix.py": b"fixed", "/workspace/new.py": b"new"}
    assert result.deleted_paths == []
    assert [notice for notice in expected_notices if notice not in result.output] == []


async def test_move_succeeds_in_a_full_workspace(create_sandbox):
    files = {"/workspace/a": b"full"}
    result = await run_in_sandbox(create_sandbox(), "mv a b", files, 30, max_total_bytes=4, max_file_count=1)
    assert result == Effects("", 0, {"/workspace/b": b"full"}, ["/workspace/a"])


async def test_truncated_output_retains_head_and_tail(create_sandbox):
    result = await run_in_sandbox(create_sandbox(max_output_bytes=100), "seq 100000", {}, 30)
    assert result.output.startswith("1\n2\n")
    assert result.output.endswith("99999\n100000\n")
    assert "588,795 bytes are left out" in result.output
    assert len(result.output) < 200


async def test_timeout_kills_all_processes_and_returns_partial_changes(create_sandbox, sleeping_processes):
    result = await run_in_sandbox(
        create_sandbox(), f"echo started | tee log; {sleeping_processes.command}", {}, 2
    )
    assert result.output == "started\n\n[Stopped: the command timed out after 2 seconds.]"
    assert (result.exit_code, result.written_files) == (124, {"/workspace/log": b"started\n"})
    assert sleeping_processes.count_running() == 0


async def test_background_processes_are_killed_when_the_command_exits(create_sandbox, sleeping_processes):
    result = await run_in_sandbox(
        create_sandbox(),
        f"{sleeping_processes.detached_command}; until pgrep -x sleep; do sleep 0.01; done",
        {},
        30,
    )
    assert (result.exit_code, sleeping_processes.count_running()) == (0, 0)


async def test_cancellation_kills_all_processes(create_sandbox, sleeping_processes):
    task = asyncio.create_task(run_in_sandbox(create_sandbox(), sleeping_processes.command, {}, 60))
    await sleeping_processes.wait_for_count(2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert sleeping_processes.count_running() == 0


async def test_cancellation_at_any_stage_leaves_no_files_or_processes(create_sandbox, sleeping_processes):
    sandbox = create_sandbox()
    for delay in (0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(
                run_in_sandbox(sandbox, sleeping_processes.command, {"/workspace/a": b""}, 60), delay
            )
    assert await run_in_sandbox(sandbox, "ls", {}, 30) == Effects("", 0, {}, [])
    assert sleeping_processes.count_running() == 0


@pytest.mark.parametrize(
    ("command", "files", "expected_message"),
    [
        ("true", {"/etc/a": b""}, "not a plain path"),
        ("true", {"/workspace/../tmp/a": b""}, "not a plain path"),
        ("true", {"/workspace/a": b"", "/workspace/a/b": b""}, "File exists: '/workspace/a'"),
        ("true", {"/workspace/a": bytes(2**20 + 1)}, "the sandbox holds 1,048,576"),
        ("echo \0", {}, "null byte"),
    ],
)
async def test_invalid_request_is_rejected_with_the_cause(create_sandbox, command, files, expected_message):
    with pytest.raises(UserFacingError, match=expected_message):
        await run_in_sandbox(create_sandbox(max_disk_bytes=2**20), command, files, 30)
