"""Each field of `create_deep_agent` is accepted, or its error names the replacement."""

import inspect
from pathlib import Path

import pytest
from deepagents import AsyncSubAgent, CompiledSubAgent, SubAgent, create_deep_agent

from agents import define_deep_agent
from agents.core.errors import ConfigurationError
from agents.graph.agent_definition import SubagentDefinition
from agents.graph.ported_fields import REPLACEMENTS_BY_FIELD
from agents.testing import Harness, ScriptedModel, call

PAGE_PATH = Path(__file__).parents[3] / "docs/porting.md"
AGENT = '''
from typing import NotRequired

from deepagents.graph import DeepAgentState
from langchain.tools import ToolRuntime
from langchain_core.messages import SystemMessage, ToolMessage
from langgraph.types import Command

from agents import define_deep_agent

class State(DeepAgentState):
    count: NotRequired[int]

def increment(runtime: ToolRuntime) -> Command:
    """Count."""
    count = runtime.state.get("count", 0) + 1
    message = ToolMessage(f"{runtime.config['metadata']['team']} {count}", tool_call_id=runtime.tool_call_id)
    return Command(update={"count": count, "messages": [message]})

agent = define_deep_agent(
    "openai:gpt-5.5",
    [increment],
    system_prompt=SystemMessage("From the message."),
    instructions="From the field.",
    state_schema=State,
    metadata={"team": "payments"},
    skills=["./skills/"],
)
'''


def test_ported_fields_take_effect(tmp_path):
    def script(prompt):
        assert prompt.system.endswith("From the message.\n\nFrom the field.\n\nFrom the file.")
        return prompt.text if prompt.after_tools else call("increment")

    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "instructions.md").write_text("From the file.")
    with Harness(tmp_path, ScriptedModel(script)) as agent:
        conversation = agent.start_conversation("Count.")
        conversation.send_message("Again.")
    assert conversation.replies == ["payments 1", "payments 2"]


def test_the_defaults_of_create_deep_agent_are_accepted():
    parameters = inspect.signature(create_deep_agent).parameters
    assert (
        define_deep_agent(**{name: each.default for name, each in parameters.items()}) == define_deep_agent()
    )


def test_every_field_of_deep_agents_is_handled_and_documented():
    subagent_names = {
        name for spec in (SubAgent, CompiledSubAgent, AsyncSubAgent) for name in spec.__annotations__
    }
    assert subagent_names <= {*SubagentDefinition.model_fields, *REPLACEMENTS_BY_FIELD}
    page = PAGE_PATH.read_text()
    names = [*inspect.signature(create_deep_agent).parameters, *subagent_names]
    assert [name for name in names if f"`{name}`" not in page] == []
    assert [name for name, text in REPLACEMENTS_BY_FIELD.items() if f"| `{name}` | {text}" not in page] == []


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"checkpointer": object()}, "no field 'checkpointer'. Every step is saved"),
        ({"skills": ["/shared/skills/"]}, "skills/ directory"),
        ({"skills": []}, "skills/ directory"),
        ({"state_schema": dict}, "state_schema: it must be a subclass"),
        (
            {"subagents": [{"name": "s", "description": "d", "permissions": [1]}]},
            "subagent 's': .*protect_files",
        ),
    ],
)
def test_a_field_with_no_meaning_here_names_its_replacement(fields, expected_message):
    with pytest.raises(ConfigurationError, match=expected_message):
        define_deep_agent(**fields)
