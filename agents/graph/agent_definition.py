"""The validated arguments of `define_deep_agent`, from which the graphs are built."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from deepagents.graph import DeepAgentState
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, tool
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PlainValidator,
    field_validator,
    model_validator,
)

from agents.core.approvers import parse_approver_ids
from agents.core.entities import UpdateStrategy
from agents.core.suggestions import suggest_name
from agents.core.trigger_definitions import Trigger, parse_trigger
from agents.graph.channel_definition import ChannelDefinition, normalize_channel_key
from agents.graph.ported_fields import remove_ported_fields
from agents.repositories.definition import RepositoryDefinition
from agents.sandbox import BubblewrapSandbox, HostAllowList

GENERAL_PURPOSE_NAME = "general-purpose"
_APPROVAL_RULE_OPTIONS = (
    "allowed_decisions",
    "description",
    "args_schema",
    "when",
    "approvers",
    "allow_self_approval",
)
_DECISIONS = ("approve", "edit", "reject", "respond")


def _convert_function_to_tool(value: object) -> object:
    return tool(value) if callable(value) and not isinstance(value, BaseTool) else value


def _convert_message_to_text(value: object) -> object:
    return str(value.text) if isinstance(value, SystemMessage) else value


def _check_names_known(names: Iterable[str], known_names: Collection[str], noun: str) -> None:
    for name in names:
        if name not in known_names:
            raise ValueError(f"there is no {noun} {name!r}. {suggest_name(name, known_names)}")


def _check_names_unique(names: Iterable[str], plural_noun: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {plural_noun} are named {name!r}. Give each its own name.")


ApprovalRules = Mapping[str, bool | Mapping[str, Any]]  # by tool name
_Tool = Annotated[InstanceOf[BaseTool] | dict[str, Any], BeforeValidator(_convert_function_to_tool)]


class BaseDefinition(BaseModel):
    """The fields that an orchestrator and a subagent share."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    name: str = Field(pattern=r"^[A-Za-z0-9][\w-]{0,63}$")
    model: str | InstanceOf[BaseChatModel] | None = None
    system_prompt: Annotated[str, BeforeValidator(_convert_message_to_text)] = ""
    tools: Sequence[_Tool] | None = None
    middleware: Sequence[InstanceOf[AgentMiddleware[Any, Any, Any]]] = ()
    interrupt_on: ApprovalRules = {}
    mcp_servers: Sequence[str] = ()
    shell: bool = False
    read_slack: bool = True

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in self.list_tools() if isinstance(tool, BaseTool)]

    def list_tools(self) -> list[BaseTool | dict[str, Any]]:
        """Return `tools`, followed by those of `middleware`."""
        middleware_tools = [
            tool for middleware in self.middleware for tool in getattr(middleware, "tools", ())
        ]
        return [*(self.tools or ()), *middleware_tools]

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            values = remove_ported_fields(values)
            field_names = [field.alias or name for name, field in cls.model_fields.items()]
            _check_names_known(values, field_names, "field")
        return values

    @field_validator("interrupt_on")
    @classmethod
    def _validate_approval_rules(cls, rules: ApprovalRules) -> ApprovalRules:
        for rule in rules.values():
            if isinstance(rule, Mapping):
                _check_names_known(rule, _APPROVAL_RULE_OPTIONS, "option")
                _check_names_known(rule.get("allowed_decisions", ()), _DECISIONS, "decision")
                if "approvers" in rule and not callable(rule["approvers"]):
                    parse_approver_ids(rule["approvers"])
                if not isinstance(rule.get("allow_self_approval", True), bool):
                    raise ValueError("'allow_self_approval' must be True or False.")
        return {name: True if rule == {} else rule for name, rule in rules.items()}

    @model_validator(mode="after")
    def _check_tool_names(self) -> Self:
        _check_names_unique(self.tool_names, "tools")
        return self


