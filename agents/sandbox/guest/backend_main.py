"""Entry point in a Deep Agents backend, which other sessions and other workers may share.

    acquire SESSION_ID SECONDS   lease the backend for SECONDS, or exit with EXIT_BUSY
    run SESSION_ID               handle the request in the session directory, and write the response there
    release SESSION_ID           kill the command, delete its files, and release the lease

A session uploads its files only while it holds the lease. They are deleted before the next lease is granted.
"""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .command_runner import call_prctl, handle_request, kill_process
from .serialization import read_header
from .workspace import WORKSPACE

EXIT_BUSY = 75
PART_BYTES = 8 * 2**20  # a backend transfers whole files, so requests and responses are split
CLEANED_DIRECTORIES = (WORKSPACE, Path("/tmp"), Path("/var/tmp"), Path("/dev/shm"))
PR_SET_CHILD_SUBREAPER = 36

# Workers of different versions can share a backend, so these values and the lease's JSON keys are fixed.
STATE_DIRECTORY = Path("/tmp/sidethread")
LEASE_PATH = STATE_DIRECTORY / "claim.json"
LEASE_LOCK_PATH = STATE_DIRECTORY / "claim.lock"
RUN_LOCK_PATH = STATE_DIRECTORY / "run.lock"
SESSION_ID_VARIABLE = "SIDETHREAD_RUN"


class Lease(NamedTuple):
    session_id: str
    expires_at: float
    preexisting_paths: list[str]


def get_session_directory(session_id: str) -> Path:
    return STATE_DIRECTORY / session_id


def get_program_path(session_id: str) -> Path:
    return STATE_DIRECTORY / f"{session_id}.pyz"


def get_part_path(session_id: str, name: str, index: int) -> Path:
    return get_session_directory(session_id) / f"{name}.{index}"


class BackendSupervisor:
    def __init__(self, session_id: str) -> None:
        self._session_id = session_id

    def apply_limits(self) -> None:
        """The backend enforces its own limits."""

    def find_limit_violation(self) -> str | None:
        if not get_session_directory(self._session_id).exists():
            sys.exit("Cancelled.")
        return None

    def kill_descendants(self) -> None:
        # Orphans are reparented to this subreaper, so repeatedly killing its children reaches all of them.
        for pid, status in _read_proc_files("status"):
            if f"\nPPid:\t{os.getpid()}\n".encode() in status:
                kill_process(pid)


def acquire_lease(session_id: str, lease_seconds: str) -> None:
    with _lock_file(LEASE_LOCK_PATH):
        if lease := _read_lease():
            if time.time() < lease.expires_at:
                sys.exit(EXIT_BUSY)
            _revoke_lease(lease)  # expired: its worker exited without releasing it
        WORKSPACE.mkdir(exist_ok=True)
        if any(WORKSPACE.iterdir()):
            sys.exit(f"{WORKSPACE} must be empty, since it is wiped after each command.")
        get_session_directory(session_id).mkdir()
        _write_lease(Lease(session_id, time.time() + float(lease_seconds), _list_cleaned_directories()))


def run_request(session_id: str) -> None:
    with _lock_file(RUN_LOCK_PATH):
        call_prctl(PR_SET_CHILD_SUBREAPER, 1)
        signal.signal(signal.SIGTERM, lambda *_: None)  # the command may terminate every Python process
        temp_directory = f"/tmp/scratch-{session_id}"
        Path(temp_directory).mkdir()
        os.environ.update({SESSION_ID_VARIABLE: session_id, "HOME": temp_directory, "TMPDIR": temp_directory})
        with _join_request_parts(session_id).open("rb") as stream:
            response = handle_request(read_header(stream), stream, BackendSupervisor(session_id))
            _write_response_parts(session_id, response)


def _join_request_parts(session_id: str) -> Path:
    path = get_session_directory(session_id) / "request"
    part_paths = (get_part_path(session_id, "request", index) for index in itertools.count())
    with path.open("wb") as file:
        for part_path in itertools.takewhile(Path.exists, part_paths):
            file.write(part_path.read_bytes())
            part_path.unlink()
    return path


def _write_response_parts(session_id: str, pieces: Iterable[bytes]) -> None:
    index = 0
    for piece in pieces:
        with get_part_path(session_id, "response", index).open("ab") as file:
            file.write(piece)
            if file.tell() >= PART_BYTES:
                index += 1


def release_lease(session_id: str) -> None:
    get_program_path(session_id).unlink()
    with _lock_file(LEASE_LOCK_PATH):
        lease = _read_lease()
        if lease and lease.session_id == session_id:
            _revoke_lease(lease)


def _revoke_lease(lease: Lease) -> None:
    _remove_path(get_session_directory(lease.session_id))  # cancels a `run_request` in progress
    with _lock_file(RUN_LOCK_PATH):
        # If the command killed its supervisor, only the environment identifies its processes.
        for pid, environment in _read_proc_files("environ"):
            if f"{SESSION_ID_VARIABLE}={lease.session_id}".encode() in environment:
                kill_process(pid)
        for path in set(_list_cleaned_directories()) - set(lease.preexisting_paths):
            _remove_path(Path(path))
    LEASE_PATH.unlink()


def _read_lease() -> Lease | None:
    if not LEASE_PATH.exists():
        return None
    fields = json.loads(LEASE_PATH.read_text())
    return Lease(fields["token"], fields["until"], fields["found"])


def _write_lease(lease: Lease) -> None:
    fields = {"token": lease.session_id, "until": lease.expires_at, "found": lease.preexisting_paths}
    LEASE_PATH.write_text(json.dumps(fields))


def _list_cleaned_directories() -> list[str]:
    """Return the paths of the top-level entries in `CLEANED_DIRECTORIES`."""
    return [
        str(path) for directory in CLEANED_DIRECTORIES if directory.is_dir() for path in directory.iterdir()
    ]


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        subprocess.run(["chmod", "-R", "u+rwX", path], check=False)
    subprocess.run(["rm", "-rf", path], check=True)


def _read_proc_files(file_name: str) -> Iterator[tuple[int, bytes]]:
    """Yield each PID with the content of `/proc/PID/file_name`."""
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield int(process_directory.name), (process_directory / file_name).read_bytes()


@contextmanager
def _lock_file(path: Path) -> Iterator[None]:
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def main() -> None:
    subcommand, *arguments = sys.argv[1:]
    handlers: dict[str, Callable[..., None]] = {
        "acquire": acquire_lease,
        "run": run_request,
        "release": release_lease,
    }
    handlers[subcommand](*arguments)
