"""Loads a project directory: `agent.py`, `instructions.md`, `skills/`, `mcp.json` and `langgraph.json`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.core.chat_reader import ChatReader
from agents.core.credentials import find_credentials
from agents.core.errors import ConfigurationError
from agents.core.policy import RuntimePolicy
from agents.core.redaction import register_secret
from agents.core.trigger_definitions import WebhookTrigger
from agents.graph.agent_definition import AgentDefinition
from agents.graph.agent_factory import AgentGraphFactory
from agents.graph.builder import GraphBuilder
from agents.graph.channel_executors import build_channel_executors
from agents.graph.compat import disable_idle_tracing_threads, ignore_context_serializer_warning
from agents.graph.model.chat_models import ModelResolver
from agents.oauth.registration import require_oauth_settings
from agents.project.graphs import list_graph_warnings, load_local_graphs
from agents.project.imports import import_project_file
from agents.project.skills import load_skills
from agents.project.text_files import read_optional_text
from agents.project.unused_files import list_unused_file_warnings, reject_misnamed_files
from agents.project.validation import (
    check_channel_tool_names,
    check_gates_have_approvers,
    check_subagent_graph,
    check_tool_and_server_names,
    list_reserved_tool_names,
    wrap_errors_with_location,
)
from agents.repositories.manager import WorkingCopyManager
from agents.runtime.pricing import require_prices
from agents.runtime.run import GraphExecutor
from agents.sandbox import BackendSandbox, BubblewrapSandbox, HostAllowList, Sandbox, diagnose_bubblewrap
from agents.tools.mcp import McpConnectionManager, McpServerConfig, load_server_configs

log = logging.getLogger(__name__)

_MCP_STARTUP_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Project:
    agent: AgentDefinition
    executors: dict[str, GraphExecutor]
    mcp: McpConnectionManager
    sandbox_problem: str | None
    warnings: list[str]  # about files that have no effect


def load_agent(project_directory: Path) -> AgentDefinition:
    reject_misnamed_files(project_directory)
    path = project_directory / "agent.py"
    if not path.exists(follow_symlinks=False):
        from agents.project.builtin_subagents import build_default_agent

        return build_default_agent()
    with wrap_errors_with_location(path):
        agent = getattr(import_project_file(path, project_directory), "agent", None)
    if not isinstance(agent, AgentDefinition):
        raise ConfigurationError(
            "agent.py must set `agent = define_deep_agent(...)`, imported from `agents`."
        )
    return agent


@asynccontextmanager
async def open_project(
    project_directory: Path,
    agent: AgentDefinition,
    policy: RuntimePolicy,
    chat_reader: ChatReader | None = None,
    data_directory: Path | None = None,
) -> AsyncIterator[Project]:
    disable_idle_tracing_threads()
    ignore_context_serializer_warning()
    server_configs = load_server_configs(project_directory)
    check_tool_and_server_names(agent, server_configs)
    check_channel_tool_names(agent)
    check_gates_have_approvers(agent, policy.approvers)
    _register_connection_secrets(agent, server_configs.values())
    project_graphs = await _load_project_graphs(project_directory, agent)
    sandbox, sandbox_problem = await _select_sandbox(agent)
    skills = load_skills(project_directory / "skills")
    if isinstance(sandbox, BubblewrapSandbox):
        sandbox = sandbox.copy_with_skills(skills.files)
    used_configs = {
        name: server_configs[name]
        for definition in agent.list_definitions()
        for name in definition.mcp_servers
    }
    for name, config in used_configs.items():
        if config.oauth:
            require_oauth_settings(policy, name)
    warnings = [
        *list_unused_file_warnings(project_directory),
        *list_graph_warnings(project_directory, agent),
        *skills.warnings,
        *(
            f"mcp.json: no agent uses the server {name!r}. Add it to `mcp_servers` in agent.py."
            for name in server_configs
            if name not in used_configs
        ),
    ]
    for warning in warnings:
        log.warning("%s", warning)
    working_copies = None
    if agent.repositories and isinstance(sandbox, BubblewrapSandbox):
        directory = (data_directory or project_directory / ".sidethread") / "repositories"
        working_copies = WorkingCopyManager(agent.repositories, sandbox, directory)
    async with (
        aclosing(ModelResolver(policy)) as models,
        McpConnectionManager(used_configs, reserved_names=list_reserved_tool_names(agent)) as mcp,
        working_copies or nullcontext(),
    ):
        factory = AgentGraphFactory(
            agent=agent,
            policy=policy,
            skill_files=skills.files,
            models=models,
            mcp=mcp,
            sandbox=sandbox,
            working_copies=working_copies,
            chat_reader=chat_reader,
        )
        instructions = f"{agent.instructions}\n\n{read_optional_text(project_directory / 'instructions.md')}"
        builder = GraphBuilder(
            factory=factory, instructions=instructions.strip(), project_graphs=project_graphs
        )
        with wrap_errors_with_location(project_directory / "agent.py"):
            executors = build_channel_executors(builder)
        await asyncio.to_thread(require_prices, factory.list_models(), policy)
        await mcp.wait_for_first_attempts(_MCP_STARTUP_TIMEOUT_SECONDS)
        yield Project(agent, executors, mcp, sandbox_problem, warnings)


def _register_connection_secrets(agent: AgentDefinition, server_configs: Iterable[McpServerConfig]) -> None:
    for repository in agent.repositories:
        repository.register_secrets()
    for config in server_configs:
        for value, name in config.names_by_secret.items():
            register_secret(name, value)
    for subagent in agent.subagents:
        for value, header in find_credentials(subagent.headers.items(), is_connection_config=True).items():
            register_secret(f"{subagent.name}.{header}", value)
    for trigger in agent.triggers:
        if isinstance(trigger, WebhookTrigger):
            register_secret(f"{trigger.name}.secret", trigger.secret.get_secret_value())


async def _select_sandbox(agent: AgentDefinition) -> tuple[Sandbox | None, str | None]:
    """Return the sandbox, if an agent needs one, and the reason if none is available."""
    if not any(definition.shell for definition in agent.list_definitions()):
        return None, None
    allow_list = HostAllowList(agent.sandbox_allowed_hosts)
    if isinstance(agent.sandbox, BubblewrapSandbox):
        return agent.sandbox.copy_with_allow_list(allow_list), None
    if agent.sandbox is not None:
        return BackendSandbox(agent.sandbox), None
    if problem := await diagnose_bubblewrap():
        log.warning("There is no sandbox, so agents cannot run commands. %s", problem)
        return None, problem
    return BubblewrapSandbox().copy_with_allow_list(allow_list), None


async def _load_project_graphs(project_directory: Path, agent: AgentDefinition) -> dict[str, Any]:
    """Return the local graphs by `graph_id`, after checking each compiled graph that runs as a task."""
    graphs = await load_local_graphs(project_directory, agent)
    for subagent in agent.subagents:
        graph = subagent.runnable or graphs.get(subagent.graph_id or "")
        if graph and subagent.in_background:
            check_subagent_graph(subagent.name, graph)
    return graphs
