"""Derives from an agent's definition what one entry of `channels` leaves of it."""

from typing import Any

from langchain_core.tools import BaseTool

from agents.graph.agent_definition import AgentDefinition, BaseDefinition, SubagentDefinition
from agents.graph.channel_definition import ChannelDefinition, find_channel_key
from agents.tools.mcp.tool_names import build_tool_prefix
from agents.tools.web import fetch_page, web_search

SHELL_TOOL_NAME = "execute"


def list_denied_tool_names(agent: AgentDefinition, channel: ChannelDefinition) -> frozenset[str]:
    """Return the tools that no agent may call in `channel`. `McpToolset` filters its own."""
    if channel.tools is None:
        return frozenset()
    # A built-in subagent would be useless without these, so they count only if the orchestrator has them.
    names = {
        get_tool_name(tool)
        for definition in agent.list_definitions()
        for tool in definition.list_tools()
        if definition is agent or not (tool is fetch_page or tool is web_search)
    }
    return frozenset(names.union([SHELL_TOOL_NAME] if agent.shell else []) - channel.tools)


def is_tool_denied(agent: AgentDefinition, channel_id: str, tool_name: str) -> bool:
    key = find_channel_key(agent.channels, channel_id)
    return key is not None and tool_name in list_denied_tool_names(agent, agent.channels[key])


def restrict_agent(agent: AgentDefinition, channel: ChannelDefinition) -> AgentDefinition:
    denied_names = list_denied_tool_names(agent, channel)

    def restrict_tools[T: BaseDefinition](definition: T, **fields: Any) -> T:
        if definition.tools is not None:
            fields["tools"] = [tool for tool in definition.tools if get_tool_name(tool) not in denied_names]
        fields["shell"] = definition.shell and SHELL_TOOL_NAME not in denied_names
        fields["mcp_servers"] = [name for name in definition.mcp_servers if _uses_server(channel, name)]
        return definition.model_copy(update=fields)

    subagents = [restrict_tools(subagent) for subagent in agent.subagents if _has_subagent(channel, subagent)]
    background_tools = [name for name in agent.background_tools if name not in denied_names]
    return restrict_tools(agent, subagents=subagents, background_tools=background_tools)


def get_tool_name(tool: BaseTool | dict[str, Any]) -> str:
    """A provider's own tool is a dictionary, which may have only a `type`."""
    if isinstance(tool, BaseTool):
        return tool.name
    return str(tool.get("function", tool).get("name") or tool.get("type") or next(iter(tool), ""))


def _has_subagent(channel: ChannelDefinition, subagent: SubagentDefinition) -> bool:
    if channel.subagents is not None:
        return subagent.name in channel.subagents
    # The tools of a compiled or remote graph are not declared, so they cannot be checked against the list.
    return channel.tools is None or not subagent.has_own_graph


def _uses_server(channel: ChannelDefinition, server_name: str) -> bool:
    prefix = build_tool_prefix(server_name)
    return channel.tools is None or any(
        name == server_name or name.startswith(prefix) for name in channel.tools
    )