class SubagentDefinition(BaseDefinition):
    description: str
    is_async: bool = Field(False, alias="async")
    update_strategy: UpdateStrategy = "interrupt"
    notify_parent: bool = True
    mode: Literal["isolated", "fork"] = "isolated"
    protect_files: bool = False
    runnable: InstanceOf[Runnable[Any, Any]] | None = None
    graph_id: str | None = None
    url: str | None = Field(None, pattern=r"^https?://")
    headers: Mapping[str, str] = Field({}, repr=False)

    @property
    def in_background(self) -> bool:
        return self.is_async or self.graph_id is not None

    @property
    def has_own_graph(self) -> bool:
        return self.runnable is not None or self.graph_id is not None

    @model_validator(mode="after")
    def _check_field_combinations(self) -> Self:
        if self.runnable and self.graph_id:
            raise ValueError("give either 'runnable' or 'graph_id', not both.")
        if (self.url or self.headers) and not (self.graph_id and self.url):
            raise ValueError("a remote subagent needs both 'graph_id' and 'url'.")
        graph_field_names = {*BaseDefinition.model_fields, "protect_files"} - {"name"}
        graph_fields = sorted(self.model_fields_set & graph_field_names)
        if graph_fields and self.has_own_graph:
            raise ValueError(
                f"a compiled or remote graph brings its own {graph_fields[0]!r}. Set it in that graph."
            )
        task_fields = sorted(self.model_fields_set & {"update_strategy", "notify_parent"})
        if task_fields and not self.in_background:
            raise ValueError(f"{task_fields[0]!r} applies only with 'async': True.")
        return self


class AgentDefinition(BaseDefinition):
    subagents: Sequence[SubagentDefinition] = ()
    background_tools: Sequence[str] = ()
    idempotent_tools: Sequence[str] = ()
    sandbox: Any = None
    repositories: Sequence[RepositoryDefinition] = ()
    sandbox_allowed_hosts: Sequence[str] = ()
    triggers: Sequence[Annotated[Trigger, PlainValidator(parse_trigger)]] = ()
    channels: Mapping[str, ChannelDefinition] = {}
    instructions: str = ""
    state_schema: type[Any] = DeepAgentState
    metadata: Mapping[str, Any] = {}

    def list_definitions(self) -> list[BaseDefinition]:
        """Return the orchestrator's definition, followed by each subagent's."""
        return [self, *self.subagents]

    def list_gates(self) -> list[tuple[str, Mapping[str, Any]]]:
        """Return each approval rule that has options, with its tool's name."""
        rules = [rule for definition in self.list_definitions() for rule in definition.interrupt_on.items()]
        return [(tool_name, gate) for tool_name, gate in rules if isinstance(gate, Mapping)]

    @field_validator("channels")
    @classmethod
    def _normalize_channel_keys(
        cls, channels: Mapping[str, ChannelDefinition]
    ) -> Mapping[str, ChannelDefinition]:
        keys = list(map(normalize_channel_key, channels))
        _check_names_unique(keys, "channels")
        return dict(zip(keys, channels.values(), strict=True))

    @field_validator("state_schema")
    @classmethod
    def _check_state_schema(cls, schema: type[Any]) -> type[Any]:
        if "messages" not in getattr(schema, "__required_keys__", ()):
            raise ValueError("it must be a subclass of `DeepAgentState`.")
        return schema

    @field_validator("sandbox_allowed_hosts")
    @classmethod
    def _check_allowed_hosts(cls, entries: Sequence[str]) -> Sequence[str]:
        HostAllowList(entries)
        return entries

    @model_validator(mode="after")
    def _check_allow_list_is_enforced(self) -> Self:
        if self.sandbox_allowed_hosts and not isinstance(self.sandbox, BubblewrapSandbox | None):
            raise ValueError(
                "'sandbox_allowed_hosts' applies only to bubblewrap. "
                "Remove it, and restrict the network of the 'sandbox' backend at its provider."
            )
        return self

    @model_validator(mode="after")
    def _check_trigger_names(self) -> Self:
        _check_names_unique([trigger.name for trigger in self.triggers], "triggers")
        return self

    @model_validator(mode="after")
    def _check_repositories(self) -> Self:
        _check_names_unique([repository.name.lower() for repository in self.repositories], "repositories")
        if self.repositories and not any(definition.shell for definition in self.list_definitions()):
            raise ValueError("'repositories' needs an agent with a shell. Add `coder` to 'subagents'.")
        if self.repositories and not isinstance(self.sandbox, BubblewrapSandbox | None):
            raise ValueError("'repositories' needs the bubblewrap sandbox. Remove 'sandbox'.")
        return self

    @model_validator(mode="after")
    def _check_task_agent_names(self) -> Self:
        subagent_names = [subagent.name for subagent in self.subagents]
        _check_names_unique([*subagent_names, *self.background_tools], "subagents or background tools")
        tool_names = [tool.name for tool in self.tools or () if isinstance(tool, BaseTool)]
        _check_names_known(self.background_tools, tool_names, "tool")
        for channel in self.channels.values():
            _check_names_known(
                sorted(channel.subagents or ()), {*subagent_names, GENERAL_PURPOSE_NAME}, "subagent"
            )
        return self
