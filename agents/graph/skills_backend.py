"""The read-only Deep Agents backend for the project's `skills/` directory."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from deepagents.backends import FilesystemBackend, utils
from deepagents.backends.protocol import (
    BackendProtocol,
    FileDownloadResponse,
    FileInfo,
    GlobResult,
    GrepResult,
    LsResult,
    ReadResult,
)

# By the path under `skills/`, with a leading slash: a file on disk, or the normalised text of a SKILL.md.
type SkillFiles = Mapping[str, Path | str]

_MAX_SEARCHED_FILE_BYTES = 10 * 2**20


class SkillsBackend(BackendProtocol):
    """Serves only `files`, so no tool can reach or detect any other file of the directory."""

    def __init__(self, files: SkillFiles) -> None:
        self._files = files

    def ls(self, path: str) -> LsResult:
        directory = path.rstrip("/") + "/"
        entries: dict[str, FileInfo] = {}
        for relative_path in self._list_relative_paths(directory):
            name, separator, _ = relative_path.partition("/")
            entries[name] = FileInfo(path=directory + name + separator, is_dir=bool(separator))
        return LsResult(entries=list(entries.values()))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        match self._files.get(file_path):
            case str(text):
                return utils.slice_read_response(utils.create_file_data(text), offset, limit)
            case Path() as path:
                return FilesystemBackend(path.parent, virtual_mode=True).read(path.name, offset, limit)
        return ReadResult(error=f"File '{file_path}' not found")

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        directory = (path or "").rstrip("/") + "/"
        matches = filter(utils.compile_grep_include_glob(pattern), self._list_relative_paths(directory))
        return GlobResult(matches=[FileInfo(path=directory + match, is_dir=False) for match in matches])

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        text_files = {
            file_path: utils.create_file_data(text)
            for file_path, source in self._files.items()
            if file_path.startswith(path or "/") and (text := _read_searchable_text(source))
        }
        return utils.grep_matches_from_files(
            text_files, pattern, path or "/", glob, max_count=max_count, ignore_case=ignore_case
        )

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        """`SkillsMiddleware` reads each SKILL.md through this method."""
        return [
            FileDownloadResponse(path, text.encode())
            if isinstance(text := self._files.get(path), str)
            else FileDownloadResponse(path, error="file_not_found")
            for path in paths
        ]

    def _list_relative_paths(self, directory: str) -> list[str]:
        return [path.removeprefix(directory) for path in self._files if path.startswith(directory)]


def _read_searchable_text(source: Path | str) -> str | None:
    if isinstance(source, str):
        return source
    with suppress(OSError, UnicodeDecodeError):
        if source.stat().st_size <= _MAX_SEARCHED_FILE_BYTES:
            return source.read_text("utf-8-sig")
    return None
