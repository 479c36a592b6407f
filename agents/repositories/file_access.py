"""The file tools' operations on a working copy. Paths are relative to its root."""

import os
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from agents.core.errors import NotFoundError, UserFacingError
from agents.repositories.work_tree import WorkTree, remove_path
from agents.repositories.working_copy import WorkingCopy
from agents.sandbox import FileEntry, MemoryWorkspace
from agents.services.text_scanning import MAX_MATCH_LENGTH

_SEARCH_TIMEOUT_SECONDS = 60
_MAX_SEARCH_OUTPUT_BYTES = 20 * 2**20


class FileMatch(NamedTuple):
    path: str
    line_number: int
    text: str


def get_regular_file(tree: WorkTree, path: str) -> tuple[str, FileEntry]:
    """Return the resolved path too."""
    path = tree.resolve_symlinks(path)
    if (entry := tree.find_entry(path)) is None or entry.kind == "directory":
        raise NotFoundError("There is no regular file at that path.")
    return path, entry


def write_file(tree: WorkTree, path: str, content: bytes) -> None:
    path = tree.resolve_symlinks(path)
    entry = tree.find_entry(path)
    if entry and entry.kind == "directory":
        raise UserFacingError("That path is a directory.")
    is_executable = entry.kind == "executable" if entry else content.startswith(b"#!")
    # Renamed once complete, so that a full disk leaves the old content.
    temporary_path = str(PurePosixPath(path).with_name(".sidethread-write"))
    try:
        with tree.create_file(temporary_path, is_executable=is_executable) as file:
            file.write(content)
        (tree.root / temporary_path).replace(tree.root / path)
    finally:
        tree.delete_file(temporary_path)


def delete_path(tree: WorkTree, path: str) -> None:
    """A symlink is deleted, and not its target."""
    if not path:
        raise UserFacingError("The working copy itself cannot be deleted.")
    if tree.find_entry(path) is None:
        raise NotFoundError("There is no file at that path.")
    remove_path(tree.root / path)


def list_directory(tree: WorkTree, path: str) -> dict[str, FileEntry]:
    """By name."""
    children = sorted(tree.list_children(tree.resolve_symlinks(path)))
    return {PurePosixPath(child).name: entry for child in children if (entry := tree.find_entry(child))}


def list_searched_files(copy: WorkingCopy, path: str) -> list[str]:
    """Return the files at or under `path`. Ignored directories are skipped, unless `path` is in one."""
    path = copy.tree.resolve_symlinks(path)
    if (entry := copy.tree.find_entry(path)) is None or entry.kind != "directory":
        return [path] if entry else []
    included_directories = copy.scanner.watcher.list_watched_directories()
    files, directories = [], [path]
    while directories:
        for child, is_directory in copy.tree.list_children(directories.pop()).items():
            if not is_directory:
                files.append(child)
            elif child in included_directories or path not in included_directories:
                directories.append(child)
    return sorted(files)


async def search_files(
    copy: WorkingCopy, paths: Sequence[str], pattern: str, *, ignore_case: bool, max_count: int
) -> list[FileMatch]:
    """Runs `grep` in the sandbox, which is far faster than Python and holds no GIL. Skips binary files."""
    options = "--fixed-strings --with-filename --line-number --null --no-messages --devices=skip -I"
    command = (
        f"cd {copy.repository.workspace_path} && xargs -0 -r -a /workspace/.paths "
        f"grep {options} {'-i' if ignore_case else ''} -e {shlex.quote(pattern)} -- "
        f"| head -n {max_count} | head -c {_MAX_SEARCH_OUTPUT_BYTES} > /workspace/.matches"
    )
    workspace = MemoryWorkspace({"/workspace/.paths": os.fsencode("".join(f"./{path}\0" for path in paths))})
    result = await copy.sandbox.run(command, workspace, _SEARCH_TIMEOUT_SECONDS)
    if result.exit_code:
        raise UserFacingError(f"The search failed: {result.output}")
    matches = []
    for line in workspace.written_contents["/workspace/.matches"].decode(errors="replace").split("\n"):
        path, _, numbered_text = line.partition("\0")
        number, separator, text = numbered_text.partition(":")
        if separator:
            text = text.removesuffix("\r")[:MAX_MATCH_LENGTH]
            matches.append(FileMatch(path.removeprefix("./"), int(number), text))
    return matches
