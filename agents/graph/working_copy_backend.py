"""Gives the file tools a thread's working copies, beside the conversation's files."""

from contextlib import AbstractAsyncContextManager
from pathlib import PurePosixPath

from deepagents.backends import utils
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    FileInfo,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    WriteResult,
)

from agents.core.errors import LimitExceededError, UserFacingError
from agents.db.blobs import release_blobs
from agents.graph.files_backend import MAX_MATCH_COUNT, SqlFilesBackend, build_text_result, read_stored_source
from agents.repositories import file_access
from agents.repositories.definition import RepositoryDefinition
from agents.repositories.manager import WorkingCopyManager
from agents.repositories.work_tree import WorkTree, run_blocking
from agents.repositories.working_copy import WorkingCopy
from agents.runtime.run import current_run
from agents.services.blobs import store_blob
from agents.services.conversion import Source
from agents.services.files import MEGABYTE, WORKSPACE_PATH, check_file_size
from agents.services.text_scanning import NotTextError, decode_text, read_lines

MAX_EDITED_BYTES = 10 * MEGABYTE


class WorkingCopyBackend(SqlFilesBackend):
    def __init__(self, manager: WorkingCopyManager) -> None:
        super().__init__()
        self._manager = manager

    async def als(self, path: str) -> LsResult:
        if repository := await self._find_repository(path):
            async with self._open_path(repository, path) as (copy, relative_path):
                children = await run_blocking(file_access.list_directory, copy.tree, relative_path)
            return LsResult(
                entries=[
                    _build_file_info(f"{path.rstrip('/')}/{name}", kind == "directory", size_bytes)
                    for name, (kind, size_bytes) in children.items()
                ]
            )
        entries = {entry["path"]: entry for entry in (await super().als(path)).entries or ()}
        for repository in await self._list_repositories_under(path):
            child_path = repository.workspace_path if path.strip("/") else WORKSPACE_PATH
            entries[f"{child_path}/"] = _build_file_info(child_path, True, 0)
        return LsResult(entries=list(entries.values()))

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        if not (repository := await self._find_repository(file_path)):
            return await super().aread(file_path, offset, limit)
        offset, limit = utils.normalize_read_bounds(offset, limit)
        database = current_run.get().database
        async with self._open_path(repository, file_path) as (copy, relative_path):
            path, entry = await run_blocking(file_access.get_regular_file, copy.tree, relative_path)
            check_file_size(file_path, entry.size_bytes)
            try:
                window = await read_lines(decode_text(copy.tree.iter_content(path, entry)), offset, limit)
                return build_text_result(window, offset, limit)
            except NotTextError:
                blob = await store_blob(database, copy.tree.iter_content(path, entry))  # to convert it
        try:
            return await read_stored_source(Source(blob), file_path, offset, limit)
        finally:
            await database.write(release_blobs, [blob.id])

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        if not (repository := await self._find_repository(file_path)):
            return await super().awrite(file_path, content)
        async with self._open_path(repository, file_path) as (copy, path):
            await run_blocking(file_access.write_file, copy.tree, path, content.encode(errors="replace"))
            await _save_changes(copy)
        return WriteResult(path=file_path)

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        if not (repository := await self._find_repository(file_path)):
            return await super().aedit(file_path, old_string, new_string, replace_all)
        async with self._open_path(repository, file_path) as (copy, path):
            count = await run_blocking(_edit_file, copy.tree, path, old_string, new_string, replace_all)
            await _save_changes(copy)
        return EditResult(path=file_path, occurrences=count)

    async def adelete(self, file_path: str) -> DeleteResult:
        if not (repository := await self._find_repository(file_path)):
            return await super().adelete(file_path)
        async with self._open_path(repository, file_path) as (copy, path):
            await run_blocking(file_access.delete_path, copy.tree, path)
            await _save_changes(copy)
        return DeleteResult(path=file_path)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        matches = (await super().aglob(pattern, path)).matches or []
        for repository in await self._list_searched_repositories(path or "/"):
            async with self._open_path(repository, path or "/") as (copy, _):
                paths = await run_blocking(_list_matching_files, copy, path or "/", pattern)
            matches += [FileInfo(path=f"{repository.workspace_path}/{each}", is_dir=False) for each in paths]
        return GlobResult(matches=matches)

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        result = await super().agrep(pattern, path, glob, max_count=max_count, ignore_case=ignore_case)
        if result.truncated or result.matches is None:
            return result
        limit = min(max_count or MAX_MATCH_COUNT, MAX_MATCH_COUNT)
        matches = list(result.matches)
        for repository in await self._list_searched_repositories(path or "/"):
            async with self._open_path(repository, path or "/") as (copy, _):
                paths = await run_blocking(_list_matching_files, copy, path or "/", glob)
                found = await file_access.search_files(
                    copy, paths, pattern, ignore_case=ignore_case, max_count=limit + 1
                )
            matches += [
                GrepMatch(path=f"{repository.workspace_path}/{name}", line=line_number, text=text)
                for name, line_number, text in found
            ]
        if matches == result.matches:
            return result
        return GrepResult(matches=matches[:limit], truncated=len(matches) > limit)

    async def _find_repository(self, path: str) -> RepositoryDefinition | None:
        return await self._manager.find_repository_by_path(current_run.get(), path)

    async def _list_repositories_under(self, path: str) -> list[RepositoryDefinition]:
        checkouts = await self._manager.list_checkouts(current_run.get())
        return [each for each in checkouts if PurePosixPath(each.workspace_path).is_relative_to(path)]

    async def _list_searched_repositories(self, path: str) -> list[RepositoryDefinition]:
        repository = await self._find_repository(path)
        return [repository] if repository else await self._list_repositories_under(path)

    def _open_path(
        self, repository: RepositoryDefinition, path: str
    ) -> AbstractAsyncContextManager[tuple[WorkingCopy, str]]:
        return self._manager.open_path(current_run.get(), repository, path)


