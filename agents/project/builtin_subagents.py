"""The built-in subagents, and the agent that runs when a project has no `agent.py`."""

from typing import Any

from agents.graph import prompts
from agents.graph.agent_definition import AgentDefinition
from agents.project.definition import define_deep_agent
from agents.tools.web import fetch_page, web_search

researcher: dict[str, Any] = {
    "name": "researcher",
    "description": "Searches the web, reads pages and PDFs, and reports with its sources.",
    "system_prompt": prompts.RESEARCHER,
    "tools": [web_search, fetch_page],
    "protect_files": True,
    "async": True,
}

coder: dict[str, Any] = {
    "name": "coder",
    "description": "Writes, runs and tests code, analyses data, draws charts, and hands back files. In "
    "configured repositories, it opens pull requests.",
    "system_prompt": prompts.CODER,
    "tools": [],
    "shell": True,
    "async": True,
}


def build_default_agent() -> AgentDefinition:
    return define_deep_agent(subagents=[researcher, coder])
