"""Queries on `blobs` and `blob_chunks`. A blob is a file's content, and is immutable.

A blob that no conversation owns is either still being written or no longer used. It expires at `expires_at`.
A conversion has no owner either, and also expires when its source is deleted.
"""

import itertools
import uuid
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, exists, select

from agents.core.errors import NotFoundError
from agents.db.disk_space import require_disk_space
from agents.db.schema import blob_chunks, blobs, files
from agents.db.transaction import Transaction

CHUNK_BYTES = 256 * 1024  # decoding or searching one chunk holds the GIL for about a millisecond
MAX_BATCH_ROW_COUNT = 200
STAGING_SECONDS = 3600  # the time that a new blob has to become a file

_HAS_ID = blobs.c.id.in_(bindparam("blob_ids", expanding=True))
_IN_BLOBS = blob_chunks.c.blob_id.in_(bindparam("blob_ids", expanding=True))
_IS_UNOWNED = blobs.c.conversation_id.is_(None)
_SELECT_CHUNKS = select(blob_chunks.c.blob_id, blob_chunks.c.data).where(
    _IN_BLOBS, blob_chunks.c.chunk_index == bindparam("chunk_index")
)
_ASSIGN_OWNER = (
    blobs.update()
    .where(
        _HAS_ID, (blobs.c.conversation_id == bindparam("owner_id")) | (blobs.c.expires_at > bindparam("now"))
    )
    .values(conversation_id=bindparam("owner_id"), expires_at=0)
)
_RELEASE = (
    blobs.update()
    .where(_HAS_ID, ~exists().where(files.c.blob_id == blobs.c.id))
    .values(conversation_id=None, expires_at=bindparam("now"))
)
_SOURCES = blobs.alias("sources")
_HAS_DELETED_SOURCE = blobs.c.source_id.is_not(None) & ~exists().where(_SOURCES.c.id == blobs.c.source_id)
_SELECT_EXPIRED = (
    select(blobs.c.id)
    .where(_IS_UNOWNED, (blobs.c.expires_at < bindparam("cutoff")) | _HAS_DELETED_SOURCE)
    .limit(MAX_BATCH_ROW_COUNT)
)
_SELECT_ID = select(blobs.c.id).where(blobs.c.id == bindparam("blob_id"))
_SELECT_CHUNK_KEYS = (
    select(blob_chunks.c.blob_id, blob_chunks.c.chunk_index).where(_IN_BLOBS).limit(bindparam("limit"))
)
_DELETE_CHUNK = blob_chunks.delete().where(
    blob_chunks.c.blob_id == bindparam("blob_id"), blob_chunks.c.chunk_index == bindparam("chunk_index")
)


class Blob(NamedTuple):
    id: str
    size_bytes: int


class Chunk(NamedTuple):
    """Every chunk but a blob's last has `CHUNK_BYTES`. An empty blob has no chunk."""

    blob_id: str
    chunk_index: int
    data: bytes


def generate_blob_id() -> str:
    return uuid.uuid4().hex


def stage_chunks(
    transaction: Transaction,
    new_blob_ids: Iterable[str],
    chunks: Iterable[Chunk],
    source_id: str | None = None,
) -> None:
    if source_id and not transaction.fetch_one(_SELECT_ID, blob_id=source_id):
        raise NotFoundError("The file was replaced or deleted while it was being converted.")
    expires_at = transaction.now + STAGING_SECONDS
    for blob_id in new_blob_ids:
        transaction.insert_row(blobs, id=blob_id, expires_at=expires_at, source_id=source_id)
    for chunk in chunks:
        with require_disk_space(transaction, len(chunk.data)):
            transaction.insert_row(blob_chunks, **chunk._asdict())


def stage_blob(transaction: Transaction, content: bytes) -> Blob:
    blob = Blob(generate_blob_id(), len(content))
    chunks = (
        Chunk(blob.id, index, content[offset : offset + CHUNK_BYTES])
        for index, offset in enumerate(range(0, len(content), CHUNK_BYTES))
    )
    stage_chunks(transaction, [blob.id], chunks)
    return blob


def read_chunks(transaction: Transaction, blob_ids: Sequence[str], chunk_index: int) -> dict[str, bytes]:
    """Return the chunk at `chunk_index` of each blob that has one, by blob id."""
    return dict(transaction.fetch_all(_SELECT_CHUNKS, blob_ids=blob_ids, chunk_index=chunk_index))


def assign_blobs(transaction: Transaction, conversation_id: str, blob_ids: Collection[str]) -> bool:
    """Make `conversation_id` the owner. Return False if one of the blobs has expired."""
    row_count = sum(
        transaction.execute(_ASSIGN_OWNER, blob_ids=batch, owner_id=conversation_id, now=transaction.now)
        for batch in itertools.batched(blob_ids, MAX_BATCH_ROW_COUNT, strict=False)
    )
    return row_count == len(blob_ids)


def release_blobs(transaction: Transaction, blob_ids: Iterable[str]) -> None:
    """Expire those of `blob_ids` that no file refers to."""
    for batch in itertools.batched(blob_ids, MAX_BATCH_ROW_COUNT, strict=False):
        transaction.execute(_RELEASE, blob_ids=batch, now=transaction.now)


def list_expired_blob_ids(transaction: Transaction, cutoff: float) -> list[str]:
    """Return up to `MAX_BATCH_ROW_COUNT` blobs that expired before `cutoff`, or lost their source."""
    return [row.id for row in transaction.fetch_all(_SELECT_EXPIRED, cutoff=cutoff)]


def delete_blob_batch(transaction: Transaction, blob_ids: Sequence[str], max_chunk_count: int) -> None:
    """Delete up to `max_chunk_count` chunks of the blobs or, once they have none, the blobs."""
    if keys := transaction.fetch_all(_SELECT_CHUNK_KEYS, blob_ids=blob_ids, limit=max_chunk_count):
        transaction.execute_many(_DELETE_CHUNK, [key._asdict() for key in sorted(keys)])
    else:
        transaction.execute(blobs.delete().where(_HAS_ID), blob_ids=blob_ids)
