"""`define_deep_agent`, which a project's `agent.py` calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from pydantic import ValidationError

from agents.core.errors import ConfigurationError
from agents.graph.agent_definition import AgentDefinition

# Pydantic adds these to an error's location, to name the member of a union that failed.
_VALIDATOR_NAME_PREFIXES = ("is-instance", "function-", "dict[")
_NOUNS_BY_LIST_FIELD = {"subagents": "subagent", "triggers": "trigger", "repositories": "repository"}


def define_deep_agent(
    model: str | BaseChatModel | None = None,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] | None = None,
    *,
    name: str | None = None,
    system_prompt: str | SystemMessage | None = None,
    instructions: str | None = None,
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = (),
    interrupt_on: Mapping[str, bool | Mapping[str, Any]] | None = None,
    background_tools: Sequence[str] = (),
    idempotent_tools: Sequence[str] = (),
    subagents: Sequence[Mapping[str, Any]] | None = None,
    mcp_servers: Sequence[str] = (),
    shell: bool = False,
    sandbox: Any = None,
    repositories: Sequence[Mapping[str, Any]] = (),
    sandbox_allowed_hosts: Sequence[str] = (),
    triggers: Sequence[Mapping[str, Any]] = (),
    channels: Mapping[str, Mapping[str, Any]] | None = None,
    read_slack: bool = True,
    state_schema: type[Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    **unknown_fields: object,
) -> AgentDefinition:
    """Define the orchestrator and its subagents. docs/agents.md explains each field."""
    arguments = {field_name: value for field_name, value in locals().items() if value is not None}
    fields = {"name": "sidethread", "tools": (), **arguments}
    try:
        return AgentDefinition.model_validate(fields.pop("unknown_fields") | fields)
    except ValidationError as error:
        raise ConfigurationError(_format_validation_error(error, fields)) from None


def _format_validation_error(error: ValidationError, fields: Mapping[str, Any]) -> str:
    details = error.errors()[0]
    location = [str(part) for part in details["loc"] if not str(part).startswith(_VALIDATOR_NAME_PREFIXES)]
    if len(location) > 1 and location[0] in _NOUNS_BY_LIST_FIELD:
        entry = fields[location[0]][int(location[1])]
        if isinstance(entry, Mapping):
            location[:2] = [f"{_NOUNS_BY_LIST_FIELD[location[0]]} {entry.get('name', location[1])!r}"]
    return ": ".join(["define_deep_agent", *location[:3], details["msg"].removeprefix("Value error, ")])
