"""A working copy's changes in SQL: rows of `files`, at paths that no agent can reach."""

from collections.abc import Collection, Mapping

from agents.core.entities import Thread
from agents.core.errors import LimitExceededError
from agents.db.database import Database
from agents.db.files import FileKind, StoredFile, delete_files, list_files
from agents.db.transaction import Transaction
from agents.repositories.work_tree import WorkTree, run_blocking
from agents.sandbox import FileEntry
from agents.sandbox.guest.workspace import is_storable_path
from agents.services.blobs import iter_blobs
from agents.services.files import (
    MAX_FILE_BYTES,
    MAX_PATH_LENGTH,
    MEGABYTE,
    WORKSPACE_PATH,
    store_staged_files,
)

MAX_CHANGED_FILE_COUNT = 5_000
MAX_CHANGED_BYTES = 200 * MEGABYTE
DELETED_KIND: FileKind = "directory"  # git has no directories, so this kind is free to mean "no file"

type Changes = Mapping[str, StoredFile]  # by path in the repository


def list_changes(transaction: Transaction, thread: Thread, repository_name: str) -> dict[str, StoredFile]:
    prefix = _get_path_prefix(thread, repository_name)
    files = list_files(transaction, thread.conversation_id, prefix)
    return {path.removeprefix(prefix): file for path, file in files.items()}


def update_changes(
    transaction: Transaction,
    thread: Thread,
    repository_name: str,
    changes: Changes,
    reverted_paths: Collection[str],
) -> None:
    prefix = _get_path_prefix(thread, repository_name)
    delete_files(transaction, thread.conversation_id, [prefix + path for path in reverted_paths])
    files = {prefix + path: file for path, file in changes.items()}
    store_staged_files(transaction, thread.conversation_id, files)


def check_change_quota(stored: Changes, new_entries: Mapping[str, FileEntry]) -> None:
    for path, entry in new_entries.items():
        if len(path) > MAX_PATH_LENGTH or not is_storable_path(f"{WORKSPACE_PATH}/{path}"):
            raise LimitExceededError(
                f"The path {path!a:.200} is not UTF-8, or is over {MAX_PATH_LENGTH} characters. Rename it."
            )
        if entry.size_bytes > MAX_FILE_BYTES:
            raise LimitExceededError(
                f"{path} is over {MAX_FILE_BYTES // MEGABYTE} MB. Delete it, or add it to .gitignore."
            )
    sizes = {path: file.blob.size_bytes for path, file in stored.items()}
    sizes |= {path: entry.size_bytes for path, entry in new_entries.items()}
    if len(sizes) > MAX_CHANGED_FILE_COUNT or sum(sizes.values()) > MAX_CHANGED_BYTES:
        raise LimitExceededError(
            f"A task may change {MAX_CHANGED_FILE_COUNT:,} files and {MAX_CHANGED_BYTES // MEGABYTE} MB. "
            "Revert some changes, or add generated files to .gitignore."
        )


async def write_changes(database: Database, tree: WorkTree, changes: Changes) -> None:
    """Apply `changes` to the files in `tree`."""
    written_files = {path: file for path, file in changes.items() if file.kind != DELETED_KIND}
    for path in changes.keys() - written_files.keys():
        await run_blocking(tree.delete_file, path)
    contents = iter_blobs(database, [file.blob for file in written_files.values()])
    for path, file in written_files.items():
        chunks = await anext(contents)
        if file.kind == "symlink":
            await run_blocking(tree.create_symlink, path, b"".join([chunk async for chunk in chunks]))
            continue
        with await run_blocking(tree.create_file, path, is_executable=file.kind == "executable") as output:
            async for chunk in chunks:
                await run_blocking(output.write, chunk)


def _get_path_prefix(thread: Thread, repository_name: str) -> str:
    return f"changes:{thread.id}:{repository_name}/"
