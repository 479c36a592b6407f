"""Decides which graphs an agent definition needs, and builds an executor for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from deepagents.middleware.subagents import SubAgentMiddleware
from langchain.agents import create_agent
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from agents.graph import prompts
from agents.graph.agent_definition import GENERAL_PURPOSE_NAME, BaseDefinition, SubagentDefinition
from agents.graph.agent_factory import AgentGraphFactory, overrides_hook
from agents.graph.channel_scope import is_tool_denied
from agents.graph.compat import clear_inherited_context
from agents.graph.compiled_graphs import guard_tool_nodes
from agents.graph.middleware.approval import ApprovalMiddleware
from agents.graph.middleware.background_tools import BackgroundToolMiddleware, SingleToolCallMiddleware
from agents.graph.middleware.inbox import InboxMiddleware, InboxStateMiddleware
from agents.graph.middleware.provenance import ProvenanceMiddleware
from agents.graph.middleware.subagent_result import SubagentResultMiddleware
from agents.graph.middleware.tool_errors import ToolErrorRedactionMiddleware
from agents.graph.middleware.types import RunMiddleware
from agents.graph.tool_schemas import replace_descriptions
from agents.graph.trust_rules import FILE_WRITING_TOOL_NAMES
from agents.runtime.context import RunContext
from agents.runtime.local_executor import LocalGraphExecutor
from agents.runtime.remote_executor import RemoteGraphExecutor
from agents.runtime.run import GraphExecutor
from agents.tools.hints import mark_idempotent
from agents.tools.memory import forget, remember
from agents.tools.no_reply import no_reply
from agents.tools.schedules import SCHEDULE_TOOLS
from agents.tools.tasks import build_task_tools
from agents.tools.user_input import ask_user
from agents.tools.wait import wait


@dataclass(frozen=True, kw_only=True)
class GraphBuilder:
    factory: AgentGraphFactory
    instructions: str
    project_graphs: Mapping[str, Pregel[Any, Any]]  # by their id in langgraph.json

    def guard_project_graphs(self) -> None:
        """Modifies the graphs in place. Every channel shares them."""
        agent = self.factory.agent
        for graph in [*self.project_graphs.values(), *(subagent.runnable for subagent in agent.subagents)]:
            if isinstance(graph, Pregel):
                guard_tool_nodes(
                    graph, agent.interrupt_on, self.factory.build_call_guard(), partial(is_tool_denied, agent)
                )

    def build_executors(self) -> dict[str, GraphExecutor]:
        """Return the executors by `Thread.agent_name`, which is empty for the orchestrator."""
        executors = {
            name: self._build_subagent_executor(subagent)
            for name, subagent in self._list_subagents(in_background=True).items()
        }
        for tool in self.factory.agent.tools or ():
            if isinstance(tool, BaseTool) and tool.name in self.factory.agent.background_tools:
                executors[tool.name] = LocalGraphExecutor(self._build_background_tool_graph(tool))
        executors[""] = LocalGraphExecutor(self._build_orchestrator_graph())
        return executors

    def _list_subagents(self, *, in_background: bool) -> dict[str, SubagentDefinition]:
        agent = self.factory.agent
        # It has all of the orchestrator's tools, so the orchestrator's middleware must apply to it too.
        general_purpose = SubagentDefinition.model_validate(
            {
                "name": GENERAL_PURPOSE_NAME,
                "description": prompts.GENERAL_PURPOSE,
                "system_prompt": self.instructions,
                "async": in_background,
                "middleware": agent.middleware,
                "mcp_servers": agent.mcp_servers,
                "shell": agent.shell,
            }
        )
        subagents = [general_purpose, *agent.subagents]
        return {subagent.name: subagent for subagent in subagents if subagent.in_background == in_background}

    def _build_orchestrator_graph(self) -> Pregel[Any, Any]:
        agent = self.factory.agent
        foreground_subagents: Any = [
            {
                "name": name,
                "description": subagent.description,
                "mode": subagent.mode,
                "runnable": self._build_foreground_runnable(subagent),
            }
            for name, subagent in self._list_subagents(in_background=False).items()
        ]
        subagent_middleware = SubAgentMiddleware(
            backend=self.factory.build_backend(),
            subagents=foreground_subagents,
            task_description=prompts.TASK_TOOL,
        )
        for tool in subagent_middleware.tools:
            schema: Any = tool.args_schema
            tool.args_schema = replace_descriptions(schema, prompts.TASK_ARGUMENTS)
            mark_idempotent(tool)  # `task` resumes its subagent from the last saved step
        task_tools = build_task_tools(self._list_subagents(in_background=True))
        return self.factory.build_graph(
            agent,
            prompt_parts=[prompts.ORCHESTRATOR, agent.system_prompt, self.instructions],
            tools=[*(agent.tools or ()), *task_tools, remember, forget],
            default_tools=[*SCHEDULE_TOOLS, no_reply],
            approval_rules=agent.interrupt_on,
            outer_middleware=[*_build_inbox_middleware(agent), subagent_middleware],
            inner_middleware=[
                BackgroundToolMiddleware(agent.background_tools, self.factory.build_call_guard())
            ]
            if agent.background_tools
            else [],
        )

    def _build_background_tool_graph(self, tool: BaseTool) -> Pregel[Any, Any]:
        middleware: list[Any] = [
            SingleToolCallMiddleware(),
            ToolErrorRedactionMiddleware(),
            ApprovalMiddleware(
                self.factory.agent.interrupt_on, lambda _: False, self.factory.build_call_guard()
            ),
            ProvenanceMiddleware(),
        ]
        return create_agent(
            self.factory.resolve_model(self.factory.agent),
            [tool],
            middleware=middleware,
            state_schema=self.factory.agent.state_schema,
            context_schema=RunContext,
        )

    def _build_subagent_executor(self, subagent: SubagentDefinition) -> GraphExecutor:
        if subagent.graph_id and subagent.url:
            return RemoteGraphExecutor(subagent.graph_id, subagent.url, subagent.headers)
        if subagent.graph_id:
            graph: Any = self.project_graphs[subagent.graph_id]
        elif (graph := subagent.runnable) is None:
            return LocalGraphExecutor(self._build_subagent_graph(subagent))
        return LocalGraphExecutor(graph)

    def _build_foreground_runnable(self, subagent: SubagentDefinition) -> Runnable[Any, Any]:
        runnable = subagent.runnable
        if isinstance(runnable, Pregel) and runnable.context_schema is not None:
            return clear_inherited_context(runnable)  # or it would take a `RunContext` for its own type
        return runnable or self._build_subagent_graph(subagent)

    def _build_subagent_graph(self, subagent: SubagentDefinition) -> Pregel[Any, Any]:
        tools = (self.factory.agent.tools or ()) if subagent.tools is None else subagent.tools
        # The backend refuses these calls on other files, so an approval would have no effect.
        exemptions = dict.fromkeys(FILE_WRITING_TOOL_NAMES if subagent.protect_files else (), False)
        return self.factory.build_graph(
            subagent,
            prompt_parts=[prompts.SUBAGENT, subagent.system_prompt],
            tools=[*tools, ask_user],
            default_tools=[wait] if subagent.in_background else [],
            # Merged, so that a subagent can remove an approval rule only by naming its tool.
            approval_rules={**exemptions, **self.factory.agent.interrupt_on, **subagent.interrupt_on},
            outer_middleware=_build_inbox_middleware(subagent) if subagent.in_background else [],
            inner_middleware=[] if subagent.in_background else [SubagentResultMiddleware()],
            protect_files=subagent.protect_files,
        )


def _build_inbox_middleware(definition: BaseDefinition) -> list[RunMiddleware]:
    if overrides_hook(definition.middleware, "before_model"):
        return [InboxStateMiddleware(), InboxMiddleware(injects_messages=False)]
    return [InboxMiddleware(injects_messages=True)]
