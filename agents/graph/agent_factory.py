"""Builds the graph of one agent that calls a model: its built-in tools, and its middleware in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from deepagents.backends import CompositeBackend
from deepagents.backends.protocol import BackendProtocol
from deepagents.middleware.filesystem import FilesystemPermission
from deepagents.middleware.skills import SkillsMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel

from agents.core.chat_reader import ChatReader
from agents.core.errors import ConfigurationError
from agents.core.policy import RuntimePolicy
from agents.graph import prompts
from agents.graph.agent_definition import AgentDefinition, ApprovalRules, BaseDefinition
from agents.graph.files_backend import SqlFilesBackend
from agents.graph.history.context_updates import load_orchestrator_context, load_subagent_context
from agents.graph.middleware.approval import ApprovalMiddleware
from agents.graph.middleware.at_most_once import AtMostOnceGuard
from agents.graph.middleware.denied_tools import DeniedToolsMiddleware
from agents.graph.middleware.dynamic_tools import DynamicToolsMiddleware
from agents.graph.middleware.file_tools import build_file_middleware
from agents.graph.middleware.history import HistoryMiddleware
from agents.graph.middleware.mcp_tools import McpToolsMiddleware
from agents.graph.middleware.model_call import ModelCallMiddleware
from agents.graph.middleware.provenance import ProvenanceMiddleware
from agents.graph.middleware.result_limits import ResultLimitsMiddleware
from agents.graph.middleware.tool_errors import ToolErrorRedactionMiddleware
from agents.graph.model.chat_models import DEFAULT_WINDOW_TOKENS, ModelResolver, get_window_tokens
from agents.graph.model.retry import ModelRetrier
from agents.graph.model.unsaved_call import call_model_unsaved
from agents.graph.skills_backend import SkillFiles, SkillsBackend
from agents.graph.working_copy_backend import WorkingCopyBackend
from agents.repositories.manager import WorkingCopyManager
from agents.runtime.context import RunContext
from agents.runtime.token_estimates import BYTES_PER_TOKEN
from agents.sandbox import Sandbox
from agents.tools.files import build_share_tool
from agents.tools.hints import is_read_only
from agents.tools.mcp import McpConnectionManager
from agents.tools.mcp.tool_adapter import McpTool
from agents.tools.mcp.toolset import McpToolset
from agents.tools.repositories import build_repository_tools
from agents.tools.shell import build_shell_tool
from agents.tools.slack import build_slack_tools

_SKILLS_PATH = "/skills/"
_SLACK_RESULT_WINDOW_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class AgentGraphFactory:
    agent: AgentDefinition
    policy: RuntimePolicy
    skill_files: SkillFiles
    models: ModelResolver
    mcp: McpConnectionManager
    sandbox: Sandbox | None
    working_copies: WorkingCopyManager | None
    chat_reader: ChatReader | None
    # For the channel that `agent` is restricted to.
    denied_tool_names: frozenset[str] = frozenset()
    allowed_mcp_names: frozenset[str] | None = None

    def list_models(self) -> list[BaseChatModel]:
        """Return every model that a built graph can call."""
        models = [self.resolve_model(definition) for definition in self.agent.list_definitions()]
        fallback_model = self._resolve_fallback_model()
        return [*models, fallback_model] if fallback_model else models

    def build_graph(
        self,
        definition: BaseDefinition,
        *,
        prompt_parts: list[str],
        tools: list[Any],
        default_tools: Sequence[BaseTool],
        approval_rules: ApprovalRules,
        outer_middleware: Sequence[Any],
        inner_middleware: Sequence[Any],
        protect_files: bool = False,
    ) -> Pregel[Any, Any]:
        model = self.resolve_model(definition)
        shell_tools = (
            [build_shell_tool(self.sandbox, self.working_copies)] if definition.shell and self.sandbox else []
        )
        if definition.shell and not shell_tools:
            prompt_parts = [*prompt_parts, prompts.NO_SHELL]
        if definition.shell and self.working_copies:
            prompt_parts = [*prompt_parts, prompts.REPOSITORIES]
            tools = [*tools, *build_repository_tools(self.working_copies)]

        def requires_approval_by_default(tool: BaseTool) -> bool:
            is_dynamic = isinstance(tool, McpTool) or any(tool is shell_tool for shell_tool in shell_tools)
            return is_dynamic and not is_read_only(tool)

        default_tools = [*default_tools, *self._build_slack_tools(definition, model)]
        remote_agent_names = [subagent.name for subagent in self.agent.subagents if subagent.url]
        server_names = definition.mcp_servers
        share_tool = build_share_tool(self.working_copies)
        middleware: list[Any] = [
            *outer_middleware,
            *self._build_file_and_skill_middleware(self.build_backend(protect_files=protect_files)),
            *([DynamicToolsMiddleware(shell_tools)] if shell_tools else []),
            *(
                [McpToolsMiddleware(McpToolset(self.mcp, server_names, self.allowed_mcp_names))]
                if server_names
                else []
            ),
            ResultLimitsMiddleware(),
            ToolErrorRedactionMiddleware(),
            self._build_history_middleware(definition, model),
            *definition.middleware,
            *([DeniedToolsMiddleware(self.denied_tool_names)] if self.denied_tool_names else []),
            *inner_middleware,
            # After the project's middleware, so that people approve the exact arguments that run.
            ApprovalMiddleware(
                approval_rules, requires_approval_by_default, self.build_call_guard(), remote_agent_names
            ),
            ProvenanceMiddleware(),
            self._build_model_call_middleware(definition, model),
        ]
        graph: Pregel[Any, Any] = create_agent(
            model,
            [*tools, share_tool, *_exclude_overridden(default_tools, definition, tools)],
            system_prompt="\n\n".join(part.strip() for part in prompt_parts if part.strip()),
            middleware=middleware,
            state_schema=self.agent.state_schema,
            context_schema=RunContext,
            name=definition.name,
        )
        return graph.with_config(metadata=self.agent.metadata) if self.agent.metadata else graph

    def _build_slack_tools(self, definition: BaseDefinition, model: BaseChatModel) -> list[BaseTool]:
        if not (self.agent.read_slack and definition.read_slack):
            return []
        retrier = ModelRetrier(self.policy.model_retries, self._resolve_fallback_model())
        window_bytes = self._get_window_tokens(definition, model) * BYTES_PER_TOKEN
        return build_slack_tools(
            self.chat_reader,
            partial(call_model_unsaved, model, retrier),
            int(window_bytes * _SLACK_RESULT_WINDOW_SHARE),
        )

    def build_call_guard(self) -> AtMostOnceGuard:
        unresumable_agent_names = [  # only a graph saves its steps
            subagent.name
            for subagent in self.agent.subagents
            if subagent.runnable and not isinstance(subagent.runnable, Pregel)
        ]
        return AtMostOnceGuard(self.agent.idempotent_tools, unresumable_agent_names)

    def _build_file_and_skill_middleware(self, backend: BackendProtocol) -> list[Any]:
        if not self.skill_files:
            return [build_file_middleware(backend, None)]
        deny_skill_writes = FilesystemPermission(["write"], [f"{_SKILLS_PATH}**"], "deny")
        return [
            SkillsMiddleware(backend=backend, sources=[_SKILLS_PATH]),
            build_file_middleware(backend, [deny_skill_writes]),
        ]

    def _build_history_middleware(
        self, definition: BaseDefinition, model: BaseChatModel
    ) -> HistoryMiddleware:
        load_context = load_orchestrator_context if definition is self.agent else load_subagent_context
        return HistoryMiddleware(self._get_window_tokens(definition, model), load_context)

    def _get_window_tokens(self, definition: BaseDefinition, model: BaseChatModel) -> int:
        is_main_model = definition.model in (None, self.agent.model or self.policy.model)
        return get_window_tokens(model, self.policy, is_main_model=is_main_model) or DEFAULT_WINDOW_TOKENS

    def _build_model_call_middleware(
        self, definition: BaseDefinition, model: BaseChatModel
    ) -> ModelCallMiddleware:
        # A partial answer would show text that such middleware has not yet filtered.
        may_filter_output = overrides_hook(
            definition.middleware, "after_model", "after_agent", "wrap_model_call"
        )
        return ModelCallMiddleware(
            model,
            ModelRetrier(self.policy.model_retries, self._resolve_fallback_model()),
            publishes_partial_answers=definition is self.agent and not may_filter_output,
        )

    def build_backend(self, *, protect_files: bool = False) -> BackendProtocol:
        backend = SqlFilesBackend(protect_files=protect_files)
        if self.working_copies and not protect_files:
            backend = WorkingCopyBackend(self.working_copies)
        if not self.skill_files:
            return backend
        return CompositeBackend(backend, {_SKILLS_PATH: SkillsBackend(self.skill_files)})

    def resolve_model(self, definition: BaseDefinition) -> BaseChatModel:
        return self.models.resolve_model(definition.model or self.agent.model or self.policy.model)

    def _resolve_fallback_model(self) -> BaseChatModel | None:
        if self.policy.fallback_model is None:
            return None
        try:
            return self.models.resolve_model(self.policy.fallback_model)
        except ConfigurationError as error:
            raise ConfigurationError(f"FALLBACK_MODEL is wrong. {error}") from None


def _exclude_overridden(
    default_tools: Sequence[BaseTool], definition: BaseDefinition, other_tools: Sequence[Any]
) -> list[BaseTool]:
    """A project's own tool of the same name takes precedence."""
    own_names = {*definition.tool_names, *(tool.name for tool in other_tools if isinstance(tool, BaseTool))}
    return [tool for tool in default_tools if tool.name not in own_names]


def overrides_hook(middleware: Sequence[AgentMiddleware[Any, Any, Any]], *hook_names: str) -> bool:
    """Return whether any of `middleware` implements one of `hook_names`, in its sync or async form."""
    method_names = [name for hook_name in hook_names for name in (hook_name, f"a{hook_name}")]
    return any(
        getattr(type(instance), name) is not getattr(AgentMiddleware, name)
        for instance in middleware
        for name in method_names
    )
