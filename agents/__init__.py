"""Sidethread's agents. A project's `agent.py` imports what it needs from here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.graph.workspace_files import list_workspace_files, read_workspace_file, write_workspace_file
    from agents.project.builtin_subagents import coder, researcher
    from agents.project.definition import define_deep_agent
    from agents.runtime.context import caller, report_progress
    from agents.tools.data_flow import declare_data_flow

__all__ = [
    "caller",
    "coder",
    "declare_data_flow",
    "define_deep_agent",
    "list_workspace_files",
    "read_workspace_file",
    "report_progress",
    "researcher",
    "write_workspace_file",
]

# Imported on first use: LangChain takes seconds to load, and the Slack side never needs it.
_MODULE_BY_NAME = {
    "caller": "runtime.context",
    "coder": "project.builtin_subagents",
    "declare_data_flow": "tools.data_flow",
    "define_deep_agent": "project.definition",
    "list_workspace_files": "graph.workspace_files",
    "read_workspace_file": "graph.workspace_files",
    "report_progress": "runtime.context",
    "researcher": "project.builtin_subagents",
    "write_workspace_file": "graph.workspace_files",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(import_module(f"agents.{_MODULE_BY_NAME[name]}"), name)
