"""Runs a command on files in memory, and collects all of its effects for one comparison."""

from dataclasses import dataclass, field

from agents.sandbox import MemoryWorkspace
from agents.sandbox.memory_workspace import DEFAULT_QUOTA


@dataclass
class Effects:
    output: str
    exit_code: int
    written_files: dict
    deleted_paths: list
    written_kinds: dict = field(default_factory=dict)


async def run_in_sandbox(sandbox, command, files, timeout, kinds=None, **quota):
    workspace = MemoryWorkspace(files, kinds, DEFAULT_QUOTA._replace(**quota))
    result = await sandbox.run(command, workspace, timeout)
    return Effects(
        result.output,
        result.exit_code,
        workspace.written_contents,
        result.deleted_paths,
        workspace.written_kinds,
    )
