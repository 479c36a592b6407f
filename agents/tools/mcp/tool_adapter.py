"""Adapt an MCP tool to a LangChain tool."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool, ToolException

from agents.core.errors import UserFacingError
from agents.core.steps import IS_PRIVATE_KEY
from agents.tools.mcp.results import MessageBlock, convert_result
from agents.tools.mcp.schemas import adapt_schema

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool


class McpTool(BaseTool):
    """Not a `StructuredTool`, which would intercept arguments named `config` or `run_manager`."""

    call_tool: Callable[[dict[str, Any]], Awaitable[Any]]

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        self.metadata = {**(self.metadata or {}), IS_PRIVATE_KEY: True}

    async def _arun(self, /, **arguments: Any) -> str | list[MessageBlock]:
        try:
            result: CallToolResult = await self.call_tool(arguments)
        except UserFacingError as error:
            raise ToolException(str(error)) from None
        blocks = await convert_result(result, self.name)
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        if result.is_error:
            raise ToolException(text or "The tool failed and gave no reason.")
        if any(block["type"] == "image" for block in blocks):
            return blocks
        return text or "The tool finished and returned nothing."

    def _run(self, /, **arguments: Any) -> None:
        raise NotImplementedError("An MCP tool is async only: use ainvoke.")


def build_langchain_tool(
    name: str, definition: Tool, call_tool: Callable[[dict[str, Any]], Awaitable[CallToolResult]]
) -> BaseTool:
    """Raises `UnsupportedSchemaError` if the input schema cannot be adapted."""
    annotations = definition.annotations
    schema, original_names = adapt_schema(definition.input_schema)
    return McpTool(
        name=name,
        description=definition.description or definition.title or definition.name,
        args_schema=schema,
        metadata=annotations.model_dump(by_alias=True, exclude_none=True) if annotations else {},
        handle_tool_error=True,
        call_tool=lambda arguments: call_tool(
            {original_names.get(key, key): value for key, value in arguments.items()}
        ),
    )
