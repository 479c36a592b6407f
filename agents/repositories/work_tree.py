"""File access in a directory that sandboxed code can write. No symlink leads outside it.

The checks hold only while no command runs there. Every method blocks: call it through `run_blocking`.
"""

import asyncio
import errno
import hashlib
import os
import shutil
import stat
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from agents.core.errors import PermissionDeniedError
from agents.db.blobs import CHUNK_BYTES
from agents.sandbox import FileEntry
from agents.sandbox.cancellation import run_shielded
from agents.sandbox.mounts import NOBODY_ID

_MAX_SYMLINK_COUNT = 40  # in one path, as in Linux


async def run_blocking[**P, T](function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """A cancel waits for `function`, which would otherwise overlap with the next command."""
    return await run_shielded(asyncio.to_thread(function, *args, **kwargs))


class WorkTree:
    """Paths are relative to `root`, which must be a resolved path."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def resolve_symlinks(self, path: str) -> str:
        """Unlike `realpath`, it accesses nothing outside `root`, so no result reveals a host file."""
        resolved_parts: list[str] = []
        pending_parts = list(PurePosixPath(path).parts)
        symlink_count = 0
        while pending_parts:
            name = pending_parts.pop(0)
            if name.startswith("/") or (name == ".." and not resolved_parts):
                raise PermissionDeniedError("The path leads through a symlink that leaves the working copy.")
            if name == "..":
                resolved_parts.pop()
            elif target := _find_symlink_target(self.root.joinpath(*resolved_parts, name)):
                pending_parts = [*target.parts, *pending_parts]
                symlink_count += 1
                if symlink_count > _MAX_SYMLINK_COUNT:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
            else:
                resolved_parts.append(name)
        return "/".join(resolved_parts)

    def find_entry(self, path: str) -> FileEntry | None:
        """Return None for a missing or special file, and for a path through a symlink."""
        try:
            if any((self.root / parent).is_symlink() for parent in _list_parents(path)):
                return None
            metadata = (self.root / path).lstat()
        except FileNotFoundError, NotADirectoryError:
            return None
        if stat.S_ISREG(metadata.st_mode):
            return FileEntry("executable" if metadata.st_mode & stat.S_IXUSR else "file", metadata.st_size)
        if stat.S_ISLNK(metadata.st_mode):
            return FileEntry("symlink", metadata.st_size)
        return FileEntry("directory", 0) if stat.S_ISDIR(metadata.st_mode) else None

    def list_children(self, path: str) -> dict[str, bool]:
        """Map each path in the directory `path` to whether it is a directory."""
        with os.scandir(self.root / path) as entries:
            return {
                f"{path}/{entry.name}".removeprefix("/"): entry.is_dir(follow_symlinks=False)
                for entry in entries
            }

    def read_link(self, path: str) -> bytes:
        return os.readlink(os.fsencode(self.root / path))  # noqa: PTH115 (`Path` would normalize the target)

    def compute_object_id(self, path: str, entry: FileEntry) -> str:
        """Return git's id for the content of `path`."""
        digest = hashlib.sha1(b"blob %d\0" % entry.size_bytes, usedforsecurity=False)
        if entry.kind == "symlink":
            digest.update(self.read_link(path))
            return digest.hexdigest()
        with (self.root / path).open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest()

    async def iter_content(self, path: str, entry: FileEntry) -> AsyncIterator[bytes]:
        if entry.kind == "symlink":
            yield await run_blocking(self.read_link, path)
            return
        for offset in range(0, entry.size_bytes, CHUNK_BYTES):
            yield await run_blocking(self._read_chunk, path, offset)

    def create_file(self, path: str, *, is_executable: bool) -> BinaryIO:
        """Replace whatever is at `path`, and return the new file open for writing."""
        file = self._clear_path(path).open("xb")
        os.fchmod(file.fileno(), 0o755 if is_executable else 0o644)
        assign_to_sandbox_user(self.root / path)
        return file

    def create_symlink(self, path: str, target: bytes) -> None:
        os.symlink(target, os.fsencode(self._clear_path(path)))  # noqa: PTH211 (see `read_link`)
        assign_to_sandbox_user(self.root / path)

    def delete_file(self, path: str) -> None:
        """Do nothing if `path` is a directory."""
        if (entry := self.find_entry(path)) and entry.kind != "directory":
            (self.root / path).unlink()

    def measure_disk_bytes(self) -> int:
        """May run during a command, because it enters no symlink. Raises `PermissionError`."""
        total_bytes = 0
        for _, directory_names, file_names, descriptor in os.fwalk(self.root, onerror=_raise_if_denied):
            for name in (*directory_names, *file_names):
                with suppress(FileNotFoundError):
                    total_bytes += 512 * os.lstat(name, dir_fd=descriptor).st_blocks
        return total_bytes

    def _read_chunk(self, path: str, offset: int) -> bytes:
        with (self.root / path).open("rb") as file:
            return os.pread(file.fileno(), CHUNK_BYTES, offset)

    def _clear_path(self, path: str) -> Path:
        """Make each parent of `path` a real directory, and remove what is at `path`."""
        for parent in _list_parents(path):
            directory = self.root / parent
            if not directory.is_dir(follow_symlinks=False):
                directory.unlink(missing_ok=True)
                directory.mkdir()
                assign_to_sandbox_user(directory)
        remove_path(self.root / path)
        return self.root / path


def _list_parents(path: str) -> list[PurePosixPath]:
    """Outermost first, without the root."""
    return list(reversed(PurePosixPath(path).parents[:-1]))


def _find_symlink_target(path: Path) -> Path | None:
    try:
        return path.readlink() if stat.S_ISLNK(path.lstat().st_mode) else None
    except FileNotFoundError:
        return None


def _raise_if_denied(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise error


def assign_to_sandbox_user(path: Path) -> None:
    """Under any user but root, commands run as that user."""
    if os.getuid() == 0:
        os.lchown(path, NOBODY_ID, NOBODY_ID)


def remove_path(path: Path) -> None:
    if not path.is_dir(follow_symlinks=False):
        path.unlink(missing_ok=True)
        return
    # Tools such as Go make their directories read-only.
    directories = [path]
    while directories:
        directory = directories.pop()
        with suppress(OSError):
            directory.chmod(0o700)
            with os.scandir(directory) as entries:
                directories += [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
    shutil.rmtree(path)
