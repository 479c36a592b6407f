"""Checks the agent definition and its dependencies: models, sandbox, MCP servers and remote subagents."""

import sys
from collections.abc import AsyncIterator
from pathlib import Path

from agents.core.data_packages import DATA_EXTRA_HINT, has_data_extra
from agents.core.errors import ConfigurationError, UserFacingError
from agents.core.policy import RuntimePolicy
from agents.graph.agent_definition import AgentDefinition
from agents.oauth.registration import discover_client
from agents.project.loader import Project, load_agent, open_project
from agents.runtime.remote_executor import RemoteGraphExecutor
from agents.testing import ScriptedModel
from agents.tools.mcp import McpServerConfig
from sidethread.doctor.check_result import CheckResult, run_check
from sidethread.doctor.models import check_models
from sidethread.doctor.repositories import check_repository
from sidethread.doctor.triggers import check_triggers
from sidethread.settings import Settings

_MCP_CONNECT_TIMEOUT_SECONDS = 60


async def check_project(settings: Settings, project_directory: Path) -> AsyncIterator[CheckResult]:
    sys.dont_write_bytecode = True  # Otherwise importing agent.py would create __pycache__.
    try:
        agent = load_agent(project_directory)
        definitions = agent.list_definitions()
        policy = RuntimePolicy(
            approvers=settings.approvers,
            public_url=settings.public_url,
            encryption_key=settings.encryption_key,
        )
        async with open_project(project_directory, _replace_models_with_stub(agent), policy) as project:
            source = "agent.py" if (project_directory / "agent.py").is_file() else "The built-in agent"
            yield CheckResult(
                "ok", "Agent", f"{source} loads, with {', '.join(filter(None, project.executors))}."
            )
            for warning in project.warnings:
                yield CheckResult("warn", "Project", warning)
            yield _check_sandbox(project, is_required=any(definition.shell for definition in definitions))
            for repository in agent.repositories:
                yield await check_repository(repository)
            await project.mcp.wait_for_first_attempts(_MCP_CONNECT_TIMEOUT_SECONDS)
            for server in dict.fromkeys(
                name for definition in definitions for name in definition.mcp_servers
            ):
                if connection := project.mcp.oauth_connections.get(server):
                    yield await run_check(f"MCP {server}", _check_oauth(server, connection.config, settings))
                else:
                    yield _check_mcp_server(project, server)
            for name, executor in project.executors.items():
                if isinstance(executor, RemoteGraphExecutor):
                    yield await run_check(f"Remote {name}", _check_remote_graph(executor))
    except ConfigurationError as error:
        yield CheckResult("FAIL", "Agent", str(error))
        return
    async for result in check_triggers(agent, settings):
        yield result
    async for result in check_models(agent, settings.policy):
        yield result


def _replace_models_with_stub(agent: AgentDefinition) -> AgentDefinition:
    """Return a copy of `agent` that needs no provider, so that a model error does not mask other failures."""
    subagents = [subagent.model_copy(update={"model": None}) for subagent in agent.subagents]
    return agent.model_copy(update={"model": ScriptedModel(lambda _: ""), "subagents": subagents})


def _check_sandbox(project: Project, *, is_required: bool) -> CheckResult:
    if project.sandbox_problem:
        return CheckResult("warn", "Sandbox", f"Agents cannot run commands. {project.sandbox_problem}")
    if not is_required:
        return CheckResult("ok", "Sandbox", "No agent has a shell, so none is needed.")
    if project.agent.sandbox is not None:
        return CheckResult("warn", "Sandbox", "agent.py brings its own, which is not tried here.")
    data_note = "They have the data extra." if has_data_extra() else DATA_EXTRA_HINT
    return CheckResult("ok", "Sandbox", f"Commands run in bubblewrap. {data_note}")


def _check_mcp_server(project: Project, server: str) -> CheckResult:
    if problem := project.mcp.get_errors().get(server):
        return CheckResult(
            "FAIL", f"MCP {server}", f"It is down: {problem.rstrip('.')}. Check its entry in mcp.json."
        )
    catalog = project.mcp.get_catalog(server)
    message = " ".join([f"It has {len(catalog.tools)} tools.", *catalog.warnings])
    return CheckResult("warn" if catalog.warnings else "ok", f"MCP {server}", message)


async def _check_oauth(server: str, config: McpServerConfig, settings: Settings) -> str:
    """Registers no client. A server's tools are unknown until someone signs in."""
    assert config.oauth and settings.public_url
    try:
        client, _ = await discover_client(
            server, config.url, config.headers, config.oauth, settings.public_url
        )
    except UserFacingError as error:
        raise ConfigurationError(f"Nobody can sign in. {error}") from None
    hint = f" To make its shared grant: sidethread connect {server}" if config.oauth.mode == "shared" else ""
    return f"Sign-ins go to {client.issuer}, and return to {client.redirect_uri}.{hint}"


async def _check_remote_graph(executor: RemoteGraphExecutor) -> str:
    try:
        await executor.client.check_graph(executor.graph_id)
    except UserFacingError as error:
        raise ConfigurationError(
            f"{error} The subagent's url, graph_id and headers are in agent.py."
        ) from None
    return f"Its server has the graph {executor.graph_id}."
