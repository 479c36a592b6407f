"""Queries on `files`."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, select

from agents.db.blobs import MAX_BATCH_ROW_COUNT, Blob, release_blobs
from agents.db.schema import blob_chunks, files
from agents.db.transaction import Transaction

type FileKind = Literal["file", "executable", "symlink", "directory"]

_IN_CONVERSATION = files.c.conversation_id == bindparam("conversation_id")
_HAS_PATH = files.c.path == bindparam("path")
_SELECT_FILES = select(files.c.path, files.c.kind, files.c.blob_id, files.c.size_bytes).where(
    _IN_CONVERSATION
)
_SELECT_FILE = _SELECT_FILES.where(_HAS_PATH)
_SELECT_CONTENT = (
    select(blob_chunks.c.data)
    .select_from(files.outerjoin(blob_chunks, blob_chunks.c.blob_id == files.c.blob_id))
    .where(_IN_CONVERSATION, _HAS_PATH)
    .order_by(blob_chunks.c.chunk_index)
)
_INSERT = files.insert()
_DELETE = (
    files.delete()
    .where(_IN_CONVERSATION, files.c.path.in_(bindparam("paths", expanding=True)))
    .returning(files.c.blob_id)
)


class StoredFile(NamedTuple):
    """A symlink's content is its target. A directory needs a row only while it is empty."""

    blob: Blob
    kind: FileKind = "file"

    @property
    def is_regular(self) -> bool:
        return self.kind in ("file", "executable")


def find_file(transaction: Transaction, conversation_id: str, path: str) -> StoredFile | None:
    row = transaction.fetch_one(_SELECT_FILE, conversation_id=conversation_id, path=path)
    return _build_file(row) if row else None


def read_file(transaction: Transaction, conversation_id: str, path: str) -> bytes | None:
    """Load the whole content. `agents.services.blobs` reads a file of any size in bounded memory."""
    rows = transaction.fetch_all(_SELECT_CONTENT, conversation_id=conversation_id, path=path)
    return b"".join(row.data or b"" for row in rows) if rows else None


def list_files(transaction: Transaction, conversation_id: str, root_path: str) -> dict[str, StoredFile]:
    """By path, in order, for the file or directory at `root_path`."""
    statement = _SELECT_FILES.where(match_subtree(root_path))
    rows = transaction.fetch_all(statement, conversation_id=conversation_id)
    return dict(sorted((row.path, _build_file(row)) for row in rows))


def upsert_files(transaction: Transaction, conversation_id: str, new_files: Mapping[str, StoredFile]) -> None:
    replaced_blob_ids = _delete_rows(transaction, conversation_id, new_files)
    common_values = {"conversation_id": conversation_id, "modified_at": transaction.now}
    rows = [
        common_values | {"path": path, "kind": kind, "blob_id": blob.id, "size_bytes": blob.size_bytes}
        for path, (blob, kind) in new_files.items()
    ]
    transaction.execute_many(_INSERT, rows)
    release_blobs(transaction, replaced_blob_ids)  # last, because a repeated write reuses its blobs


def delete_files(transaction: Transaction, conversation_id: str, paths: Iterable[str]) -> None:
    release_blobs(transaction, _delete_rows(transaction, conversation_id, paths))


def _delete_rows(transaction: Transaction, conversation_id: str, paths: Iterable[str]) -> list[str]:
    """Return the ids of their blobs."""
    return [
        row.blob_id
        for batch in itertools.batched(paths, MAX_BATCH_ROW_COUNT, strict=False)
        for row in transaction.fetch_all(_DELETE, conversation_id=conversation_id, paths=batch)
    ]


def _build_file(row: Any) -> StoredFile:
    _, kind, blob_id, size_bytes = row
    return StoredFile(Blob(blob_id, size_bytes), kind)


def match_subtree(root_path: str) -> ColumnElement[bool]:
    prefix = root_path.rstrip("/") + "/"
    return (files.c.path == root_path) | (func.substr(files.c.path, 1, len(prefix)) == prefix)
