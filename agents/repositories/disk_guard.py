"""Stops a command that fills the disk. A mounted directory has no size limit of its own."""

import asyncio
import shutil
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from agents.core.errors import LimitExceededError
from agents.db.disk_space import DiskFullError
from agents.repositories.work_tree import WorkTree, run_blocking
from agents.sandbox.cancellation import run_shielded

GIGABYTE = 2**30
MAX_WORKING_COPY_BYTES = 10 * GIGABYTE
MIN_FREE_BYTES = GIGABYTE // 4  # left for the database
_POLL_INTERVAL_SECONDS = 0.1
_IGNORED_GROWTH_BYTES = 2**20  # other processes write to the disk too


class DiskUsage:
    """An upper estimate of a directory's size. It is measured only once the estimate passes the limit."""

    def __init__(self, tree: WorkTree) -> None:
        self.size_bytes = 0
        self._tree = tree

    @property
    def is_over_limit(self) -> bool:
        return self.size_bytes > MAX_WORKING_COPY_BYTES

    def get_free_bytes(self) -> int:
        return shutil.disk_usage(self._tree.root).free

    def add_growth(self, growth_bytes: int) -> None:
        self.size_bytes += max(growth_bytes, 0)
        if self.is_over_limit:
            self.measure_size()

    def measure_size(self) -> None:
        """Keep the estimate if a command has made a directory unreadable, which could hide any size."""
        with suppress(PermissionError):
            self.size_bytes = self._tree.measure_disk_bytes()


async def run_within_disk_limit[T](operation: Awaitable[T], usages: Sequence[DiskUsage]) -> T:
    """`usages` are of directories on one file system. On a full disk, a command may still free space."""
    initial_free_bytes = previous_free_bytes = usages[0].get_free_bytes()
    task = asyncio.ensure_future(operation)
    try:
        while True:
            is_done = bool((await asyncio.wait([task], timeout=_POLL_INTERVAL_SECONDS))[0])
            free_bytes = usages[0].get_free_bytes()
            for usage in usages:
                await run_blocking(usage.add_growth, previous_free_bytes - free_bytes)
            previous_free_bytes = free_bytes
            if any(usage.is_over_limit for usage in usages):
                raise LimitExceededError(
                    f"The working copy grew past {MAX_WORKING_COPY_BYTES / GIGABYTE:g} GB, "
                    "so the command was stopped. Its files will be rebuilt from the saved changes."
                )
            if is_done:
                return task.result()
            if free_bytes < min(MIN_FREE_BYTES, initial_free_bytes - _IGNORED_GROWTH_BYTES):
                raise DiskFullError
    finally:
        task.cancel()
        await run_shielded(asyncio.gather(task, return_exceptions=True))
