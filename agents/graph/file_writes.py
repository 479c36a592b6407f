"""Writes and edits a run's files, in short transactions whatever their size."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from deepagents.backends import utils

from agents.core.entities import Thread
from agents.core.errors import UserFacingError
from agents.db.blobs import Blob, release_blobs
from agents.db.file_owners import find_unowned_file, insert_file_owner
from agents.db.files import delete_files, read_file
from agents.db.transaction import Transaction
from agents.runtime.run import Run
from agents.services.blobs import (
    MAX_WRITE_BYTES,
    BlobWriter,
    iter_blob,
    iter_bytes,
    release_blobs_on_error,
    store_blob,
)
from agents.services.files import check_file_size, get_regular_file, write_blobs, write_files
from agents.services.text_scanning import count_occurrences, replace_occurrences


async def save_files(run: Run, contents: Mapping[str, bytes], *, protect_files: bool = False) -> None:
    """`contents` is by path. Existing files are replaced."""
    blobs = {}
    async with BlobWriter(run.database) as writer:
        for path, content in contents.items():
            check_file_size(path, len(content))
            blobs[path] = await writer.write_blob(iter_bytes(content))

    def save_blobs(transaction: Transaction, thread: Thread) -> None:
        with _require_ownership(transaction, thread, blobs if protect_files else ()):
            write_blobs(transaction, thread.conversation_id, blobs)

    async with release_blobs_on_error(run.database, blobs.values()):
        await run.write(save_blobs)


async def delete_paths(run: Run, paths: Collection[str], *, protect_files: bool) -> None:
    def delete_rows(transaction: Transaction, thread: Thread) -> None:
        with _require_ownership(transaction, thread, paths if protect_files else ()):
            delete_files(transaction, thread.conversation_id, paths)

    await run.write(delete_rows)


async def edit_file(
    run: Run, path: str, old_string: str, new_string: str, replace_all: bool, *, protect_files: bool
) -> int:
    """Return the number of occurrences replaced. Concurrent edits and non-UTF-8 bytes are preserved."""
    if not old_string:
        raise UserFacingError(utils.EMPTY_OLD_STRING_ERROR)
    max_growth_factor = max(math.ceil(len(new_string) / len(old_string)), 1) if replace_all else 1

    def edit_if_small(transaction: Transaction, thread: Thread) -> int | Blob:
        blob = get_regular_file(transaction, thread.conversation_id, path).blob
        if blob.size_bytes * max_growth_factor > MAX_WRITE_BYTES:
            return blob
        text = (read_file(transaction, thread.conversation_id, path) or b"").decode(errors="surrogateescape")
        replacement = utils.perform_string_replacement(text, old_string, new_string, replace_all)
        if isinstance(replacement, str):
            raise UserFacingError(replacement)
        write_files(transaction, thread.conversation_id, {path: _encode_text(replacement[0])})
        return replacement[1]

    def apply_edit[T](transaction: Transaction, thread: Thread, edit: Callable[..., T], *args: object) -> T:
        with _require_ownership(transaction, thread, [path] if protect_files else ()):
            return edit(transaction, thread, *args)

    while isinstance(result := await run.write(apply_edit, edit_if_small), Blob):
        new_blob, count = await _stage_edited_blob(run, path, result, old_string, new_string, replace_all)
        async with release_blobs_on_error(run.database, [new_blob]):
            if await run.write(apply_edit, _replace_if_unchanged, path, result, new_blob):
                return count
        await run.database.write(release_blobs, [new_blob.id])
    return result


@contextmanager
def _require_ownership(transaction: Transaction, thread: Thread, paths: Collection[str]) -> Iterator[None]:
    """Refuse to change `paths` unless `thread` wrote them, and make it the owner of what the block writes."""
    for path in paths:
        if unowned_path := find_unowned_file(transaction, thread, path):
            raise UserFacingError(
                f"You may not change or delete {unowned_path}: it is not yours. Write a new file."
            )
    yield
    for path in paths:
        insert_file_owner(transaction, thread, path)


async def _stage_edited_blob(
    run: Run, path: str, blob: Blob, old_string: str, new_string: str, replace_all: bool
) -> tuple[Blob, int]:
    old, new = _encode_text(old_string), _encode_text(new_string)
    # `read_file` shows every line break as LF, so the edit takes the line break of the file's first line.
    first_line_break = re.search(rb"\r?\n|\r", await anext(iter_blob(run.database, blob)))
    line_break = first_line_break[0] if first_line_break else b"\n"
    converted_old, converted_new = (re.sub(rb"\r?\n", line_break, text) for text in (old, new))
    if count := await count_occurrences(iter_blob(run.database, blob), converted_old):
        old, new = converted_old, converted_new
    elif old == converted_old or not (count := await count_occurrences(iter_blob(run.database, blob), old)):
        raise UserFacingError(f"Error: old_string does not occur in {path}.")
    if count > 1 and not replace_all:
        raise UserFacingError(f"Error: old_string occurs {count:,} times. Extend it, or set replace_all.")
    check_file_size(path, blob.size_bytes + count * (len(new) - len(old)))
    return await store_blob(run.database, replace_occurrences(iter_blob(run.database, blob), old, new)), count


def _replace_if_unchanged(
    transaction: Transaction, thread: Thread, path: str, old_blob: Blob, new_blob: Blob
) -> bool:
    current_blob = get_regular_file(transaction, thread.conversation_id, path).blob
    if current_blob == old_blob:
        write_blobs(transaction, thread.conversation_id, {path: new_blob})
    return current_blob in (old_blob, new_blob)  # `new_blob` if the transaction is repeated


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
