"""Finds the files in a project directory that look as if they configure the agent, and do not."""

import re
from pathlib import Path

from agents.core.errors import ConfigurationError
from agents.project.imports import list_imported_files

_FILE_NAMES = ("agent.py", "instructions.md", "skills", "mcp.json", ".mcp.json", "langgraph.json")
_LIKELY_MISTAKES_BY_NAME = {
    "agent.py": r"agents\.py|agent\.[jt]s",
    "instructions.md": r"instructions?\.(md|markdown|txt|rtf|docx)",
    "skills": r"skill(s?\.md)?",
    "mcp.json": r"\.?mcp([-_.](config|servers))?\.(jsonc?|toml|ya?ml)(?<!\.mcp\.json)",
}
# Managed Deep Agents loads these by their location.
_REPLACEMENTS_BY_NAME = {
    "channels": "Slack is built in: `sidethread init` sets it up.",
    "connectors": "Declare MCP servers in mcp.json, and name them in `mcp_servers`.",
    "identity.py": "People are identified by Slack: set ALLOWED_USERS, and call `caller()` in tools.",
    "memory.py": "Memory is built in, for each channel: the `remember` and `forget` tools.",
    "sandbox": "Pass `shell=True` to `define_deep_agent`, and `sandbox` for a backend other than bubblewrap.",
    "schedules": "Declare each schedule in `triggers`, in `define_deep_agent`.",
}


def reject_misnamed_files(project_directory: Path) -> None:
    """Raise `ConfigurationError` for a name in the wrong case, or with the `.txt` that some editors add."""
    for path in sorted(project_directory.iterdir()):
        name = path.name.strip().lower().removesuffix(".txt")
        if name in _FILE_NAMES and not (project_directory / name).exists(follow_symlinks=False):
            raise ConfigurationError(f"Sidethread does not read {path.name!r}. Rename it to {name}.")


def list_unused_file_warnings(project_directory: Path) -> list[str]:
    """Call this after the project's modules are imported: a file that they import is in use."""
    project_directory = project_directory.resolve()
    names = sorted(path.name for path in project_directory.iterdir())
    warnings_by_name = {
        name: f"{name}: Managed Deep Agents loads this, and Sidethread does not. {replacement}"
        for name, replacement in _REPLACEMENTS_BY_NAME.items()
        if name in names
    } | {
        name: f"{name} is not read. Sidethread looks for {expected_name}."
        for expected_name, pattern in _LIKELY_MISTAKES_BY_NAME.items()
        for name in names
        if re.fullmatch(pattern, name, re.IGNORECASE) and not (project_directory / expected_name).exists()
    }
    if not warnings_by_name:
        return []  # without a scan of the thousands of loaded modules
    imported_names = {
        path.relative_to(project_directory).parts[0] for path in list_imported_files(project_directory)
    }
    return [warning for name, warning in warnings_by_name.items() if name not in imported_names]
