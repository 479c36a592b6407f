"""Owns background asyncio tasks, and cancels them on exit."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any, Self

log = logging.getLogger(__name__)

type Operation = Callable[[], Awaitable[None]]

_MAX_CANCEL_ATTEMPTS = 10
_CANCEL_TIMEOUT_SECONDS = 0.2


class TaskSupervisor:
    """Unlike a `TaskGroup`, it logs a task's exception and lets the other tasks continue."""

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self._needs_rerun: dict[Hashable, bool] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cancel_tasks()

    def spawn_task(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    def run_coalesced(self, key: Hashable, operation: Operation, *, delay: Operation | None = None) -> None:
        """Run `operation` now or, if it is already running under `key`, once more afterwards.

        Each run first awaits `delay`, and also serves the calls that are made meanwhile.
        """
        if key not in self._needs_rerun:
            task = self.spawn_task(self._run_until_current(key, operation, delay))
            # A task that is cancelled before it starts never reaches its `finally`.
            task.add_done_callback(lambda task: task.cancelled() and self._needs_rerun.pop(key, None))
        self._needs_rerun[key] = True

    def run_periodically(self, interval_seconds: float, operation: Operation) -> None:
        async def run_forever() -> None:
            while True:
                try:
                    await operation()
                except Exception:
                    log.exception("A periodic job failed; it will run again")
                await asyncio.sleep(interval_seconds)

        self.spawn_task(run_forever())

    async def wait_for_tasks(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the tasks to end, including any that they spawn."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.tasks:
                    await asyncio.wait(self.tasks)

    async def cancel_tasks(self) -> None:
        # Repeated, because some libraries swallow a cancellation. Bounded, because a tool may always do so.
        for _ in range(_MAX_CANCEL_ATTEMPTS):
            for task in self.tasks:
                task.cancel()
            await self.wait_for_tasks(_CANCEL_TIMEOUT_SECONDS)

    async def _run_until_current(self, key: Hashable, operation: Operation, delay: Operation | None) -> None:
        try:
            while self._needs_rerun[key]:
                if delay:
                    await delay()
                self._needs_rerun[key] = False
                await operation()
        finally:
            del self._needs_rerun[key]

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)
