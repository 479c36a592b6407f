"""The tools that list and read servers' resources."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool

from agents.core.errors import UserFacingError
from agents.tools.mcp.connection_manager import McpConnectionManager
from agents.tools.mcp.tool_adapter import McpTool

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

RESOURCE_TOOL_NAMES = ("list_mcp_resources", "read_mcp_resource")
MAX_LISTED_COUNT = 5_000  # of resources, and of templates

type _Operation = Callable[[dict[str, Any], Client], Awaitable[CallToolResult]]


def build_resource_tools(manager: McpConnectionManager, server_names: Sequence[str]) -> list[BaseTool]:
    def build_tool(
        name: str, description: str, operation: _Operation, argument_names: list[str], *, is_open_world: bool
    ) -> BaseTool:
        async def send_request(arguments: dict[str, Any]) -> CallToolResult:
            if arguments.get("server") not in server_names:
                raise UserFacingError(f"server must be one of: {', '.join(server_names)}.")
            return await manager.send_request(arguments["server"], name, partial(operation, arguments))

        properties = {"server": {"type": "string", "enum": list(server_names)}} | {
            argument_name: {"type": "string"} for argument_name in argument_names
        }
        return McpTool(
            name=name,
            description=description,
            args_schema={"type": "object", "properties": properties, "required": list(properties)},
            metadata={"readOnlyHint": True, "openWorldHint": is_open_world},
            handle_tool_error=True,
            call_tool=send_request,
        )

    list_name, read_name = RESOURCE_TOOL_NAMES
    return [
        build_tool(list_name, "List an MCP server's resources.", _list_resources, [], is_open_world=False),
        # A URI is the model's text, which a server may pass on to any host.
        build_tool(read_name, "Read an MCP resource.", _read_resource, ["uri"], is_open_world=True),
    ]


async def _list_resources(_: dict[str, Any], client: Client) -> CallToolResult:
    from mcp.types import CallToolResult, TextContent

    resources = await _list_pages(client.list_resources, "resources")
    templates = await _list_pages(client.list_resource_templates, "resource_templates")
    lines = [_describe_resource(resource.uri, resource) for resource in resources]
    lines += [_describe_resource(template.uri_template, template) for template in templates]
    if max(len(resources), len(templates)) >= MAX_LISTED_COUNT:
        lines.append("The server may have more.")
    return CallToolResult(content=[TextContent(text="\n".join(lines) or "It has no resources.")])


async def _list_pages(list_page: Callable[..., Awaitable[Any]], attribute_name: str) -> list[Any]:
    from mcp import MCPError, types

    items: list[Any] = []
    cursor = None
    while len(items) < MAX_LISTED_COUNT:
        try:
            page = await list_page(cursor=cursor)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:  # many servers implement only one of the two lists
                break
            raise
        items += getattr(page, attribute_name)
        if not (cursor := page.next_cursor):
            break
    return items


def _describe_resource(uri: str, resource: Any) -> str:
    return " | ".join(filter(None, [uri, resource.name, resource.mime_type, resource.description]))


async def _read_resource(arguments: dict[str, Any], client: Client) -> CallToolResult:
    from mcp.types import CallToolResult, EmbeddedResource

    result = await client.read_resource(str(arguments.get("uri", "")))
    return CallToolResult(content=[EmbeddedResource(resource=contents) for contents in result.contents])
