"""How a tool declares its side effects: MCP's annotation names, in the tool's `metadata`."""

from langchain_core.tools import BaseTool


def mark_read_only(tool: BaseTool) -> BaseTool:
    """Declare that `tool` changes nothing. Usable as a decorator above `@tool`."""
    tool.metadata = {**(tool.metadata or {}), "readOnlyHint": True}
    return tool


def mark_idempotent(tool: BaseTool) -> BaseTool:
    """Declare that repeating a call to `tool` has no further effect. Usable as a decorator above `@tool`."""
    tool.metadata = {**(tool.metadata or {}), "idempotentHint": True}
    return tool


def is_read_only(tool: BaseTool) -> bool:
    return (tool.metadata or {}).get("readOnlyHint") is True


def is_idempotent(tool: BaseTool) -> bool:
    """Return whether an interrupted call to `tool` may run again."""
    return is_read_only(tool) or (tool.metadata or {}).get("idempotentHint") is True
