"""One task's checkout on this worker's disk. It is a cache of the base commit and the changes in SQL."""

import errno
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from agents.core.errors import UpstreamError, UserFacingError
from agents.db.checkouts import Checkout
from agents.db.disk_space import DiskFullError
from agents.db.files import FileKind, StoredFile
from agents.repositories.change_scanner import ChangeScanner
from agents.repositories.disk_guard import DiskUsage, run_within_disk_limit
from agents.repositories.git import GIT_TIMEOUT_SECONDS
from agents.repositories.mirror import BaseFile, Mirror
from agents.repositories.stored_changes import (
    DELETED_KIND,
    Changes,
    check_change_quota,
    update_changes,
    write_changes,
)
from agents.repositories.work_tree import WorkTree, assign_to_sandbox_user, remove_path, run_blocking
from agents.runtime.run import Run
from agents.sandbox import BindMount, BubblewrapSandbox, CommandResult, FileEntry, MemoryWorkspace
from agents.services.blobs import BlobWriter, release_blobs_on_error

SETUP_TIMEOUT_SECONDS = 1800
_MAX_SETUP_OUTPUT_LENGTH = 4000
_DELETED_ENTRY = FileEntry(DELETED_KIND, 0)


class WorkingCopy:
    """Use it only under its thread's lock in `WorkingCopyManager`."""

    def __init__(self, checkout: Checkout, mirror: Mirror, sandbox: BubblewrapSandbox, root: Path) -> None:
        self.repository = mirror.repository
        self.base_commit = checkout.base_commit
        self.tree = WorkTree(root)
        self.disk_usage = DiskUsage(self.tree)
        self.last_used_at = time.monotonic()
        self.setup_failure = ""
        self.notices: list[str] = []  # for the result of the next command
        self._mirror_path = Path("/run/repositories", self.repository.name)
        self.bind_mounts = [
            BindMount(mirror.directory, self._mirror_path),
            BindMount(root, Path(self.repository.workspace_path), is_writable=True),
        ]
        self.sandbox = sandbox.copy_with_mounts(self.bind_mounts)
        self._mirror = mirror
        self._branch = checkout.branch
        self._base_files: dict[str, BaseFile] = {}
        self._applied_changes: dict[str, StoredFile] = {}
        self._scanner: ChangeScanner | None = None

    @property
    def scanner(self) -> ChangeScanner:
        assert self._scanner
        return self._scanner

    async def create_files(self) -> None:
        """Check out the base commit and run `setup`, which therefore runs nothing that a model wrote."""
        await self._mirror.ensure_commit(self.base_commit)
        await run_blocking(self.tree.root.mkdir)
        await run_blocking(assign_to_sandbox_user, self.tree.root)
        result = await self._run_command(
            f"git clone --quiet --shared --no-checkout {self._mirror_path} . && "
            f"git checkout --quiet -B {shlex.quote(self._branch)} {self.base_commit}",
            GIT_TIMEOUT_SECONDS,
        )
        if result.exit_code:
            raise UpstreamError(f"git could not check out {self.repository.name}: {result.output}")
        if self.repository.setup:
            result = await self._run_command(self.repository.setup, SETUP_TIMEOUT_SECONDS)
            if result.exit_code:
                self.setup_failure = (
                    f"The setup command `{self.repository.setup}` failed with exit code {result.exit_code}, "
                    f"so dependencies may be missing:\n{result.output[-_MAX_SETUP_OUTPUT_LENGTH:]}"
                )
        self._base_files = await self._mirror.list_files(self.base_commit)
        self._scanner = await run_blocking(
            ChangeScanner, self.tree, self.sandbox, self.repository.workspace_path, self._base_files
        )
        await self._discard_events()  # what `setup` wrote is not the task's change

    def delete_files(self) -> None:
        if self._scanner:
            self._scanner.watcher.close()
        remove_path(self.tree.root)

    async def can_apply_changes(self, stored: Changes) -> bool:
        """Return False if another worker has reverted a file, or its changes would mix with unsaved ones."""
        if stored == self._applied_changes:
            return True
        return self._applied_changes.keys() <= stored.keys() and not await run_blocking(
            self.scanner.has_events
        )

    async def apply_changes(self, run: Run, stored: Changes) -> bool:
        """Write what other workers have stored. Return whether there was anything."""
        changes = {path: file for path, file in stored.items() if file != self._applied_changes.get(path)}
        if changes:
            await write_changes(run.database, self.tree, changes)
            await self._discard_events()
            self._applied_changes |= changes
        return bool(changes)

    async def save_changes(self, run: Run) -> None:
        """Store all that changed on disk, or raise `UserFacingError` and leave it for the next call."""
        if not await run_blocking(self.scanner.has_events):
            return
        with convert_file_errors(f"A file in {self.repository.workspace_path}"):
            candidates = await self.scanner.scan_touched_paths(self._applied_changes)
            entries = await run_blocking(self._select_changed_entries, candidates)
            retained = {path: file for path, file in self._applied_changes.items() if path not in candidates}
            check_change_quota(retained, entries)
            changes = {}
            async with BlobWriter(run.database) as writer:
                for path, entry in entries.items():
                    blob = await writer.write_blob(self.tree.iter_content(path, entry))
                    changes[path] = StoredFile(blob, cast(FileKind, entry.kind))
        reverted_paths = self._applied_changes.keys() - retained.keys() - changes.keys()
        if changes or reverted_paths:
            async with release_blobs_on_error(run.database, [file.blob for file in changes.values()]):
                await run.write(update_changes, self.repository.name, changes, reverted_paths)
        self._applied_changes = retained | changes
        self.scanner.clear_events()

    async def _run_command(self, command: str, timeout: float) -> CommandResult:
        command = f"cd {self.repository.workspace_path} || exit\n{command}"
        operation = self.sandbox.run(command, MemoryWorkspace({}), timeout)
        return await run_within_disk_limit(operation, [self.disk_usage])

    async def _discard_events(self) -> None:
        if await run_blocking(self.scanner.has_events):
            await self.scanner.scan_touched_paths(())  # watches the new directories
            self.scanner.clear_events()

    def _select_changed_entries(self, candidates: Mapping[str, bool]) -> dict[str, FileEntry]:
        """Return the entries that differ from the base commit."""
        entries = {}
        for path, is_included in candidates.items():
            entry = (is_included and self.tree.find_entry(path)) or _DELETED_ENTRY
            if base_file := self._base_files.get(path):
                is_unchanged = entry == (base_file.kind, base_file.size_bytes) and (
                    self.tree.compute_object_id(path, entry) == base_file.object_id
                )
            else:
                is_unchanged = entry.kind == DELETED_KIND
            if not is_unchanged:
                entries[path] = entry
        return entries


@contextmanager
def convert_file_errors(subject: str) -> Iterator[None]:
    """Replace an `OSError`, whose message has a path on the host, with one about `subject`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError from error
        raise UserFacingError(f"{subject} cannot be used: {error.strerror}.") from error
