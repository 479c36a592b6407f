"""Bubblewrap's isolation and resource limits. `test_hosts.py` reruns this module as a non-root user."""

import asyncio
import shlex
import sys

import pytest

from agents.sandbox import BubblewrapSandbox, SandboxLimits, diagnose_bubblewrap
from tests.contract.sandbox.commands import run_in_sandbox

MIB = 2**20


async def run_command(command, **limits):
    return await run_in_sandbox(BubblewrapSandbox(SandboxLimits(**limits)), command, {}, 30)


def build_python_command(source):
    return f"python -c {shlex.quote(source)}"


async def test_diagnose_bubblewrap_returns_none_when_it_works():
    assert await diagnose_bubblewrap() is None


async def test_host_python_runs_a_projects_tests():
    files = {"/workspace/p/test_a.py": b"def test_a(): assert 1 + 1 == 2"}
    result = await run_in_sandbox(
        BubblewrapSandbox(), "cd p && pytest -q --disable-plugin-autoload", files, 60
    )
    assert "1 passed" in result.output
    assert result.written_files == {}


async def test_project_and_host_files_are_not_visible(tmp_path):
    result = await run_command(
        f"ls -d {__file__} {tmp_path} /etc/shadow /etc/ssh /var /sys /usr; cat /etc/passwd"
    )
    assert [line for line in result.output.splitlines() if "No such file" not in line] == [
        "/usr",
        "sandbox:x:65534:65534::/tmp:/bin/sh",
    ]


async def test_data_directory_under_a_system_path_is_hidden(monkeypatch):
    assert (await run_command("ls /usr/share")).output
    monkeypatch.setenv("DATA_DIR", "/usr/share")
    assert (await run_command("ls /usr/share")).output == ""


async def test_only_workspace_and_temp_directories_are_writable():
    directories = f"/ /usr /etc /dev /run {sys.prefix}/bin {sys.prefix}/lib /workspace /tmp /dev/shm"
    result = await run_command(
        f"for directory in {directories}; do test -w $directory && echo $directory; done"
    )
    assert result.output.split() == ["/workspace", "/tmp", "/dev/shm"]


async def test_host_environment_is_not_visible(monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-private")
    result = await run_command("env; cat /proc/*/environ /proc/*/cmdline")
    assert "HOME=/tmp" in result.output
    assert "xoxb-private" not in result.output


async def test_host_loopback_is_unreachable():
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        result = await run_command(f"echo >/dev/tcp/127.0.0.1/{port}")
    assert "Connection refused" in result.output
    assert (
        await run_command(build_python_command("import socket; print(socket.if_nameindex())"))
    ).output == "[(1, 'lo')]\n"


async def test_command_has_no_capabilities_and_cannot_gain_any():
    result = await run_command("grep ^Cap /proc/self/status | cut -f2 | sort -u; unshare --user true")
    capabilities, error_message = result.output.splitlines()
    assert int(capabilities, 16) == 0
    assert "not permitted" in error_message


async def test_command_cannot_signal_or_inspect_its_supervisor():
    result = await run_command(
        "for s in INT TERM STOP KILL; do kill -$s 1; done; ls /proc/1/fd; echo done >a"
    )
    assert "Permission denied" in result.output
    assert result.written_files == {"/workspace/a": b"done\n"}


async def test_process_limit_is_per_sandbox():
    command = build_python_command(
        "import subprocess, time\n"
        "children = []\n"
        "try:\n"
        "    for _ in range(20): children.append(subprocess.Popen(['sleep', '30']))\n"
        "except BlockingIOError: time.sleep(0.5)\n"
        "print(len(children))"
    )
    results = await asyncio.gather(*(run_command(f"exec {command}", max_processes=8) for _ in range(2)))
    assert [result.output for result in results] == ["7\n", "7\n"]


async def test_memory_limit_applies_to_one_process():
    result = await run_command(build_python_command("bytearray(100 * 2**20)"), max_memory_bytes=64 * MIB)
    assert "MemoryError" in result.output


async def test_memory_limit_applies_to_the_total_of_all_processes():
    allocate_command = build_python_command("import time; buffer = b'x' * 30 * 2**20; time.sleep(20)")
    result = await run_command(
        f"for _ in 1 2 3; do {allocate_command} & done; wait", max_memory_bytes=64 * MIB
    )
    assert (result.exit_code, result.output) == (
        137,
        "[Stopped: the command used more than 64 MiB of memory.]",
    )


async def test_memfd_and_system_v_shared_memory_are_disabled():
    memfd_source = (
        "import ctypes; libc = ctypes.CDLL(None); libc.memfd_create(b'a', 0); libc.perror(b'memfd')"
    )
    result = await run_command(build_python_command(memfd_source) + "; ipcmk --shmem 4096")
    assert result.output.count("not implemented") == 2


async def test_only_unix_internet_and_netlink_sockets_can_be_created():
    source = (
        "import errno, socket\n"
        "for create in (socket.socket, socket.socketpair):\n"
        "    families = set(range(46))\n"
        "    for family in range(46):\n"
        "        try: create(family, socket.SOCK_DGRAM)\n"
        "        except OSError as error: families -= {family} if error.errno == errno.EPERM else set()\n"
        "    print(sorted(families))"
    )
    assert (await run_command(build_python_command(source))).output == "[1, 2, 10, 16]\n" * 2


async def test_guest_starts_from_bytecode():
    source = "import sys; sys.path.append('/run/guest.pyz'); import guest.changes as m; print(m.__file__)"
    assert (await run_command(build_python_command(source))).output.endswith("/guest/changes.pyc\n")


@pytest.mark.parametrize("directory", ["/workspace", "/tmp", "/dev/shm"])
async def test_disk_limit_applies_to_each_writable_directory(directory):
    result = await run_command(f"head -c 2M /dev/zero >{directory}/a", max_disk_bytes=MIB)
    assert "No space left" in result.output


async def test_file_count_limit_applies_to_empty_files():
    result = await run_command("touch /tmp/{1..200}; sleep 20", max_disk_files=100)
    assert result.output == "[Stopped: the command made more than 100 files.]"


async def test_killing_the_host_process_kills_all_sandbox_processes(sleeping_processes):
    source = (
        "import asyncio, sys; from agents.sandbox import BubblewrapSandbox, MemoryWorkspace;"
        "asyncio.run(BubblewrapSandbox().run(sys.argv[1], MemoryWorkspace({}), 60))"
    )
    host_process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", source, sleeping_processes.command
    )
    await sleeping_processes.wait_for_count(2)
    host_process.kill()
    await host_process.wait()
    await sleeping_processes.wait_for_count(0)
