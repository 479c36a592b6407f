"""Replaces the worker's graphs when a project file is saved. The bot and its database keep running."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agents.core.errors import ConfigurationError
from agents.core.redaction import format_error
from agents.core.task_supervisor import TaskSupervisor
from agents.project.imports import unload_project_modules
from agents.runtime.run import GraphExecutor, Run
from agents.services.run_lifecycle import RunResult
from sidethread.playground.agent_selection import SelectedAgent
from sidethread.playground.file_watcher import watch_project_files
from sidethread.playground.view_model import PlaygroundViewModel, ReloadStatus
from sidethread.service import ProjectOpener

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _ProjectVersion:
    """One load of the project. It stays open while it has runs, which use its MCP connections."""

    executors: Mapping[str, GraphExecutor]
    resources: AsyncExitStack
    runs: set[Run] = field(default_factory=set)

    async def execute(self, run: Run) -> RunResult:
        self.runs.add(run)
        try:
            return await self.executors[run.thread.agent_name].execute(run)
        finally:
            self.runs.remove(run)


class ProjectReloader:
    def __init__(
        self,
        project_directory: Path,
        select_agent: Callable[[], SelectedAgent],
        view_model: PlaygroundViewModel,
    ) -> None:
        self._project_directory = project_directory.resolve()
        self._select_agent = select_agent
        self._view_model = view_model
        self._executors: dict[str, GraphExecutor] = {}  # The worker reads it at the start of each run.
        self._versions: list[_ProjectVersion] = []  # The last one is current.

    @asynccontextmanager
    async def open_executors(
        self, initial_agent: SelectedAgent, open_project: ProjectOpener
    ) -> AsyncIterator[Mapping[str, GraphExecutor]]:
        """Yield a mapping that always holds the latest version that loaded without an error."""
        try:
            await self._open_version(initial_agent, open_project)
            async with TaskSupervisor() as supervisor:
                supervisor.spawn_task(self._reload_on_changes(open_project))
                yield self._executors
        finally:
            for version in self._versions:
                await version.resources.aclose()

    async def _reload_on_changes(self, open_project: ProjectOpener) -> None:
        async for changed_paths in watch_project_files(self._project_directory):
            try:
                await self._open_version(
                    await asyncio.to_thread(self._load_agent, changed_paths), open_project
                )
            except (Exception, SystemExit) as error:  # agent.py may call `sys.exit`
                reason = str(error) if isinstance(error, ConfigurationError) else format_error(error)
                log.warning("The project was not reloaded: %s", reason)
                self._view_model.set_reload_status(ReloadStatus(time.time(), reason))
            else:
                self._view_model.set_reload_status(ReloadStatus(time.time()))
            await self._close_unused_versions()

    def _load_agent(self, changed_paths: set[Path]) -> SelectedAgent:
        unload_project_modules(self._project_directory, changed_paths)
        return self._select_agent()

    async def _open_version(self, agent: SelectedAgent, open_project: ProjectOpener) -> None:
        resources = AsyncExitStack()
        project = await resources.enter_async_context(open_project(agent.directory, agent.definition))
        version = _ProjectVersion(project.executors, resources)
        self._versions.append(version)
        self._executors.clear()
        self._executors.update(dict.fromkeys(project.executors, version))
        self._view_model.agent_description = agent.description

    async def _close_unused_versions(self) -> None:
        for version in self._versions[:-1]:
            if not version.runs:
                await version.resources.aclose()
                self._versions.remove(version)
