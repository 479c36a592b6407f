"""Streams file contents to and from the database, in bounded memory and short transactions."""

import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

from agents.core.errors import NotFoundError, UserFacingError
from agents.db.blobs import (
    CHUNK_BYTES,
    MAX_BATCH_ROW_COUNT,
    Blob,
    Chunk,
    delete_blob_batch,
    generate_blob_id,
    list_expired_blob_ids,
    read_chunks,
    release_blobs,
    stage_chunks,
)
from agents.db.database import Database

MAX_WRITE_BYTES = 4 * CHUNK_BYTES  # per transaction
MAX_DELETED_CHUNK_COUNT = 16  # per transaction
GRACE_PERIOD_SECONDS = 60  # an expired blob is kept this long, so that a read in progress can finish


class BlobWriter:
    """Stages blobs, which no agent sees until a later transaction makes them files.

    They are complete once the `async with` block exits, and are discarded if it raises.
    """

    def __init__(self, database: Database, source_id: str | None = None) -> None:
        """With `source_id`, the blobs are deleted when that blob is."""
        self._database = database
        self._source_id = source_id
        self._blob_ids: list[str] = []
        self._flushed_blob_count = 0
        self._pending_chunks: list[Chunk] = []
        self._pending_bytes = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            await self.flush_pending()
        elif isinstance(error, Exception):  # a cancel must not wait for SQL
            await self._discard_blobs()

    async def write_blob(self, pieces: AsyncIterable[bytes]) -> Blob:
        if len(self._blob_ids) - self._flushed_blob_count >= MAX_BATCH_ROW_COUNT:
            await self.flush_pending()
        blob_id, size_bytes = generate_blob_id(), 0
        self._blob_ids.append(blob_id)
        async for data in _split_into_chunks(pieces):
            self._pending_chunks.append(Chunk(blob_id, size_bytes // CHUNK_BYTES, data))
            size_bytes += len(data)
            self._pending_bytes += len(data)
            if self._pending_bytes >= MAX_WRITE_BYTES:
                await self.flush_pending()
        return Blob(blob_id, size_bytes)

    async def flush_pending(self) -> None:
        """Complete the blobs written so far. If the disk is full, discard them all."""
        new_blob_ids, chunks = self._blob_ids[self._flushed_blob_count :], self._pending_chunks
        self._pending_chunks, self._pending_bytes = [], 0
        try:
            if new_blob_ids or chunks:
                stage = partial(
                    stage_chunks, new_blob_ids=new_blob_ids, chunks=chunks, source_id=self._source_id
                )
                await self._database.run_bulk(stage, is_write=True)
        except UserFacingError:
            await self._discard_blobs()
            raise
        self._flushed_blob_count = len(self._blob_ids)

    async def _discard_blobs(self) -> None:
        flushed_blob_ids = self._blob_ids[: self._flushed_blob_count]
        self._blob_ids, self._flushed_blob_count = [], 0
        if flushed_blob_ids:
            await self._database.write(release_blobs, flushed_blob_ids)


async def store_blob(database: Database, pieces: AsyncIterable[bytes]) -> Blob:
    async with BlobWriter(database) as writer:
        return await writer.write_blob(pieces)


@asynccontextmanager
async def release_blobs_on_error(database: Database, blobs: Iterable[Blob]) -> AsyncIterator[None]:
    """Free the space of staged `blobs` that are rejected, instead of waiting for them to expire."""
    try:
        yield
    except UserFacingError:
        await database.write(release_blobs, [blob.id for blob in blobs])
        raise


async def iter_bytes(content: bytes) -> AsyncIterator[bytes]:
    for offset in range(0, len(content), CHUNK_BYTES):
        yield content[offset : offset + CHUNK_BYTES]


async def iter_blob(database: Database, blob: Blob) -> AsyncIterator[bytes]:
    """Yield the content of `blob`, one chunk per transaction."""
    for offset in range(0, blob.size_bytes, CHUNK_BYTES):
        yield (await _fetch_chunks(database, [blob], offset // CHUNK_BYTES))[blob.id]


async def iter_blobs(database: Database, blobs: Iterable[Blob]) -> AsyncIterator[AsyncIterator[bytes]]:
    """Yield the content of each blob in order. Small blobs share a transaction."""
    for batch in _group_small_blobs(blobs):
        if len(batch) == 1:
            yield iter_blob(database, batch[0])
            continue
        content_by_id = await _fetch_chunks(database, batch, 0)
        for blob in batch:
            yield iter_bytes(content_by_id.get(blob.id, b""))


async def delete_expired_blobs(database: Database, grace_seconds: float | None = None) -> None:
    """Safe to run in every process at once."""
    cutoff = time.time() - (GRACE_PERIOD_SECONDS if grace_seconds is None else grace_seconds)
    while blob_ids := await database.run_bulk(partial(list_expired_blob_ids, cutoff=cutoff), is_write=False):
        delete = partial(delete_blob_batch, blob_ids=blob_ids, max_chunk_count=MAX_DELETED_CHUNK_COUNT)
        await database.run_bulk(delete, is_write=True)


async def _fetch_chunks(database: Database, blobs: list[Blob], chunk_index: int) -> dict[str, bytes]:
    read = partial(read_chunks, blob_ids=[blob.id for blob in blobs], chunk_index=chunk_index)
    data_by_id = await database.run_bulk(read, is_write=False)
    if any(blob.size_bytes and blob.id not in data_by_id for blob in blobs):
        raise NotFoundError("A file was replaced or deleted while it was being read. Try again.")
    return data_by_id


def _group_small_blobs(blobs: Iterable[Blob]) -> Iterator[list[Blob]]:
    """Yield batches that have either one blob, or at most `CHUNK_BYTES` in all."""
    batch: list[Blob] = []
    batch_bytes = 0
    for blob in blobs:
        if batch and (batch_bytes + blob.size_bytes > CHUNK_BYTES or len(batch) == MAX_BATCH_ROW_COUNT):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(blob)
        batch_bytes += blob.size_bytes
    if batch:
        yield batch


async def _split_into_chunks(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    buffer = bytearray()
    async for piece in pieces:
        buffer += piece
        while len(buffer) >= CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    if buffer:
        yield bytes(buffer)
