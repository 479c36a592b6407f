"""What one server offers to agents, after `includeTools`, `excludeTools` and schema adaptation."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.tools import BaseTool

from agents.core.suggestions import find_closest_name
from agents.tools.mcp.config import McpServerConfig
from agents.tools.mcp.schemas import UnsupportedSchemaError
from agents.tools.mcp.tool_adapter import build_langchain_tool
from agents.tools.mcp.tool_names import build_tool_names

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

# Takes the name that the model sees, the server's name for the tool, and the arguments.
type ToolCaller = Callable[[str, str, dict[str, Any]], Awaitable[CallToolResult]]


class ServerListing(NamedTuple):
    """What a server declares."""

    tools: Mapping[str, Tool]  # by the server's name for each
    instructions: str
    has_resources: bool
    dropped_names: Collection[str] = ()  # of the tools that the library refuses


@dataclass(frozen=True, kw_only=True)
class ServerCatalog:
    tools: Mapping[str, BaseTool] = field(default_factory=dict)  # by the name that the model sees
    definition_length: int = 0  # of all the tools' descriptions and schemas, in characters
    instructions: str = ""
    has_resources: bool = False
    warnings: tuple[str, ...] = ()  # for the operator


@dataclass(frozen=True, kw_only=True)
class CatalogBuilder:
    server_name: str
    config: McpServerConfig
    all_server_names: Collection[str]
    reserved_names: Collection[str]  # of the built-in tools and the project's
    call_tool: ToolCaller

    def build_catalog(self, listing: ServerListing) -> ServerCatalog:
        """Validates each schema, so call it off the event loop."""
        warnings = list(self._list_unmatched_patterns([*listing.tools, *listing.dropped_names]))
        warnings += [
            f"{name} is another client's field, and has no effect." for name in self.config.ignored_fields
        ]
        warnings += [
            f"{mcp_name!r} is left out: its x-mcp-header annotation is invalid."
            for mcp_name in sorted(filter(self._is_selected, listing.dropped_names))
        ]
        default_names = build_tool_names(self.server_name, listing.tools, self.all_server_names)
        names = build_tool_names(self.server_name, listing.tools, self.all_server_names, self.reserved_names)
        tools = {}
        # Sorted, because a change of order would invalidate the provider's prompt cache.
        for mcp_name in sorted(filter(self._is_selected, listing.tools)):
            name, definition = names[mcp_name], listing.tools[mcp_name]
            if definition.execution and definition.execution.task_support == "required":
                warnings.append(f"{mcp_name!r} is left out: it needs MCP tasks, which are not supported.")
                continue
            try:
                tools[name] = build_langchain_tool(name, definition, partial(self.call_tool, name, mcp_name))
            except UnsupportedSchemaError as error:
                warnings.append(f"{mcp_name!r} is left out: {error}.")
                continue
            if name != default_names[mcp_name]:
                warnings.append(f"{mcp_name!r} is named {name}, because {default_names[mcp_name]} is taken.")
        return ServerCatalog(
            tools=tools,
            definition_length=sum(len(json.dumps(tool.tool_call_schema)) for tool in tools.values()),
            instructions=listing.instructions,
            has_resources=listing.has_resources,
            warnings=tuple(warnings),
        )

    def _is_selected(self, mcp_name: str) -> bool:
        def matches_any(patterns: Collection[str]) -> bool:
            return any(fnmatchcase(mcp_name, pattern) for pattern in patterns)

        include_tools = self.config.include_tools
        is_included = include_tools is None or matches_any(include_tools)
        return is_included and not matches_any(self.config.exclude_tools)

    def _list_unmatched_patterns(self, mcp_names: Collection[str]) -> Iterator[str]:
        config = self.config
        for option, patterns in (
            ("includeTools", config.include_tools),
            ("excludeTools", config.exclude_tools),
        ):
            for pattern in patterns or ():
                if not any(fnmatchcase(mcp_name, pattern) for mcp_name in mcp_names):
                    closest_name = find_closest_name(pattern, mcp_names)
                    suggestion = f" Did you mean {closest_name!r}?" if closest_name else ""
                    yield f"{option} has {pattern!r}, which matches no tool.{suggestion}"
