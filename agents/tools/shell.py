"""The `execute` tool: runs a command in a sandbox, on the conversation's files."""

from collections.abc import AsyncIterator, Mapping
from typing import Annotated, cast

from langchain_core.tools import BaseTool

from agents.core.entities import Thread
from agents.core.errors import LimitExceededError, UserFacingError
from agents.db.database import Database
from agents.db.files import FileKind, StoredFile, list_files
from agents.db.transaction import Transaction
from agents.repositories.manager import WorkingCopyManager
from agents.repositories.mounted_sandbox import MountedSandbox
from agents.runtime.context import RunToolRuntime
from agents.runtime.run import Run
from agents.sandbox import BubblewrapSandbox, FileEntry, Quota, Sandbox, format_paths
from agents.services import files as file_service
from agents.services.blobs import BlobWriter, iter_blobs, release_blobs_on_error
from agents.services.files import WORKSPACE_PATH, apply_file_changes, find_unused_path
from agents.tools.closure_tools import closure_tool

DEFAULT_COMMAND_TIMEOUT_SECONDS = 300
MAX_COMMAND_TIMEOUT_SECONDS = 1800
_DESCRIPTION = (
    f"Run a shell command in a sandbox, starting in {WORKSPACE_PATH}. Only files under {WORKSPACE_PATH} "
    "are there, and only changes to them last from one command to the next."
)


def build_shell_tool(sandbox: Sandbox, working_copies: WorkingCopyManager | None = None) -> BaseTool:
    contents = sandbox.describe_contents() if isinstance(sandbox, BubblewrapSandbox) else ""

    @closure_tool(description=_DESCRIPTION + contents + _describe_network(sandbox))
    async def execute(
        command: str,
        runtime: RunToolRuntime,
        timeout: Annotated[int, "In seconds."] = DEFAULT_COMMAND_TIMEOUT_SECONDS,
    ) -> str:
        run = runtime.context.run
        timeout = min(max(timeout, 1), MAX_COMMAND_TIMEOUT_SECONDS)
        all_files = await run.database.read(list_files, run.thread.conversation_id, "/")
        command_sandbox = sandbox
        if working_copies and (checkouts := await working_copies.list_checkouts(run)):
            command_sandbox = mounted = MountedSandbox(working_copies, run, list(checkouts))
            all_files = {path: file for path, file in all_files.items() if not mounted.is_hidden_path(path)}
        async with BlobWriter(run.database) as writer:
            workspace = _StoredWorkspace(run.database, writer, all_files)
            result = await command_sandbox.run(command, workspace, timeout)
            notices = await workspace.save_changes(run, result.deleted_paths)
        return "\n".join([result.output, f"[exit code {result.exit_code}]", *notices])

    return execute


def _describe_network(sandbox: Sandbox) -> str:
    if isinstance(sandbox, BubblewrapSandbox) and (hosts := sandbox.allow_list.host_entries):
        return f" The network reaches only {', '.join(hosts)}, through a preset HTTP proxy."
    return " Expect no network."


class _StoredWorkspace:
    """The `Workspace` of a conversation, as it was when a command started."""

    def __init__(self, database: Database, writer: BlobWriter, all_files: Mapping[str, StoredFile]) -> None:
        self._database = database
        self._writer = writer
        self._files = {
            path: file for path, file in all_files.items() if path.startswith(f"{WORKSPACE_PATH}/")
        }
        self.entries: Mapping[str, FileEntry] = {
            path: FileEntry(file.kind, file.blob.size_bytes) for path, file in self._files.items()
        }
        other_sizes = [file.blob.size_bytes for path, file in all_files.items() if path not in self._files]
        self.quota = Quota(
            max_total_bytes=file_service.MAX_CONVERSATION_BYTES - sum(other_sizes),
            max_file_count=file_service.MAX_FILE_COUNT - len(other_sizes),
            max_file_bytes=file_service.MAX_FILE_BYTES,
            max_path_length=file_service.MAX_PATH_LENGTH,
        )
        self._written_paths: list[str] = []
        self._staged_files: dict[str, StoredFile] = {}
        self._staging_error: LimitExceededError | None = None

    async def iter_contents(self) -> AsyncIterator[bytes]:
        async for content in iter_blobs(self._database, [file.blob for file in self._files.values()]):
            async for chunk in content:
                yield chunk

    async def stage_file(self, path: str, kind: str, pieces: AsyncIterator[bytes]) -> None:
        """A full disk is reported by `save_changes`, so that the command's output is not lost."""
        self._written_paths.append(path)
        if self._staging_error is None:
            try:
                self._staged_files[path] = StoredFile(
                    await self._writer.write_blob(pieces), cast(FileKind, kind)
                )
            except LimitExceededError as error:
                self._staging_error = error
        async for _ in pieces:
            pass

    async def save_changes(self, run: Run, deleted_paths: list[str]) -> list[str]:
        """Apply all of the command's changes or none. Return notices for the model."""
        if not (changed_paths := [*self._written_paths, *deleted_paths]):
            return []
        try:
            if self._staging_error:
                raise self._staging_error
            await self._writer.flush_pending()
            async with release_blobs_on_error(
                self._database, [file.blob for file in self._staged_files.values()]
            ):
                return await run.write(self._apply_changes, deleted_paths)
        except UserFacingError as error:
            return [f"[None of these changes were kept: {format_paths(changed_paths)}. {error}]"]

    def _apply_changes(self, transaction: Transaction, thread: Thread, deleted_paths: list[str]) -> list[str]:
        """Keep each file that something else wrote during the command, and return notices about them."""
        current_files = list_files(transaction, thread.conversation_id, WORKSPACE_PATH)
        if set(self._staged_files.values()) & set(current_files.values()):
            return []  # the transaction is repeated, and has been committed
        modified_paths = {
            path
            for path, file in current_files.items()
            if file != self._files.get(path) and file.kind != "directory"
        }
        notices = []
        if retained_paths := modified_paths.intersection(deleted_paths):
            notices.append(f"[Changed during the command, so not deleted: {format_paths(retained_paths)}.]")
        new_files = dict(self._staged_files)
        used_paths = {*current_files, *new_files}
        copy_paths = []
        for path in sorted(modified_paths & new_files.keys()):
            copy_paths.append(find_unused_path(path, used_paths))
            used_paths.add(copy_paths[-1])
            new_files[copy_paths[-1]] = new_files.pop(path)
        if copy_paths:
            notices.append(
                "[Something else wrote the same files during the command, so the command's versions "
                f"are saved as: {format_paths(copy_paths)}.]"
            )
        apply_file_changes(
            transaction, thread.conversation_id, new_files, set(deleted_paths) - retained_paths
        )
        return notices
