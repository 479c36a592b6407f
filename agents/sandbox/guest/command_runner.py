"""Handle one request: write its files, run and monitor its command, and encode the response."""

from __future__ import annotations

import ctypes
import os
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, Protocol

from .changes import FileChanges, compute_changes
from .serialization import encode_header
from .workspace import WORKSPACE, FileEntry, Quota, extract_files, read_content

POLL_INTERVAL_SECONDS = 0.05
EXIT_TIMED_OUT = 124  # as timeout(1) reports it
EXIT_KILLED = 137  # as a shell reports SIGKILL


class ProcessSupervisor(Protocol):
    """The process control that each type of sandbox implements differently."""

    def apply_limits(self) -> None:
        """Set resource limits. Runs in the command's process, between fork and exec."""

    def find_limit_violation(self) -> str | None:
        """Describe the limit that the command has exceeded, if any. Exits if the host has cancelled."""

    def kill_descendants(self) -> None:
        """Kill every process that the command started."""


class TruncatingBuffer:
    """Retains the head and the tail of a command's output. Errors and test summaries are in the tail."""

    def __init__(self, max_bytes: int) -> None:
        self._head_size = max_bytes // 2
        self._content = bytearray()
        self._dropped_bytes = 0

    def append(self, chunk: bytes) -> None:
        self._content += chunk
        excess_bytes = max(0, len(self._content) - 2 * self._head_size)
        del self._content[self._head_size : self._head_size + excess_bytes]
        self._dropped_bytes += excess_bytes

    def __str__(self) -> str:
        head, tail = self._content[: self._head_size], self._content[self._head_size :]
        marker = (
            f"\n[Output cut: {self._dropped_bytes:,} bytes are left out here.]\n"
            if self._dropped_bytes
            else ""
        )
        return (head + marker.encode() + tail).decode(errors="replace")


def handle_request(
    request: dict[str, Any], contents: IO[bytes], supervisor: ProcessSupervisor
) -> Iterator[bytes]:
    """Yield the response in pieces. `contents` is the rest of the request, after its header."""
    try:
        entries = {path: FileEntry(*fields) for path, fields in request["entries"].items()}
        input_states = extract_files(entries, contents)
        process = subprocess.Popen(
            [shutil.which("bash") or "sh", "-c", request["command"]],
            cwd=WORKSPACE,
            env={**_build_cache_environment(), **os.environ},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=supervisor.apply_limits,
        )
    except (OSError, ValueError) as error:
        yield encode_header({"start_error": f"The command could not be started: {error}"})
        return

    output = TruncatingBuffer(request["limits"]["max_output_bytes"])
    exit_code, kill_reason = _monitor_process(process, output, request["timeout"], supervisor)
    notices = [f"[Stopped: {kill_reason}.]"] if kill_reason else []
    try:
        changes = compute_changes(input_states, Quota(*request["quota"]))
    except OSError as error:
        changes = FileChanges({}, [], [f"[None of the file changes were kept: {error}.]"])
    yield encode_header(
        {
            "output": "\n".join(filter(None, [str(output), *notices, *changes.notices])),
            "exit_code": exit_code,
            "entries": changes.written_entries,
            "deleted_paths": changes.deleted_paths,
        }
    )
    for path, entry in changes.written_entries.items():
        yield from read_content(path, entry)


def _build_cache_environment() -> dict[str, str]:
    """Everything in the workspace is stored, so direct the caches of common tools elsewhere."""
    directory = os.environ["TMPDIR"]
    return {
        "PYTHONDONTWRITEBYTECODE": "1",
        # The host's packages register our plugin, but an editable install's source is not mounted.
        "PYTEST_ADDOPTS": f"-o cache_dir={directory}/.pytest_cache -p no:sidethread.pytest_plugin",
        "MYPY_CACHE_DIR": f"{directory}/.mypy_cache",
        "RUFF_CACHE_DIR": f"{directory}/.ruff_cache",
    }


def _monitor_process(
    process: subprocess.Popen[bytes], output: TruncatingBuffer, timeout: float, supervisor: ProcessSupervisor
) -> tuple[int, str | None]:
    """Read output until `process` exits or is killed. Return its exit code and the reason for any kill."""
    assert process.stdout
    stdout_fd = process.stdout.fileno()
    deadline = time.monotonic() + timeout
    next_check_at = 0.0
    try:
        while (exit_code := _reap_children(process.pid)) is None:
            now = time.monotonic()
            if now >= deadline:
                return EXIT_TIMED_OUT, f"the command timed out after {timeout:g} seconds"
            if now >= next_check_at:
                next_check_at = now + POLL_INTERVAL_SECONDS
                if violation := supervisor.find_limit_violation():
                    return EXIT_KILLED, violation
            if not _read_chunk(stdout_fd, output, POLL_INTERVAL_SECONDS):
                time.sleep(0.002)  # avoids a busy loop: select() returns at once for a pipe at EOF
        return exit_code, None
    finally:
        with suppress(ChildProcessError):
            while True:
                supervisor.kill_descendants()
                os.wait()
        while _read_chunk(stdout_fd, output, 0):
            pass


def _reap_children(command_pid: int) -> int | None:
    """Reap exited children, including orphans. Return the exit code of `command_pid` if it has exited."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == command_pid:
            exit_code = os.waitstatus_to_exitcode(status)
            return exit_code if exit_code >= 0 else 128 - exit_code


def _read_chunk(descriptor: int, output: TruncatingBuffer, timeout: float) -> bool:
    """Append available bytes to `output`. Return False on timeout or EOF."""
    readable, _, _ = select.select([descriptor], [], [], timeout)
    chunk = os.read(descriptor, 65536) if readable else b""
    output.append(chunk)
    return bool(chunk)


def kill_process(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def call_prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")
