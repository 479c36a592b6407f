"""The Deep Agents backend that stores a conversation's files in the database."""

import base64
import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from deepagents.backends import utils
from deepagents.backends.protocol import (
    BackendProtocol,
    DeleteResult,
    EditResult,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)
from langgraph.runtime import get_runtime

from agents.converter.protocol import BINARY_CAUSE, ConversionError
from agents.core.errors import NotFoundError, UserFacingError
from agents.db.blobs import Blob
from agents.db.files import list_files, read_file
from agents.db.transaction import Transaction
from agents.graph.file_writes import delete_paths, edit_file, save_files
from agents.runtime.context import RunContext
from agents.runtime.run import Run
from agents.services.blobs import iter_blob, iter_blobs
from agents.services.conversion import Conversion, Source
from agents.services.file_reading import SourceSearcher, check_editable, get_source, read_source
from agents.services.text_scanning import LineWindow, read_lines, search_lines

MAX_MATCH_COUNT = 10_000  # whatever `max_count` the model asks for
_MAX_LISTED_PATH_COUNT = 10
_ZIP_CAUSE = "to search a file inside a zip, append /<name> to the zip's path"


class SqlFilesBackend(BackendProtocol):
    """Accesses only the files of the conversation that the current run belongs to."""

    def __init__(self, *, protect_files: bool = False) -> None:
        """With `protect_files`, it changes and deletes only the files that the current thread wrote."""
        self._protect_files = protect_files

    async def als(self, path: str) -> LsResult:
        directory = path.rstrip("/") + "/"
        entries: dict[str, FileInfo] = {}
        for file_path, file in (await _query_files(list_files, directory)).items():
            name, separator, _ = file_path.removeprefix(directory).partition("/")
            is_directory = bool(separator) or file.kind == "directory"
            entry_path = directory + name + ("/" if is_directory else "")
            entries[entry_path] = FileInfo(
                path=entry_path, is_dir=is_directory, size=0 if is_directory else file.blob.size_bytes
            )
        return LsResult(entries=list(entries.values()))

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        offset, limit = utils.normalize_read_bounds(offset, limit)
        try:
            source = await _query_files(get_source, file_path)
            return await read_stored_source(source, file_path, offset, limit)
        except UserFacingError as error:
            return ReadResult(error=str(error))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        await self.aupload_files([(file_path, content.encode(errors="replace"))])
        return WriteResult(path=file_path)

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        try:
            source = await _query_files(get_source, file_path)
            await check_editable(_get_run().database, source, old_string + new_string)
            count = await edit_file(
                _get_run(), file_path, old_string, new_string, replace_all, protect_files=self._protect_files
            )
        except UserFacingError as error:
            return EditResult(error=f"Error: {str(error).removeprefix('Error: ')}")
        return EditResult(path=file_path, occurrences=count)

    def delete(self, file_path: str) -> DeleteResult:
        """Deep Agents offers its delete tool only to a backend that overrides this method."""
        return DeleteResult(error="Sidethread runs its agents asynchronously.")

    async def adelete(self, file_path: str) -> DeleteResult:
        if not (files := await _query_files(list_files, file_path)):
            return DeleteResult(error=f"Error: File '{file_path}' not found")
        await delete_paths(_get_run(), files, protect_files=self._protect_files)
        return DeleteResult(path=file_path)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        directory = (path or "").rstrip("/") + "/"
        is_match = utils.compile_grep_include_glob(pattern)
        return GlobResult(
            matches=[
                FileInfo(path=name, is_dir=False, size=file.blob.size_bytes)
                for name, file in (await _query_files(list_files, directory)).items()
                if file.kind != "directory" and is_match(name.removeprefix(directory))
            ]
        )

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        try:
            sources = await _list_searched_sources(path or "/", glob)
        except (utils.InvalidGlobPatternError, UserFacingError) as error:
            return GrepResult(error=str(error))
        limit = min(max_count or MAX_MATCH_COUNT, MAX_MATCH_COUNT)
        matches: list[GrepMatch] = []
        causes_by_path = {}
        database = _get_run().database
        searcher = SourceSearcher(database)
        contents = iter_blobs(database, [source.blob for source in sources.values()])
        for name, source in sources.items():
            search = partial(
                search_lines, pattern=pattern, ignore_case=ignore_case, max_count=limit + 1 - len(matches)
            )
            try:
                lines = await searcher.scan_text(source, await anext(contents), search)
            except (ConversionError, UserFacingError) as error:
                causes_by_path[name] = str(error)
                continue
            if name.lower().endswith(".zip") and not lines:
                causes_by_path[name] = _ZIP_CAUSE
            matches += [GrepMatch(path=name, line=line.line_number, text=line.text) for line in lines]
            if len(matches) > limit:
                message = f"A search stops at {limit:,} matches." if limit == MAX_MATCH_COUNT else None
                return GrepResult(error=message, matches=matches[:limit], truncated=True)
        return GrepResult(error=_describe_skipped_files(causes_by_path, bool(matches)), matches=matches)

    async def aupload_files(self, files_to_write: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        await save_files(_get_run(), dict(files_to_write), protect_files=self._protect_files)
        return [FileUploadResponse(path=path) for path, _ in files_to_write]

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        contents = [(path, await _query_files(read_file, path)) for path in paths]
        return [
            FileDownloadResponse(path, data, "file_not_found" if data is None else None)
            for path, data in contents
        ]


def _get_run() -> Run:
    """Deep Agents passes no runtime to a backend's methods."""
    return get_runtime(RunContext).context.run


async def _query_files[T](query: Callable[[Transaction, str, str], T], path: str) -> T:
    run = _get_run()
    return await run.database.read(query, run.thread.conversation_id, path)


async def _list_searched_sources(root_path: str, glob: str | None) -> dict[str, Source]:
    """Like `grep -r`, it skips the symlinks under `root_path`."""
    is_match = utils.compile_grep_include_glob(glob) if glob else lambda _: True
    files = await _query_files(list_files, root_path)
    if not files or root_path in files:
        with suppress(NotFoundError):
            source = await _query_files(get_source, root_path)  # raises for a symlink, and names its target
            if source.member_path:
                return {root_path: source}
    directory = (posixpath.dirname(root_path) if files.keys() == {root_path} else root_path).rstrip("/") + "/"
    return {
        path: Source(file.blob)
        for path, file in files.items()
        if file.is_regular and is_match(path.removeprefix(directory))
    }


def _describe_skipped_files(causes_by_path: dict[str, str], has_matches: bool) -> str | None:
    """Binary files are named last, and only if nothing matched."""
    skipped = [(path, cause) for path, cause in causes_by_path.items() if cause != BINARY_CAUSE]
    if not has_matches:
        skipped += [
            (path, "it is not text") for path, cause in causes_by_path.items() if cause == BINARY_CAUSE
        ]
    if not skipped:
        return None
    lines = [f"{path}: {cause}" for path, cause in skipped[:_MAX_LISTED_PATH_COUNT]]
    prefix = "" if has_matches else "No matches. "
    return "\n".join([f"{prefix}Files not searched: {len(skipped):,}", *lines])


async def read_stored_source(source: Source, path: str, offset: int, limit: int) -> ReadResult:
    try:
        content = await read_source(
            _get_run().database, source, partial(read_lines, offset=offset, limit=limit)
        )
    except ConversionError as error:
        return ReadResult(error=f"Cannot read '{path}': {error}.")
    if isinstance(content, Conversion):
        return await _read_image(content.blob)
    return build_text_result(content, offset, limit)


async def _read_image(blob: Blob) -> ReadResult:
    content = b"".join([chunk async for chunk in iter_blob(_get_run().database, blob)])
    return ReadResult(file_data=utils.create_file_data(base64.b64encode(content).decode(), encoding="base64"))


def build_text_result(window: LineWindow, offset: int, limit: int) -> ReadResult:
    file_data = utils.create_file_data(window.text)
    if window.total_line_count == 0:
        return ReadResult(file_data=file_data)
    if limit == 0:
        return ReadResult(file_data=file_data, no_lines_requested=True)
    if window.line_count == 0:
        return ReadResult(error=f"Line offset {offset} exceeds file length ({window.total_line_count} lines)")
    end_line = offset + window.line_count
    return ReadResult(
        file_data=file_data,
        total_lines=window.total_line_count,
        start_line=offset + 1,
        end_line=end_line,
        next_offset=end_line if end_line < window.total_line_count else None,
    )
