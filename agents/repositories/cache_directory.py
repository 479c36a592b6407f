"""The directory that holds one process's mirrors and working copies."""

import fcntl
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from agents.repositories.work_tree import remove_path

_MIN_ABANDONED_SECONDS = 10  # a new directory is not locked yet


class CacheDirectory:
    """The process holds a lock on it, so that others can tell when it is abandoned. Every method blocks."""

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(dir=parent)).resolve()
        self._descriptor = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release_lock(self) -> None:
        """The next process deletes the files, which could delay a shutdown by minutes."""
        os.close(self._descriptor)


def delete_abandoned_directories(parent: Path) -> None:
    for path in parent.glob("*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if path.stat().st_mtime > time.time() - _MIN_ABANDONED_SECONDS:
                continue
            descriptor = os.open(path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_path(path)
            finally:
                os.close(descriptor)