def _build_file_info(path: str, is_directory: bool, size_bytes: int) -> FileInfo:
    return FileInfo(path=f"{path}/" if is_directory else path, is_dir=is_directory, size=size_bytes)


def _list_matching_files(copy: WorkingCopy, root_path: str, glob: str | None) -> list[str]:
    """Return paths in the working copy. `glob` applies to each path relative to `root_path`."""
    paths = file_access.list_searched_files(copy, copy.repository.get_relative_path(root_path))
    if not glob:
        return paths
    is_match = utils.compile_grep_include_glob(glob)
    prefix = root_path.rstrip("/") + "/"
    return [
        path
        for path in paths
        if is_match(f"{copy.repository.workspace_path}/{path}".removeprefix(prefix).lstrip("/"))
    ]


def _edit_file(tree: WorkTree, path: str, old_string: str, new_string: str, replace_all: bool) -> int:
    path, entry = file_access.get_regular_file(tree, path)
    too_large_error = LimitExceededError(f"Use a command for a file over {MAX_EDITED_BYTES // MEGABYTE} MB.")
    if entry.size_bytes > MAX_EDITED_BYTES:
        raise too_large_error
    text = (tree.root / path).read_bytes().decode(errors="surrogateescape")
    if old_string and text.count(old_string) * (len(new_string) - len(old_string)) > MAX_EDITED_BYTES:
        raise too_large_error
    replacement = utils.perform_string_replacement(text, old_string, new_string, replace_all)
    if isinstance(replacement, str):
        raise UserFacingError(replacement)
    file_access.write_file(tree, path, replacement[0].encode(errors="surrogateescape"))
    return replacement[1]


async def _save_changes(copy: WorkingCopy) -> None:
    try:
        await copy.save_changes(current_run.get())
    except UserFacingError as error:
        raise UserFacingError(f"The change is on disk, but is not saved yet. {error}") from None
