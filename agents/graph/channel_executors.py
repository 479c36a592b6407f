"""Runs each thread on the graphs of its channel. A thread never changes channel, so its prefix is stable."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache

from agents.graph.builder import GraphBuilder
from agents.graph.channel_definition import ChannelDefinition, find_channel_key
from agents.graph.channel_scope import list_denied_tool_names, restrict_agent
from agents.runtime.run import GraphExecutor, Run
from agents.services.run_lifecycle import RunResult


def build_channel_executors(builder: GraphBuilder) -> dict[str, GraphExecutor]:
    """Return the executors by `Thread.agent_name`, which is empty for the orchestrator."""
    builder.guard_project_graphs()
    executors = builder.build_executors()  # now, so that a mistake stops the start
    channels = builder.factory.agent.channels
    if not channels:
        return executors

    @cache  # on first use, so that the start does not slow with the number of channels
    def get_executors(key: str | None) -> Mapping[str, GraphExecutor]:
        return executors if key is None else _restrict_builder(builder, channels[key]).build_executors()

    return {name: _ChannelExecutor(channels, get_executors) for name in executors}


def _restrict_builder(builder: GraphBuilder, channel: ChannelDefinition) -> GraphBuilder:
    factory = builder.factory
    restricted_factory = replace(
        factory,
        agent=restrict_agent(factory.agent, channel),
        allowed_mcp_names=channel.tools,
        denied_tool_names=list_denied_tool_names(factory.agent, channel),
    )
    instructions = f"{builder.instructions.strip()}\n\n{channel.instructions}"
    return replace(builder, factory=restricted_factory, instructions=instructions)


@dataclass(frozen=True, slots=True)
class _ChannelExecutor:
    channel_keys: Collection[str]
    get_executors: Callable[[str | None], Mapping[str, GraphExecutor]]

    async def execute(self, run: Run) -> RunResult:
        key, agent_name = find_channel_key(self.channel_keys, run.thread.channel_id), run.thread.agent_name
        executors = await asyncio.to_thread(self.get_executors, key)
        if agent_name not in executors:
            return RunResult("error", f"{agent_name} is no longer available in this channel.")
        return await executors[agent_name].execute(run)
