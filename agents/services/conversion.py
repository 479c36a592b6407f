"""Runs `agents.converter` on a blob, and caches the result as a staged blob, until its source is deleted."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache

from agents.converter.protocol import EXIT_REFUSED, MAX_CPU_SECONDS, MEMORY_CAUSE, ConversionError
from agents.db.blobs import CHUNK_BYTES, STAGING_SECONDS, Blob
from agents.db.database import Database
from agents.services.blobs import BlobWriter, iter_blob

MAX_CONCURRENT_CONVERSIONS = 2
TIMEOUT_SECONDS = 300
_CACHE_SECONDS = STAGING_SECONDS - 2 * TIMEOUT_SECONDS  # leaves time to write the blob, and to read it


class Source(NamedTuple):
    """`member_path` is a path inside a zip, or a page number of a PDF."""

    blob: Blob
    member_path: str = ""


class Conversion(NamedTuple):
    media_type: str
    blob: Blob


# A string is the cause of a failure. Blobs are immutable, so an entry is never stale.
_results: TTLCache[Source, Conversion | str] = TTLCache(maxsize=10_000, ttl=_CACHE_SECONDS)
_locks: WeakValueDictionary[Source, asyncio.Lock] = WeakValueDictionary()


def is_conversion_cached(source: Source) -> bool:
    return source in _results


async def convert_source(database: Database, source: Source) -> Conversion:
    """Raises `ConversionError`. Concurrent calls for one `source` share a conversion."""
    async with _locks.setdefault(source, asyncio.Lock()):
        if (result := _results.get(source)) is None:
            try:
                async with _get_semaphore(asyncio.get_running_loop()), asyncio.timeout(TIMEOUT_SECONDS):
                    result = await _run_converter(database, source)
            except TimeoutError:  # not cached, because it depends on the host's load
                raise ConversionError(f"converting it takes over {TIMEOUT_SECONDS} seconds") from None
            except ConversionError as error:
                result = str(error)
            _results[source] = result
    if isinstance(result, str):
        raise ConversionError(result)
    return result


async def _run_converter(database: Database, source: Source) -> Conversion:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "agents.converter", source.member_path),
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env={"PYTHONPATH": os.pathsep.join(sys.path)},  # the import path only: no secrets
    )
    assert process.stdin and process.stdout
    try:
        with suppress(ConnectionError):  # the exit code has the cause
            async for chunk in iter_blob(database, source.blob):
                if not process.stdin.is_closing():
                    process.stdin.write(chunk)
                    await process.stdin.drain()
        process.stdin.close()
        media_type = (await process.stdout.readline()).decode().strip()
        async with BlobWriter(database, source_id=source.blob.id) as writer:
            return Conversion(media_type, await writer.write_blob(_iter_output(process)))
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def _iter_output(process: Process) -> AsyncIterator[bytes]:
    assert process.stdout and process.stderr
    while piece := await process.stdout.read(CHUNK_BYTES):
        yield piece
    cause = (await process.stderr.read()).decode(errors="replace")
    exit_code = await process.wait()
    if exit_code == EXIT_REFUSED:
        raise ConversionError(cause)
    if exit_code == -signal.SIGABRT:  # how a Rust library reports a failed allocation
        raise ConversionError(MEMORY_CAUSE)
    if exit_code in (-signal.SIGKILL, -signal.SIGXCPU):
        raise ConversionError(f"it needs over {MAX_CPU_SECONDS} seconds of CPU time, or too much memory")
    if exit_code:
        raise ConversionError(f"the converter crashed with exit code {exit_code}")


@lru_cache(maxsize=1)
def _get_semaphore(_: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """Cached by event loop, because an `asyncio.Semaphore` is bound to one loop."""
    return asyncio.Semaphore(MAX_CONCURRENT_CONVERSIONS)
