"""The fields of `create_deep_agent` and Managed Deep Agents that have no meaning here.

The table in docs/porting.md repeats these.
"""

from collections.abc import Mapping
from typing import Any

REPLACEMENTS_BY_FIELD = {
    "backend": "Each conversation's files are in the database. Use `shell` and `sandbox` for commands.",
    "cache": "Nothing replaces it. Cache inside your tools.",
    "checkpointer": "Every step is saved in SQLite, or in the Postgres at DATABASE_URL.",
    "context_schema": "Call `caller()` in a tool for the user and the channel.",
    "debug": "Set LOG_LEVEL=DEBUG.",
    "mcp": "Declare servers in mcp.json, and name them in `mcp_servers`.",
    "memory": "Put fixed text in instructions.md. Each channel has the `remember` and `forget` tools.",
    "permissions": "Use `interrupt_on` with `when` on the file tools, or `protect_files` in a subagent.",
    "response_format": "Answers are text for people. Describe their format in `system_prompt`.",
    "skills": "Every agent reads each skill in the project's skills/ directory.",
    "store": "Use the `remember` tool, or your own database in your tools.",
    "webhook": "A task's result wakes the orchestrator, unless `notify_parent` is False.",
}


def remove_ported_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Drop each such field that asks for what happens anyway. Raise `ValueError` for any other."""
    for name, value in values.items():
        if name in REPLACEMENTS_BY_FIELD and not _is_redundant(name, value):
            raise ValueError(f"Sidethread has no field {name!r}. {REPLACEMENTS_BY_FIELD[name]}")
    return {name: value for name, value in values.items() if name not in REPLACEMENTS_BY_FIELD}


def _is_redundant(name: str, value: object) -> bool:
    if name == "skills" and isinstance(value, list | tuple):
        return {str(path).removeprefix("./").strip("/") for path in value} == {"skills"}
    return value is None or (name == "debug" and value is False)
