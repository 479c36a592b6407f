"""Creates, rebuilds and evicts the working copies of one process."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

from agents.core.errors import NotFoundError, UserFacingError
from agents.core.task_supervisor import TaskSupervisor
from agents.db.checkouts import Checkout, list_checkouts, upsert_checkout
from agents.db.files import list_files
from agents.repositories.cache_directory import CacheDirectory, delete_abandoned_directories
from agents.repositories.definition import RepositoryDefinition
from agents.repositories.disk_guard import GIGABYTE
from agents.repositories.mirror import Mirror
from agents.repositories.stored_changes import list_changes
from agents.repositories.work_tree import run_blocking
from agents.repositories.working_copy import WorkingCopy, convert_file_errors
from agents.runtime.run import Run
from agents.sandbox import BubblewrapSandbox

MAX_CACHED_COPY_COUNT = 32  # each has an inotify instance, of which a user has 128 by default
MAX_CACHED_BYTES = 20 * GIGABYTE
MAX_IDLE_SECONDS = 6 * 3600
_CLEANUP_INTERVAL_SECONDS = 60

type _CopyKey = tuple[str, str]  # thread id, repository name


class WorkingCopyManager:
    def __init__(
        self, repositories: Sequence[RepositoryDefinition], sandbox: BubblewrapSandbox, directory: Path
    ) -> None:
        self.sandbox = sandbox
        self._repositories = {repository.name: repository for repository in repositories}
        self._parent_directory = directory
        self._cache_directory: CacheDirectory | None = None
        self._mirrors: dict[str, Mirror] = {}
        self._copies: dict[_CopyKey, WorkingCopy] = {}
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._supervisor = TaskSupervisor()

    async def __aenter__(self) -> Self:
        self._supervisor.run_periodically(_CLEANUP_INTERVAL_SECONDS, self._free_disk_space)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._supervisor.cancel_tasks()
        for copy in self._copies.values():
            copy.scanner.watcher.close()
        if self._cache_directory:
            self._cache_directory.release_lock()

    def get_repository(self, run: Run, name: str) -> RepositoryDefinition:
        """A repository of another channel gets the same error as an unknown one."""
        usable = [each for each in self._repositories.values() if each.is_usable_in(run.thread.channel_id)]
        for repository in usable:
            if name.strip().lower() in (repository.name.lower(), repository.project_path.lower()):
                return repository
        names = ", ".join(repository.name for repository in usable) or "none"
        raise NotFoundError(f"There is no repository {name!r} in this channel. It has: {names}.")

    def get_mirror(self, repository: RepositoryDefinition) -> Mirror:
        if repository.name not in self._mirrors:
            directory = self.get_cache_path() / f"{repository.name}.git"
            self._mirrors[repository.name] = Mirror(repository, directory)
        return self._mirrors[repository.name]

    def get_cache_path(self) -> Path:
        if self._cache_directory is None:
            with convert_file_errors("The server's DATA_DIR"):
                self._cache_directory = CacheDirectory(self._parent_directory)
        return self._cache_directory.path

    def get_thread_lock(self, run: Run) -> asyncio.Lock:
        """Serialises a thread's commands and file tools, so no symlink changes between a check and a use."""
        return self._locks.setdefault(run.thread.id, asyncio.Lock())

    async def list_checkouts(self, run: Run) -> dict[RepositoryDefinition, Checkout]:
        """Omits a repository that has since been removed from agent.py, or from the channel."""
        return {
            repository: checkout
            for checkout in await run.database.read(list_checkouts, run.thread.id)
            if (repository := self._repositories.get(checkout.repository_name))
            and repository.is_usable_in(run.thread.channel_id)
        }

    async def find_repository_by_path(self, run: Run, path: str) -> RepositoryDefinition | None:
        """Return the repository whose working copy contains the absolute `path`."""
        return next((each for each in await self.list_checkouts(run) if each.contains_path(path)), None)

    async def check_out(self, run: Run, name: str, ref: str | None) -> tuple[Checkout, WorkingCopy]:
        """A repeated call keeps the changes, and retries a failed `setup`."""
        repository = self.get_repository(run, name)
        async with self.get_thread_lock(run):
            checkout = (await self.list_checkouts(run)).get(repository)
            if checkout is None or (ref and ref not in (checkout.base_branch, checkout.base_commit)):
                checkout = await self._record_checkout(run, repository, ref, checkout)
            key = (run.thread.id, repository.name)
            if (copy := self._copies.get(key)) and copy.setup_failure:
                await copy.save_changes(run)
                await self._evict_copy(key)
            copy = await self._load_copy(run, repository, checkout)
            copy.notices.clear()
            return checkout, copy

    @asynccontextmanager
    async def open_copies(
        self, run: Run, repositories: Sequence[RepositoryDefinition]
    ) -> AsyncIterator[list[WorkingCopy]]:
        """Hold the thread's lock, and yield its copies with every stored change applied."""
        async with self.get_thread_lock(run):
            checkouts = await self.list_checkouts(run)
            copies = []
            for repository in repositories:
                if repository not in checkouts:
                    raise NotFoundError(f"{repository.name} is not checked out. Call checkout_repository.")
                copies.append(await self._load_copy(run, repository, checkouts[repository]))
            yield copies

    @asynccontextmanager
    async def open_path(
        self, run: Run, repository: RepositoryDefinition, path: str
    ) -> AsyncIterator[tuple[WorkingCopy, str]]:
        """Yield the working copy, and `path` relative to it."""
        async with self.open_copies(run, [repository]) as [copy]:
            with convert_file_errors(path):
                yield copy, repository.get_relative_path(path)

    async def _record_checkout(
        self, run: Run, repository: RepositoryDefinition, ref: str | None, previous: Checkout | None
    ) -> Checkout:
        thread, path = run.thread, repository.workspace_path
        hidden_files = await run.database.read(list_files, thread.conversation_id, path)
        if hidden_files and not previous:
            raise UserFacingError(f"{path} already exists among the conversation's files. Move it first.")
        commit, base_branch = await self.get_mirror(repository).resolve_ref(ref)
        changes = await run.database.read(list_changes, thread, repository.name)
        if previous and changes:
            if commit == previous.base_commit:
                return previous
            raise UserFacingError(
                f"{path} has changes on top of {previous.base_branch}, which are kept. "
                f"To work on {ref!r}, start another task."
            )
        checkout = Checkout(
            thread_id=thread.id,
            repository_name=repository.name,
            base_commit=commit,
            base_branch=base_branch,
            branch=f"sidethread/{thread.id if thread.is_task else 'chat'}-{secrets.token_hex(3)}",
            pushed_commits=[],
        )
        await run.write(lambda transaction, _: upsert_checkout(transaction, checkout))
        return checkout

    async def _load_copy(self, run: Run, repository: RepositoryDefinition, checkout: Checkout) -> WorkingCopy:
        key = (run.thread.id, repository.name)
        stored = await run.database.read(list_changes, run.thread, repository.name)
        if (copy := self._copies.get(key)) and (
            copy.base_commit != checkout.base_commit
            or copy.disk_usage.is_over_limit
            or not await copy.can_apply_changes(stored)
        ):
            await self._evict_copy(key)
        is_rebuilt = key not in self._copies
        with convert_file_errors(repository.workspace_path):
            if is_rebuilt:
                self._copies[key] = await self._create_copy(repository, checkout)
            copy = self._copies[key]
            copy.last_used_at = time.monotonic()
            if await copy.apply_changes(run, stored) or is_rebuilt:
                copy.notices = [
                    f"[{repository.workspace_path} was restored with all your changes. Local commits, and "
                    "ignored files such as packages that you installed after setup, may be missing.]",
                    *filter(None, [copy.setup_failure]),
                ]
        return copy

    async def _create_copy(self, repository: RepositoryDefinition, checkout: Checkout) -> WorkingCopy:
        await self._evict_unused_copies()
        root = self.get_cache_path() / secrets.token_hex(8)
        copy = WorkingCopy(checkout, self.get_mirror(repository), self.sandbox, root)
        try:
            await copy.create_files()
            await run_blocking(copy.disk_usage.measure_size)
        except BaseException:
            await run_blocking(copy.delete_files)
            raise
        return copy

    async def _evict_copy(self, key: _CopyKey) -> None:
        await run_blocking(self._copies.pop(key).delete_files)

    async def _evict_unused_copies(self) -> None:
        """Evict the least recently used first, and none that is in use."""
        for key, copy in sorted(self._copies.items(), key=lambda item: item[1].last_used_at):
            lock = self._locks.get(key[0])
            if self._copies.get(key) is not copy or (lock and lock.locked()):
                continue
            if (
                len(self._copies) >= MAX_CACHED_COPY_COUNT
                or sum(each.disk_usage.size_bytes for each in self._copies.values()) > MAX_CACHED_BYTES
                or time.monotonic() - copy.last_used_at > MAX_IDLE_SECONDS
            ):
                await self._evict_copy(key)

    async def _free_disk_space(self) -> None:
        await self._evict_unused_copies()
        await asyncio.to_thread(delete_abandoned_directories, self._parent_directory)
