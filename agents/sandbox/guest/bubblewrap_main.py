"""Entry point as PID 1 of a bubblewrap sandbox. Reads the request on stdin; writes the response to stdout.

The command cannot signal PID 1, and when PID 1 exits the kernel kills every process in the namespace.
"""

from __future__ import annotations

import os
import re
import resource
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path

from .command_runner import call_prctl, handle_request, kill_process
from .proxy_listener import send_proxy_listener
from .serialization import read_header
from .workspace import WORKSPACE

WRITABLE_DIRECTORIES = (WORKSPACE, Path("/tmp"), Path("/dev/shm"))
PR_SET_DUMPABLE = 4
MEMORY_USAGE_PATTERN = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s+(\d+) kB", re.MULTILINE)


class BubblewrapSupervisor:
    def __init__(self, limits: dict[str, int]) -> None:
        self._limits = limits

    def apply_limits(self) -> None:
        for resource_id, limit in (
            (resource.RLIMIT_DATA, self._limits["max_memory_bytes"]),
            (resource.RLIMIT_NPROC, self._limits["max_processes"] + 1),  # the count includes the guest
            (resource.RLIMIT_NOFILE, 1024),
            (resource.RLIMIT_CORE, 0),
        ):
            with suppress(ValueError):  # the inherited hard limit is already lower
                resource.setrlimit(resource_id, (limit, limit))
        os.nice(10)

    def find_limit_violation(self) -> str | None:
        if select.select([sys.stdin], [], [], 0)[0]:
            sys.exit("Cancelled.")  # EOF on stdin: the host process has cancelled or exited
        max_memory_bytes = self._limits["max_memory_bytes"]
        if sum(map(_read_memory_bytes, Path("/proc").glob("[0-9]*"))) > max_memory_bytes:
            return f"the command used more than {max_memory_bytes // 2**20:,} MiB of memory"
        # An empty file uses kernel memory, but does not count towards the tmpfs size limit.
        inode_count = sum(usage.f_files - usage.f_ffree for usage in map(os.statvfs, WRITABLE_DIRECTORIES))
        if inode_count > self._limits["max_disk_files"]:
            return f"the command made more than {self._limits['max_disk_files']:,} files"
        return None

    def kill_descendants(self) -> None:
        kill_process(-1)


def _read_memory_bytes(process_directory: Path) -> int:
    if process_directory.name == "1":
        return 0
    with suppress(FileNotFoundError, ProcessLookupError):
        # Any live thread reports the whole process's memory. The main thread reports none once it exits.
        for thread_directory in (process_directory / "task").iterdir():
            if sizes_kib := MEMORY_USAGE_PATTERN.findall((thread_directory / "status").read_bytes()):
                return 1024 * sum(map(int, sizes_kib))
    return 0


def main() -> None:
    if os.getpid() != 1:
        sys.exit(f"This program must run as PID 1 of a sandbox, not as PID {os.getpid()}.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 does receive a signal that has a handler
    Path("/proc/self/oom_score_adj").write_text("1000")  # the OOM killer selects the sandbox first
    call_prctl(PR_SET_DUMPABLE, 0)  # denies the command access to this process's memory and descriptors
    send_proxy_listener(channel_fd=int(sys.argv[1]))
    request = read_header(sys.stdin.buffer)
    supervisor = BubblewrapSupervisor(request["limits"])
    sys.stdout.buffer.writelines(handle_request(request, sys.stdin.buffer, supervisor))
