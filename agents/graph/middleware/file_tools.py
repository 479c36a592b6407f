"""Deep Agents' file tools, with shorter descriptions.

The stock ones add about 900 tokens to every request, and describe backends and media that do not apply here.
"""

from functools import cache
from typing import Any

from deepagents.backends.protocol import BackendProtocol
from deepagents.middleware.filesystem import FilesystemMiddleware, FilesystemPermission
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel

from agents.graph.read_file_tool import build_file_reader
from agents.graph.tool_schemas import replace_descriptions
from agents.tools.closure_tools import create_template
from agents.tools.hints import mark_idempotent, mark_read_only

_DESCRIPTIONS = {
    "ls": "List a directory.",
    "read_file": "Read text, an image, PDF, xlsx, docx, pptx or a zip's list of files. Text follows a "
    "`@@ ... @@` status line, which is not part of the file. Read independent files in parallel.",
    "write_file": "Create a file, or replace all of one. To change part of a file, use edit_file.",
    "edit_file": "Replace exact text in a file that you have read. Keep its indentation.",
    "delete": "Delete a file, or a directory with all that it holds. This cannot be undone.",
    "glob": "Find files by name.",
    "grep": "Search the files for literal text, not a regular expression.",
}
FILE_TOOL_NAMES: Any = list(_DESCRIPTIONS)

_ARGUMENT_DESCRIPTIONS: dict[str, str | None] = {
    "file_path": "An absolute path.",
    "path": "A directory's absolute path.",
    "offset": "The first line, from 0.",
    "limit": "A number of lines.",
    "old_string": "Must occur exactly once, unless replace_all is set.",
    "glob": "Only files that match this glob, such as *.py.",
    "output_mode": "`content` returns the matching lines with their numbers.",
    # Their names are enough.
    **dict.fromkeys(("content", "new_string", "replace_all", "max_count", "ignore_case")),
}
_GLOB_PATTERN = (
    "Such as *.py, src/**/*.md or *.{yml,yaml}. With no slash, it matches names at any depth. Wildcards skip "
    "a leading dot."
)


def build_file_middleware(
    backend: BackendProtocol, permissions: list[FilesystemPermission] | None
) -> FilesystemMiddleware[Any, Any]:
    """`read_file` does not check `permissions`, which must restrict only writes."""
    middleware: FilesystemMiddleware[Any, Any] = FilesystemMiddleware(
        backend=backend,
        tools=FILE_TOOL_NAMES,
        custom_tool_descriptions=_DESCRIPTIONS,
        permissions=permissions,
        human_message_token_limit_before_evict=None,  # HistoryMiddleware knows the model's window
    )
    middleware.tools = [_adapt_tool(tool, backend) for tool in middleware.tools]
    return middleware


def _adapt_tool(tool: BaseTool, backend: BackendProtocol) -> BaseTool:
    assert isinstance(tool, StructuredTool)
    schema: Any = tool.args_schema
    coroutine = build_file_reader(backend) if tool.name == "read_file" else tool.coroutine
    template = _create_file_tool_template(tool.name, tool.description, schema)
    return template.model_copy(update={"func": tool.func, "coroutine": coroutine})


@cache  # every graph has the same file tools, and creating a model class is slow
def _create_file_tool_template(name: str, description: str, schema: type[BaseModel]) -> BaseTool:
    tool = StructuredTool(name=name, description=description, args_schema=_shorten_schema(name, schema))
    if name in ("ls", "read_file", "glob", "grep"):
        mark_read_only(tool)
    elif name in ("write_file", "delete"):
        mark_idempotent(tool)
    return create_template(tool)


def _shorten_schema(tool_name: str, schema: type[BaseModel]) -> type[BaseModel]:
    pattern_description = _GLOB_PATTERN if tool_name == "glob" else None
    return replace_descriptions(schema, _ARGUMENT_DESCRIPTIONS | {"pattern": pattern_description})
