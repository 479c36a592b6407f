"""Tools that each graph defines again. Inferring their schemas costs more than compiling the graph."""

from collections.abc import Awaitable, Callable
from types import CodeType

from langchain_core.tools import BaseTool, tool

type ToolFunction = Callable[..., Awaitable[str]]

_templates: dict[CodeType, BaseTool] = {}


def closure_tool(description: str | None = None) -> Callable[[ToolFunction], BaseTool]:
    """Like `@tool`, for a nested function whose signature does not depend on the enclosing scope."""

    def create_tool(function: ToolFunction) -> BaseTool:
        code = function.__code__
        if code not in _templates:
            _templates[code] = create_template(tool(description=description)(function))
        copy = _templates[code].model_copy(update={"coroutine": function})
        if description and description != copy.description:
            copy.description = description
        return copy

    return create_tool


def create_template(source: BaseTool) -> BaseTool:
    """Return `source` without its functions. Copies of the result share its schemas."""
    template = source.model_copy(update={"func": None, "coroutine": None})
    _ = template.tool_call_schema  # memoised on first access
    return template
