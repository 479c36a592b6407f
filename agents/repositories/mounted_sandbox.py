"""A `Sandbox` in which a task's working copies are mounted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.core.errors import LimitExceededError, UserFacingError
from agents.repositories.definition import RepositoryDefinition
from agents.repositories.disk_guard import run_within_disk_limit
from agents.repositories.manager import WorkingCopyManager
from agents.repositories.working_copy import WorkingCopy
from agents.runtime.run import Run
from agents.sandbox import CommandResult, Workspace


@dataclass(frozen=True)
class MountedSandbox:
    manager: WorkingCopyManager
    thread_run: Run
    repositories: Sequence[RepositoryDefinition]

    def is_hidden_path(self, path: str) -> bool:
        """Return whether a working copy is mounted over the conversation's file at `path`."""
        return any(repository.contains_path(path) for repository in self.repositories)

    async def run(self, command: str, workspace: Workspace, timeout: float) -> CommandResult:
        async with self.manager.open_copies(self.thread_run, self.repositories) as copies:
            mounts = [mount for copy in copies for mount in copy.bind_mounts]
            operation = self.manager.sandbox.copy_with_mounts(mounts).run(command, workspace, timeout)
            try:
                result = await run_within_disk_limit(operation, [copy.disk_usage for copy in copies])
            except LimitExceededError as error:
                notices = await self._save_changes(copies)
                raise LimitExceededError(
                    "\n".join([f"{error} Earlier changes are kept.", *notices])
                ) from None
            return replace(result, output="\n".join([result.output, *await self._save_changes(copies)]))

    async def _save_changes(self, copies: Sequence[WorkingCopy]) -> list[str]:
        """Return the notices for the model."""
        notices = []
        for copy in copies:
            notices += copy.notices
            copy.notices = []
            try:
                await copy.save_changes(self.thread_run)
            except UserFacingError as error:
                path = copy.repository.workspace_path
                notices.append(f"[The latest changes in {path} are on disk, but are not saved yet. {error}]")
        return notices
