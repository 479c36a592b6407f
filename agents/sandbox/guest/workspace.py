"""Write a conversation's files to disk, and read back what a command left there."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from .serialization import read_pieces

WORKSPACE = Path("/workspace")
TEMPORARY_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")


class FileEntry(NamedTuple):
    """`kind` is file, executable, symlink or directory. A symlink's content is its target."""

    kind: str
    size_bytes: int


class FileState(NamedTuple):
    entry: FileEntry
    digest: bytes


class Quota(NamedTuple):
    """What the workspace may hold after a command."""

    max_total_bytes: int
    max_file_count: int
    max_file_bytes: int
    max_path_length: int


def is_storable_path(path: str) -> bool:
    """Return whether `path` is a normalized path under `WORKSPACE`, with no NUL or surrogate."""
    return (
        path.startswith(f"{WORKSPACE}/")
        and not {"", ".", ".."} & set(path.split("/")[1:])
        and not re.search("[\0\ud800-\udfff]", path)
    )


def extract_files(entries: Mapping[str, FileEntry], stream: IO[bytes]) -> dict[str, FileState]:
    """Create `entries` with the contents in `stream`, and return their state on disk."""
    states = {}
    link_targets = {}
    for name, (kind, size_bytes) in entries.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        if kind == "directory":
            path.mkdir(exist_ok=True)
        elif kind == "symlink":
            link_targets[path] = stream.read(size_bytes)
            digest.update(link_targets[path])
        else:
            with path.open("w+b") as file:
                for piece in read_pieces(stream, size_bytes):
                    file.write(piece)
                    digest.update(piece)
                file.seek(0)
                # `write_file` and uploads cannot set a mode, and a script must be executable.
                if kind == "executable" or file.read(2) == b"#!":
                    kind = "executable"
                    path.chmod(0o755)
        # Git requires these two, and a stored repository may lack its empty directories.
        if name.endswith("/.git/HEAD"):
            for directory_name in ("objects", "refs"):
                if f"{path.parent}/{directory_name}" not in entries:
                    path.with_name(directory_name).mkdir(exist_ok=True)
        states[name] = FileState(FileEntry(kind, size_bytes), digest.digest())
    for path, target in link_targets.items():  # last, so that no file is written through a link
        path.symlink_to(os.fsdecode(target))
    return states


def scan_workspace(
    input_states: Mapping[str, FileState], quota: Quota
) -> tuple[dict[str, FileState], dict[str, str]]:
    """Return the state of each file, and the reason for each path that cannot be stored."""
    states = {}
    rejection_reasons = {}
    input_directories = {name for name, state in input_states.items() if state.entry.kind == "directory"}
    for path, metadata in _walk_workspace(input_directories, quota.max_path_length):
        name = str(path)
        kind = _get_kind(metadata.st_mode)
        if kind is None:
            rejection_reasons[name] = "pipes, sockets and devices cannot be stored"
        elif metadata.st_size > quota.max_file_bytes and stat.S_ISREG(metadata.st_mode):
            rejection_reasons[name] = f"a file has at most {quota.max_file_bytes:,} bytes"
        else:
            entry = FileEntry(kind, 0 if kind == "directory" else metadata.st_size)
            states[name] = FileState(entry, _compute_digest(name, entry))
            if len(name) > quota.max_path_length:
                rejection_reasons[name] = f"a path has at most {quota.max_path_length} characters"
            elif not is_storable_path(name):
                rejection_reasons[name] = "a name must be UTF-8"
    return states, rejection_reasons


def find_temporary_copies(states: Collection[FileState]) -> Iterator[str]:
    """Yield each file in `TEMPORARY_DIRECTORIES` that has the content of one of the non-empty `states`."""
    sizes = {state.entry.size_bytes for state in states} - {0}
    digests = {state.digest for state in states}
    for root in TEMPORARY_DIRECTORIES if sizes else ():
        for directory, _, file_names in os.walk(root):
            for path in (Path(directory, file_name) for file_name in file_names):
                with suppress(OSError):  # a backend may have files of other users
                    metadata = path.lstat()
                    is_candidate = stat.S_ISREG(metadata.st_mode) and metadata.st_size in sizes
                    if (
                        is_candidate
                        and _compute_digest(str(path), FileEntry("file", metadata.st_size)) in digests
                    ):
                        yield str(path)


def read_content(name: str, entry: FileEntry) -> Iterator[bytes]:
    path = Path(name)
    if entry.kind == "symlink":
        yield os.readlink(os.fsencode(path))  # noqa: PTH115 (`Path` would normalize the target)
    elif entry.kind != "directory":
        if not os.access(path, os.R_OK):
            path.chmod(path.stat().st_mode | stat.S_IRUSR)
        with path.open("rb") as file:
            yield from read_pieces(file, entry.size_bytes)


def _compute_digest(name: str, entry: FileEntry) -> bytes:
    digest = hashlib.sha256()
    for piece in read_content(name, entry):
        digest.update(piece)
    return digest.digest()


def _get_kind(mode: int) -> str | None:
    if stat.S_ISREG(mode):
        return "executable" if mode & stat.S_IXUSR else "file"
    return {stat.S_IFLNK: "symlink", stat.S_IFDIR: "directory"}.get(stat.S_IFMT(mode))


def _walk_workspace(
    input_directories: set[str], max_path_length: int
) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield each entry, without following symlinks. A directory with entries is implied by them."""
    # If the host's Python is installed under /workspace, bubblewrap mounts it there.
    mount_points = {line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()}
    directories = [WORKSPACE] if WORKSPACE.exists() else []
    while directories:
        directory = directories.pop()
        if not os.access(directory, os.R_OK | os.X_OK):
            directory.chmod(0o700)
        paths = list(directory.iterdir())
        if directory != WORKSPACE and (not paths or str(directory) in input_directories):
            yield directory, directory.lstat()
        for path in paths:
            if str(path) in mount_points:
                continue
            metadata = path.lstat()
            if stat.S_ISDIR(metadata.st_mode) and len(str(path)) <= max_path_length:
                directories.append(path)
            else:
                yield path, metadata
