"""Records which paths are touched, with Linux's inotify, so that finding them needs no scan."""

import ctypes
import errno
import os
import struct
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agents.core.errors import LimitExceededError

_IN_MODIFY, _IN_ATTRIB, _IN_CLOSE_WRITE = 0x2, 0x4, 0x8
_ENTRY_EVENTS = 0x3C0  # IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE and IN_DELETE
_IN_Q_OVERFLOW, _IN_ONLYDIR, _IN_DONT_FOLLOW, _IN_ISDIR = 0x4000, 0x1000000, 0x2000000, 0x40000000
_WATCH_MASK = _IN_MODIFY | _IN_ATTRIB | _IN_CLOSE_WRITE | _ENTRY_EVENTS | _IN_ONLYDIR | _IN_DONT_FOLLOW
_EVENT_HEADER = struct.Struct("iIII")


class DirectoryWatcher:
    """Paths are relative to `root`, which is the empty string. A watch does not cover subdirectories."""

    def __init__(self, root: Path) -> None:
        self.touched_files: set[str] = set()
        self.touched_directories: set[str] = {""}  # anything under them may have changed
        self._root = root
        self._paths_by_watch: dict[int, str] = {}
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise LimitExceededError("The server has reached its limit fs.inotify.max_user_instances.")

    def close(self) -> None:
        os.close(self._descriptor)

    def list_watched_directories(self) -> set[str]:
        return set(self._paths_by_watch.values())

    def add_watch(self, path: str) -> None:
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(self._root / path), _WATCH_MASK)
        if watch >= 0:
            self._paths_by_watch[watch] = path
        elif ctypes.get_errno() == errno.ENOSPC:
            raise LimitExceededError("The server has reached its limit fs.inotify.max_user_watches.")

    def remove_watches(self, directories: Collection[str]) -> None:
        """Remove each watch at or under `directories`. A watch would follow its directory in a move."""
        for watch, path in list(self._paths_by_watch.items()):
            if is_under(path, directories):
                self._libc.inotify_rm_watch(self._descriptor, watch)
                del self._paths_by_watch[watch]

    def read_events(self) -> None:
        """Add the queued events to `touched_files` and `touched_directories`."""
        with suppress(BlockingIOError):
            while events := os.read(self._descriptor, 2**16):
                offset = 0
                while offset < len(events):
                    watch, mask, _, name_length = _EVENT_HEADER.unpack_from(events, offset)
                    offset += _EVENT_HEADER.size + name_length
                    name = os.fsdecode(events[offset - name_length : offset].rstrip(b"\0"))
                    self._record_event(watch, mask, name)

    def _record_event(self, watch: int, mask: int, name: str) -> None:
        if mask & _IN_Q_OVERFLOW:
            self.touched_directories.add("")
        elif name and watch in self._paths_by_watch:
            path = f"{self._paths_by_watch[watch]}/{name}".removeprefix("/")
            if not mask & _IN_ISDIR:
                self.touched_files.add(path)
            elif mask & _ENTRY_EVENTS:
                self.touched_directories.add(path)


def is_under(path: str, directories: Collection[str]) -> bool:
    """Return whether the relative `path` is one of `directories`, or is inside one."""
    while path and path not in directories:
        path = path.rpartition("/")[0]
    return path in directories
