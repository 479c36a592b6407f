"""Quotas, upload names and sharing for a conversation's files, which its tasks share."""

import hashlib
import posixpath
from collections.abc import Container, Iterable, Mapping
from pathlib import PurePosixPath

from agents.core.entities import Thread
from agents.core.errors import LimitExceededError, NotFoundError, UserFacingError
from agents.db.blobs import Blob, assign_blobs, release_blobs, stage_blob
from agents.db.files import StoredFile, delete_files, find_file, list_files, read_file, upsert_files
from agents.db.transaction import Transaction
from agents.db.uploads import insert_upload
from agents.services.report_files import get_report_file_path

WORKSPACE_PATH = "/workspace"
MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 100 * MEGABYTE
MAX_CONVERSATION_BYTES = 500 * MEGABYTE
MAX_FILE_COUNT = 20_000
MAX_PATH_LENGTH = 500


def get_regular_file(transaction: Transaction, conversation_id: str, path: str) -> StoredFile:
    """Symlinks are not followed, because `permissions` are checked against `path`."""
    file = find_file(transaction, conversation_id, path)
    if file and file.is_regular:
        return file
    for link_path in (path, *map(str, PurePosixPath(path).parents)):
        if (link := find_file(transaction, conversation_id, link_path)) and link.kind == "symlink":
            target = (read_file(transaction, conversation_id, link_path) or b"").decode(errors="replace")
            target_path = posixpath.normpath(posixpath.join(posixpath.dirname(link_path), target))
            raise UserFacingError(f"{link_path} is a symlink to {target_path}. Use that path instead.")
    raise NotFoundError(f"File '{path}' not found")


def write_files(transaction: Transaction, conversation_id: str, contents: Mapping[str, bytes]) -> None:
    """For small `contents`, by path. Stage large ones with a `BlobWriter`, and call `write_blobs`."""
    blobs = {path: stage_blob(transaction, content) for path, content in contents.items()}
    write_blobs(transaction, conversation_id, blobs)


def write_blobs(transaction: Transaction, conversation_id: str, blobs: Mapping[str, Blob]) -> None:
    """Create or replace the regular file at each path. An executable stays executable."""
    new_files = {}
    for path, blob in blobs.items():
        if find_file(transaction, conversation_id, path):
            new_files[path] = get_regular_file(transaction, conversation_id, path)._replace(blob=blob)
        else:
            new_files[path] = StoredFile(blob)
    apply_file_changes(transaction, conversation_id, new_files)


def apply_file_changes(
    transaction: Transaction,
    conversation_id: str,
    new_files: Mapping[str, StoredFile],
    deleted_paths: Iterable[str] = (),
) -> None:
    """Create or replace `new_files`, whose blobs are staged, and delete `deleted_paths`."""
    delete_files(transaction, conversation_id, deleted_paths)
    if not new_files:
        return
    all_files = list_files(transaction, conversation_id, "/") | dict(new_files)
    _check_quota(new_files, all_files)
    _check_path_conflicts(new_files, all_files)
    store_staged_files(transaction, conversation_id, new_files)


def store_staged_files(
    transaction: Transaction, conversation_id: str, files: Mapping[str, StoredFile]
) -> None:
    """Assign the staged blobs of `files` to the conversation, with no quota check."""
    if not assign_blobs(transaction, conversation_id, {file.blob.id for file in files.values()}):
        raise NotFoundError("Saving the file took too long, and its content has expired.")
    upsert_files(transaction, conversation_id, files)


def add_upload(
    transaction: Transaction, conversation_id: str, name: str, blob: Blob, message_id: str = ""
) -> str:
    """Store a person's file without replacing another, and return its path."""
    existing_paths = list_files(transaction, conversation_id, WORKSPACE_PATH)
    path = find_unused_path(build_upload_path(name), {*existing_paths, *list_parent_paths(existing_paths)})
    try:
        with transaction.begin_savepoint():  # a rejected file must not roll back its message
            apply_file_changes(transaction, conversation_id, {path: StoredFile(blob)})
    except UserFacingError:
        release_blobs(transaction, [blob.id])
        raise
    insert_upload(transaction, conversation_id, blob.id, message_id)
    return path


def build_upload_path(name: str) -> str:
    safe_name = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name[-200:]).strip()
    return f"{WORKSPACE_PATH}/{safe_name if safe_name.strip('.') else 'file'}"


def find_unused_path(path: str, used_paths: Container[str]) -> str:
    """Return `path`, with a number appended to its stem if it is in `used_paths`."""
    base_path = PurePosixPath(path)
    copy_number = 1
    while path in used_paths:
        copy_number += 1
        path = str(base_path.with_stem(f"{base_path.stem}-{copy_number}"))
    return path


def enqueue_shared_file(transaction: Transaction, thread: Thread, path: str, tool_call_key: str) -> None:
    try:
        blob = get_regular_file(transaction, thread.conversation_id, path).blob
    except NotFoundError:
        blob = None
    enqueue_shared_blob(transaction, thread, path, blob, tool_call_key)


def enqueue_shared_blob(
    transaction: Transaction, thread: Thread, path: str, blob: Blob | None, tool_call_key: str
) -> None:
    """Refer to `blob` until it is delivered, from a path outside the quota and the agents' reach."""
    if not (blob and blob.size_bytes):
        raise NotFoundError(f"There is no file {path}, or it is empty.")
    file = StoredFile(blob)
    copy_path = f"outgoing:{hashlib.blake2s(tool_call_key.encode(errors='replace')).hexdigest()}"
    copies = {copy_path: file}
    if thread.is_task and thread.notify_parent:
        copies[get_report_file_path(thread, path)] = file
    store_staged_files(transaction, thread.conversation_id, copies)
    transaction.add_outbox_event(thread.id, "file", text=PurePosixPath(path).name, subject_id=copy_path)


def check_file_size(path: str, size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise LimitExceededError(f"{path} is over the limit of {MAX_FILE_BYTES // MEGABYTE} MB for a file.")


def _check_quota(new_files: Mapping[str, StoredFile], all_files: Mapping[str, StoredFile]) -> None:
    for path, file in new_files.items():
        if len(path) > MAX_PATH_LENGTH:
            raise LimitExceededError(f"A path has at most {MAX_PATH_LENGTH} characters.")
        check_file_size(path, file.blob.size_bytes)
    total_bytes = sum(file.blob.size_bytes for file in all_files.values())
    if len(all_files) > MAX_FILE_COUNT or total_bytes > MAX_CONVERSATION_BYTES:
        raise LimitExceededError(
            f"A conversation holds at most {MAX_FILE_COUNT:,} files "
            f"and {MAX_CONVERSATION_BYTES // MEGABYTE} MB."
        )


def _check_path_conflicts(new_files: Mapping[str, StoredFile], all_files: Mapping[str, StoredFile]) -> None:
    """No sandbox could hold a path that is both a directory and a file."""
    directory_paths = {WORKSPACE_PATH, *list_parent_paths(all_files)}
    for path in sorted(list_parent_paths(new_files) | (directory_paths & new_files.keys())):
        if path in all_files and all_files[path].kind != "directory":
            kind = "symlink" if all_files[path].kind == "symlink" else "file"
            raise UserFacingError(f"{path} cannot be both a {kind} and a directory.")


def list_parent_paths(paths: Iterable[str]) -> set[str]:
    parent_paths = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in parent_paths:
            parent_paths.add(path)
    return parent_paths
