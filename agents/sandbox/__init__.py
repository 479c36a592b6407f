"""Stateless command execution: a sandbox receives files, runs one command and returns the file changes."""

from agents.sandbox.allow_list import HostAllowList
from agents.sandbox.backend_adapter import BackendSandbox
from agents.sandbox.base import CommandResult, Sandbox, SandboxLimits, Workspace
from agents.sandbox.bubblewrap import BubblewrapSandbox, diagnose_bubblewrap
from agents.sandbox.guest.changes import format_paths
from agents.sandbox.guest.workspace import FileEntry, Quota
from agents.sandbox.memory_workspace import MemoryWorkspace
from agents.sandbox.mounts import BindMount

__all__ = [
    "BackendSandbox",
    "BindMount",
    "BubblewrapSandbox",
    "CommandResult",
    "FileEntry",
    "HostAllowList",
    "MemoryWorkspace",
    "Quota",
    "Sandbox",
    "SandboxLimits",
    "Workspace",
    "diagnose_bubblewrap",
    "format_paths",
]
