"""How a tool declares what it reads and sends. `agents.graph.trust_rules` derives approvals from that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool, tool

from agents.core.entities import FILES_SOURCE
from agents.tools.mcp.tool_adapter import McpTool

_METADATA_KEY = "sidethread_data_flow"


@dataclass(frozen=True, slots=True, kw_only=True)
class DataFlow:
    source: str = ""  # completes "It has read ..." in an approval request
    reads_private_data: bool = False
    returns_untrusted_text: bool = True
    sends_data_out: bool = False
    url_argument: str = ""  # the argument that holds the URL to fetch


class FoundUrls(NamedTuple):
    """The artifact of a search or a fetch. Only these URLs become known, and none in the result's text."""

    urls: list[str]
    query: str = ""  # of a search


_NO_FLOW = DataFlow(returns_untrusted_text=False)
_FILE_READ = DataFlow(source=FILES_SOURCE, reads_private_data=True)
# These names are reserved, so no project's tool has one. The task tools record a task's output themselves.
_FLOW_BY_BUILTIN_NAME = {
    **dict.fromkeys(("read_file", "grep", "edit_file", "execute"), _FILE_READ),
    **dict.fromkeys(("ls", "glob", "write_file", "delete", "share_file"), _NO_FLOW),
    **dict.fromkeys(("remember", "forget", "ask_user", "list_async_tasks"), _NO_FLOW),
    **{f"{verb}_async_task": _NO_FLOW for verb in ("start", "check", "update", "cancel")},
    "task": DataFlow(source="a subagent's answer"),
}


def declare_data_flow(
    *,
    source: str = "",
    reads_private_data: bool = False,
    returns_untrusted_text: bool = True,
    sends_data_out: bool = False,
    url_argument: str = "",
) -> Callable[[BaseTool | Callable[..., Any]], BaseTool]:
    """Return a decorator for a tool or a function. docs/security.md explains each parameter."""
    flow = DataFlow(
        source=source,
        reads_private_data=reads_private_data,
        returns_untrusted_text=returns_untrusted_text,
        sends_data_out=sends_data_out,
        url_argument=url_argument,
    )

    def attach_flow(target: BaseTool | Callable[..., Any]) -> BaseTool:
        base_tool = target if isinstance(target, BaseTool) else tool(target)
        return base_tool.model_copy(update={"metadata": {**(base_tool.metadata or {}), _METADATA_KEY: flow}})

    return attach_flow


def get_data_flow(base_tool: BaseTool) -> DataFlow:
    metadata = base_tool.metadata or {}
    if isinstance(base_tool, McpTool):
        # In the MCP specification, `openWorldHint` defaults to true.
        return DataFlow(sends_data_out=metadata.get("openWorldHint") is not False)
    flow: DataFlow = metadata.get(_METADATA_KEY) or _FLOW_BY_BUILTIN_NAME.get(base_tool.name, DataFlow())
    return flow
