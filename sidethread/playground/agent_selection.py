"""Selects the project's agent or, if it has no model, the demo."""

from dataclasses import dataclass
from pathlib import Path

from agents.graph.agent_definition import AgentDefinition
from agents.project.loader import load_agent
from sidethread.playground import demo_agent
from sidethread.playground.view_model import AgentDescription
from sidethread.settings import Settings


@dataclass(frozen=True)
class SelectedAgent:
    definition: AgentDefinition
    description: AgentDescription
    directory: Path  # contains its instructions and skills


def select_agent(project_directory: Path, settings: Settings, demo_directory: Path) -> SelectedAgent:
    has_agent_file = (project_directory / "agent.py").is_file()
    agent = load_agent(project_directory)
    if model := agent.model or settings.model:
        name = model if isinstance(model, str) else type(model).__name__
        source = "Your agent.py" if has_agent_file else "The built-in agent"
        description = AgentDescription("Live", f"{source} is running on {name}. Its tools act for real.")
        return SelectedAgent(agent, description, project_directory)
    purpose = "run your agent.py" if has_agent_file else "use a model"
    return select_demo(f"To {purpose}, set MODEL and its API key in .env and start again.", demo_directory)


def select_demo(hint: str, demo_directory: Path) -> SelectedAgent:
    """`demo_directory` stands in for the project, so that the demo reads none of its files."""
    return SelectedAgent(demo_agent.build_agent(), demo_agent.build_description(hint), demo_directory)
