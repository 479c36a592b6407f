"""How a built-in tool declares that it always needs approval, and what the approver sees."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from langchain_core.tools import BaseTool

from agents.runtime.run import Run

type PreviewBuilder = Callable[[Run, Mapping[str, Any]], Awaitable[Mapping[str, Any]]]

_METADATA_KEY = "sidethread_approval_preview"


def require_approval(tool: BaseTool, build_preview: PreviewBuilder) -> BaseTool:
    """The request shows the result of `build_preview` for the call's arguments, and cannot be edited."""
    tool.metadata = {**(tool.metadata or {}), _METADATA_KEY: build_preview}
    return tool


def find_preview_builder(tool: BaseTool) -> PreviewBuilder | None:
    builder: PreviewBuilder | None = (tool.metadata or {}).get(_METADATA_KEY)
    return builder
