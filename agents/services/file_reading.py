"""Gives the file tools the content of a file in any format. Only UTF-8 text is read as it is stored."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import PurePosixPath

from agents.converter.protocol import (
    BINARY_CAUSE,
    TEXT_MEDIA_TYPE,
    ConversionError,
    is_document,
    is_image,
    is_utf16,
    may_be_text,
)
from agents.core.errors import NotFoundError, UserFacingError
from agents.db.database import Database
from agents.db.files import find_file
from agents.db.transaction import Transaction
from agents.services.blobs import iter_blob
from agents.services.conversion import Conversion, Source, convert_source, is_conversion_cached
from agents.services.files import get_regular_file
from agents.services.text_scanning import NotTextError, decode_text, read_lines

MAX_CONVERSIONS_PER_SEARCH = 50

type TextScanner[T] = Callable[[AsyncIterable[str]], Awaitable[T]]


def get_source(transaction: Transaction, conversation_id: str, path: str) -> Source:
    """`path` may continue past a file, into it."""
    try:
        return Source(get_regular_file(transaction, conversation_id, path).blob)
    except NotFoundError:
        for parent in PurePosixPath(path).parents:
            if (file := find_file(transaction, conversation_id, str(parent))) and file.is_regular:
                return Source(file.blob, str(PurePosixPath(path).relative_to(parent)))
        raise


async def check_editable(database: Database, source: Source, edited_text: str) -> None:
    """An edit is applied as UTF-8 bytes. In a legacy code page, that is correct only for ASCII."""
    header = await anext(iter_blob(database, source.blob), b"")
    is_editable = not (source.member_path or is_document(header) or is_utf16(header))
    if is_editable and not edited_text.isascii():
        try:
            await read_lines(decode_text(iter_blob(database, source.blob)), offset=0, limit=0)
        except NotTextError:
            is_editable = False
    if not is_editable:
        raise UserFacingError("The file is not stored as UTF-8 text. Write a new file, or use a command.")


async def read_source[T](database: Database, source: Source, scan: TextScanner[T]) -> T | Conversion:
    """Return the result of `scan` on the text, or else an image. Raises `ConversionError`."""
    chunks = iter_blob(database, source.blob)
    header = await anext(chunks, b"")
    with suppress(NotTextError):
        return await _scan_stored_text(source, header, chunks, scan)
    conversion = await convert_source(database, source)
    if conversion.media_type != TEXT_MEDIA_TYPE:
        return conversion
    return await scan(decode_text(iter_blob(database, conversion.blob)))


class SourceSearcher:
    """Scans the files of one search. Each conversion starts a process, so their number is limited."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._conversion_count = 0

    async def scan_text[T](self, source: Source, chunks: AsyncIterator[bytes], scan: TextScanner[T]) -> T:
        """`chunks` is the content of `source.blob`. Raises `ConversionError` if `source` has no text."""
        header = await anext(chunks, b"")
        with suppress(NotTextError):
            return await _scan_stored_text(source, header, chunks, scan)
        if is_image(header):
            raise ConversionError(BINARY_CAUSE)
        self._conversion_count += not is_conversion_cached(source)
        if self._conversion_count > MAX_CONVERSIONS_PER_SEARCH and not is_conversion_cached(source):
            raise ConversionError(f"a search converts {MAX_CONVERSIONS_PER_SEARCH} files. Repeat it for more")
        conversion = await convert_source(self._database, source)
        if conversion.media_type != TEXT_MEDIA_TYPE:
            raise ConversionError(BINARY_CAUSE)
        return await scan(decode_text(iter_blob(self._database, conversion.blob)))


async def _scan_stored_text[T](
    source: Source, header: bytes, other_chunks: AsyncIterator[bytes], scan: TextScanner[T]
) -> T:
    """Raise `NotTextError` if `source` needs a conversion, and `ConversionError` if none can succeed."""
    if source.member_path or is_document(header) or is_conversion_cached(source):
        raise NotTextError

    async def iter_chunks() -> AsyncIterator[bytes]:
        yield header
        async for chunk in other_chunks:
            yield chunk

    try:
        return await scan(decode_text(iter_chunks()))
    except NotTextError:
        if may_be_text(header) or is_image(header):
            raise
        raise ConversionError(BINARY_CAUSE) from None
