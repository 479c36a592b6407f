"""Checks a project's tool names and graphs, and gives its errors a source location."""

import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from langgraph.pregel import Pregel

from agents.core.errors import ConfigurationError
from agents.core.redaction import format_error
from agents.core.suggestions import suggest_name
from agents.graph.agent_definition import AgentDefinition
from agents.graph.channel_scope import get_tool_name
from agents.graph.middleware.file_tools import FILE_TOOL_NAMES
from agents.tools.mcp.resource_tools import RESOURCE_TOOL_NAMES
from agents.tools.mcp.tool_names import build_tool_prefix
from agents.tools.mcp.toolset import HELPER_TOOL_NAMES
from agents.tools.repositories import REPOSITORY_TOOL_NAMES
from agents.tools.schedules import SCHEDULE_TOOLS
from agents.tools.slack import SLACK_TOOL_NAMES

_BUILTIN_TOOL_NAMES = {
    *FILE_TOOL_NAMES,
    *(f"{verb}_async_task" for verb in ("start", "check", "update", "cancel")),
    *("list_async_tasks", "task", "ask_user", "share_file", "remember", "forget", "execute"),
}
# A project's own tool may replace one of these.
_DEFAULT_TOOL_NAMES = {
    *SLACK_TOOL_NAMES,
    *RESOURCE_TOOL_NAMES,
    *(tool.name for tool in SCHEDULE_TOOLS),
    "no_reply",
    "wait",
}
_HINTS_BY_PACKAGE = {
    "agent": ". agent.py hides a package named `agent`. Rename that package.",
    "managed_deepagents": ". Import `define_deep_agent` from `agents` instead.",
}
_AGENTS_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def list_reserved_tool_names(agent: AgentDefinition) -> set[str]:
    """Return the names that no MCP server's tool may have."""
    own_names = {name for definition in agent.list_definitions() for name in definition.tool_names}
    return {*own_names, *_BUILTIN_TOOL_NAMES, *_DEFAULT_TOOL_NAMES, *HELPER_TOOL_NAMES}


def check_gates_have_approvers(agent: AgentDefinition, default_approver_ids: Collection[str]) -> None:
    for tool_name, gate in agent.list_gates():
        if not (gate.get("allow_self_approval", True) or "approvers" in gate or default_approver_ids):
            raise ConfigurationError(
                f"agent.py: nobody can approve {tool_name}, because its 'allow_self_approval' is False. "
                "Give it 'approvers', or set APPROVERS."
            )


def check_tool_and_server_names(agent: AgentDefinition, server_names: Collection[str]) -> None:
    all_tool_names = {name for definition in agent.list_definitions() for name in definition.tool_names}
    builtin_names = _BUILTIN_TOOL_NAMES.union(REPOSITORY_TOOL_NAMES if agent.repositories else ())
    mcp_tool_prefixes = tuple(map(build_tool_prefix, server_names))
    for definition in agent.list_definitions():
        if definition is agent:
            location = "agent.py: define_deep_agent"
            known_names = builtin_names | all_tool_names  # subagents inherit its approval rules
        else:
            location = f"agent.py: subagent {definition.name!r}"
            inherited_names = agent.tool_names if definition.tools is None else []
            known_names = builtin_names | {*definition.tool_names, *inherited_names}
        for name in definition.mcp_servers:
            if name not in server_names:
                raise ConfigurationError(
                    f"{location}: mcp.json has no server {name!r}. {suggest_name(name, server_names)}"
                )
        if reserved_names := sorted(builtin_names.intersection(definition.tool_names)):
            raise ConfigurationError(
                f"{location}: {reserved_names[0]!r} is the name of a built-in tool. Rename yours."
            )
        for field in ("interrupt_on", "idempotent_tools"):
            for name in getattr(definition, field, ()):
                if name not in {*known_names, *_DEFAULT_TOOL_NAMES} and not name.startswith(
                    mcp_tool_prefixes
                ):
                    raise ConfigurationError(
                        f"{location}: {field}: there is no tool {name!r}. {suggest_name(name, known_names)}"
                    )


def check_channel_tool_names(agent: AgentDefinition) -> None:
    definitions = agent.list_definitions()
    server_names = {name for definition in definitions for name in definition.mcp_servers}
    mcp_tool_prefixes = tuple(map(build_tool_prefix, server_names))
    own_names = {get_tool_name(tool) for definition in definitions for tool in definition.list_tools()}
    known_names = {
        *own_names,
        *server_names,
        *_BUILTIN_TOOL_NAMES,
        *_DEFAULT_TOOL_NAMES,
        *REPOSITORY_TOOL_NAMES,
    }
    for key, channel in agent.channels.items():
        for name in sorted(channel.tools or ()):
            if name not in known_names and not name.startswith(mcp_tool_prefixes):
                raise ConfigurationError(
                    f"agent.py: define_deep_agent: channels: {key}: there is no tool {name!r}. "
                    + suggest_name(name, own_names | server_names)
                )


def check_subagent_graph(subagent_name: str, graph: object) -> None:
    location = f"agent.py: subagent {subagent_name!r}"
    if not isinstance(graph, Pregel) or "messages" not in graph.channels:
        raise ConfigurationError(
            f"{location} must be a compiled LangGraph graph with `messages` in its state."
        )
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise ConfigurationError(f"{location} has a static breakpoint. Call interrupt() in the node instead.")


@contextmanager
def wrap_errors_with_location(path: Path) -> Iterator[None]:
    """Convert any exception to a `ConfigurationError` that names a line of the project, or else `path`."""
    try:
        yield
    except Exception as error:
        location = _find_source_location(error, path.parent)
        if isinstance(error, ConfigurationError) and location is None and path.name == "agent.py":
            raise  # it concerns a setting, such as MODEL
        reason = str(error) if isinstance(error, ConfigurationError) else format_error(error)
        if isinstance(error, ModuleNotFoundError):
            reason += _HINTS_BY_PACKAGE.get((error.name or "").partition(".")[0], "")
        raise ConfigurationError(f"{location or path.name}: {reason}") from None


def _find_source_location(error: Exception, project_directory: Path) -> str | None:
    """Return the innermost frame of `error` that is in the project's own files."""
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
    for filename, line_number in reversed(frames):
        path = Path(filename)
        is_library = path.is_relative_to(_AGENTS_PACKAGE_DIRECTORY) or "site-packages" in filename
        if path.is_relative_to(project_directory) and not is_library:
            return f"{path.relative_to(project_directory)}, line {line_number}"
    return None
