"""Loads the graphs that the project's `langgraph.json` lists."""

import asyncio
import importlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from langgraph.graph import StateGraph

from agents.core.errors import ConfigurationError
from agents.core.suggestions import suggest_name
from agents.graph.agent_definition import AgentDefinition
from agents.project.imports import add_import_directory, import_project_file
from agents.project.text_files import read_optional_text
from agents.project.validation import wrap_errors_with_location

CONFIG_FILE_NAME = "langgraph.json"
# They change how a graph behaves on LangGraph's own server.
_UNSUPPORTED_FIELDS = ("auth", "checkpointer", "encryption", "http", "store", "webhooks")


async def load_local_graphs(project_directory: Path, agent: AgentDefinition) -> dict[str, Any]:
    """Return the graphs of the subagents that have a `graph_id` and no `url`, by that id."""
    if not (graph_ids := _list_local_graph_ids(agent)):
        return {}
    config = _read_config(project_directory)
    with wrap_errors_with_location(project_directory / CONFIG_FILE_NAME):
        for dependency in config.get("dependencies", ()):
            if dependency.startswith(".") and (directory := project_directory / dependency).is_dir():
                add_import_directory(directory.resolve())
        return {
            graph_id: await _load_graph(project_directory, config["graphs"], graph_id)
            for graph_id in graph_ids
        }


def list_graph_warnings(project_directory: Path, agent: AgentDefinition) -> list[str]:
    """Name the parts of `langgraph.json` that have no effect."""
    try:
        config = _read_config(project_directory)
    except ConfigurationError as error:  # no subagent needs the file, or the start would have failed
        return [str(error)]
    used_ids = {subagent.graph_id or subagent.name for subagent in agent.subagents}
    warnings = [
        f"{CONFIG_FILE_NAME}: no subagent runs the graph {graph_id!r}. Give one that `graph_id` in agent.py."
        for graph_id in config["graphs"]
        if graph_id not in used_ids
    ]
    if _list_local_graph_ids(agent):
        if fields := [name for name in _UNSUPPORTED_FIELDS if name in config]:
            warnings.append(f"{CONFIG_FILE_NAME}: Sidethread ignores {', '.join(fields)}.")
        if (config.get("env") or ".env") not in (".env", "./.env"):
            warnings.append(f"{CONFIG_FILE_NAME}: Sidethread ignores env. Put those variables in .env.")
    return warnings


def _list_local_graph_ids(agent: AgentDefinition) -> list[str]:
    return [subagent.graph_id for subagent in agent.subagents if subagent.graph_id and not subagent.url]


def _read_config(project_directory: Path) -> dict[str, Any]:
    try:
        config = json.loads(read_optional_text(project_directory / CONFIG_FILE_NAME) or '{"graphs": {}}')
    except json.JSONDecodeError as error:
        location = f"{CONFIG_FILE_NAME}, line {error.lineno}, column {error.colno}"
        raise ConfigurationError(f"{location}: this is not valid JSON ({error.msg}).") from None
    if not isinstance(config, dict) or not isinstance(config.get("graphs"), dict):
        raise ConfigurationError(
            f'{CONFIG_FILE_NAME} must be like {{"graphs": {{"id": "./file.py:graph"}}}}.'
        )
    return config


async def _load_graph(project_directory: Path, entries: Mapping[str, Any], graph_id: str) -> Any:
    if graph_id not in entries:
        raise ConfigurationError(
            f"no graph {graph_id!r} is listed, nor given a url. {suggest_name(graph_id, entries)}"
        )
    entry = entries[graph_id]
    reference = str(entry.get("path") if isinstance(entry, dict) else entry)
    source, _, attribute_name = map(str.strip, reference.replace("\\", "/").rpartition(":"))
    if not (source and attribute_name):
        raise ConfigurationError(
            f"the graph {graph_id!r} needs a file and a variable, as in ./file.py:graph."
        )
    module = _import_source(source, project_directory)
    if not hasattr(module, attribute_name):
        public_names = [name for name in vars(module) if not name.startswith("_")]
        raise ConfigurationError(
            f"{source} has no {attribute_name!r}. {suggest_name(attribute_name, public_names)}"
        )
    graph = getattr(module, attribute_name)
    if inspect.isfunction(graph):  # a factory, which may take a config
        graph = graph({}) if inspect.signature(graph).parameters else graph()
    if asyncio.iscoroutine(graph):
        graph = await graph
    return graph.compile() if isinstance(graph, StateGraph) else graph


def _import_source(source: str, project_directory: Path) -> ModuleType:
    """`source` is the path of a file, or the name of a module in the project or in an installed package."""
    is_path = source.endswith(".py") or "/" in source
    path = project_directory / (source if is_path else f"{source.replace('.', '/')}.py")
    if path.is_file() and path.suffix == ".py":
        return import_project_file(path, project_directory)
    if is_path:
        raise ConfigurationError(f"there is no Python file {source}.")
    return importlib.import_module(source)
