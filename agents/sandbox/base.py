"""The interfaces of a sandbox, and of the files that it runs a command on."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from agents.sandbox.guest.workspace import FileEntry, Quota

MIB = 2**20


@dataclass(frozen=True)
class CommandResult:
    """`output` also reports a kill, truncation and each file that was not kept."""

    output: str
    exit_code: int
    deleted_paths: list[str]


@dataclass(frozen=True)
class SandboxLimits:
    """Resource limits for one command."""

    max_output_bytes: int = 30_000
    # For the input files; in bubblewrap, also for each writable directory. It exceeds a conversation's quota
    # because each file occupies whole pages, and `sed -i` needs a second copy of one.
    max_disk_bytes: int = 640 * MIB

    # Bubblewrap only: a Deep Agents backend enforces its own limits.
    max_memory_bytes: int = 2048 * MIB  # total of all processes
    max_processes: int = 256  # includes threads
    max_disk_files: int = 200_000


class Workspace(Protocol):
    """The files for one command, whose paths all start with `/workspace/`."""

    entries: Mapping[str, FileEntry]
    quota: Quota

    def iter_contents(self) -> AsyncIterator[bytes]:
        """Yield the concatenated contents of `entries`, in order."""
        ...

    async def stage_file(self, path: str, kind: str, pieces: AsyncIterator[bytes]) -> None:
        """Consume a file that the command wrote. It is valid only if `Sandbox.run` then returns."""


class Sandbox(Protocol):
    async def run(self, command: str, workspace: Workspace, timeout: float) -> CommandResult:
        """Run `command` in a copy of `workspace`, and pass each changed file to `workspace.stage_file`.

        Raises `UserFacingError` if the command cannot be started or the sandbox itself fails.
        """
        ...
