"""Runs one step of a repeatedly crashed thread with no other task beside it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from agents.core.entities import RunJob
from agents.runtime.run import Run

# A step can last for `max_step_seconds`, which is too long to suspend every other task.
DRAIN_TIMEOUT_SECONDS = 60
SUSPENSION_TIMEOUT_SECONDS = 120  # includes the drain
_DRAIN_CHECK_INTERVAL_SECONDS = 0.1
_MIN_RETRY_DELAY_SECONDS = 1
_RETRY_INTERVAL_SECONDS = 0.02


class CrashIsolation:
    """One worker's state. `agents.services.recovery` decides which threads need isolation."""

    def __init__(self) -> None:
        self._created_at = time.monotonic()
        self._isolated_job: RunJob | None = None
        self._suspension_deadline = 0.0
        self._last_retry_at = 0.0

    def get_uptime(self) -> float:
        return time.monotonic() - self._created_at

    def can_isolate(self) -> bool:
        return self._isolated_job is None

    def reserve_retry_delay(self) -> timedelta:
        """Space out the retries of deferred jobs, or hundreds would leave no CPU time for those that run."""
        now = time.monotonic()
        self._last_retry_at = max(
            now + _MIN_RETRY_DELAY_SECONDS, self._last_retry_at + _RETRY_INTERVAL_SECONDS
        )
        return timedelta(seconds=self._last_retry_at - now)

    def is_job_suspended(self, job: RunJob) -> bool:
        """Conversations are never suspended, because people wait for them."""
        is_other_job_isolated = self._isolated_job not in (None, job)
        return job.is_task and is_other_job_isolated and time.monotonic() < self._suspension_deadline

    @contextmanager
    def suspend_other_tasks(self, job: RunJob) -> Iterator[None]:
        """After the timeout, other tasks resume, but no other job is isolated until the step has ended."""
        self._isolated_job = job
        self._suspension_deadline = time.monotonic() + SUSPENSION_TIMEOUT_SECONDS
        try:
            yield
        finally:
            self.resume_other_tasks(job)

    def resume_other_tasks(self, job: RunJob) -> None:
        if self._isolated_job == job:
            self._isolated_job = None


async def drain_task_runs(list_runs: Callable[[], Iterable[Run]]) -> None:
    """Return once each task that executes in this process has finished its step, or at the timeout."""
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
            while runs := [run for run in list_runs() if run.thread.is_task and not run.is_detachable]:
                for run in runs:
                    run.control.request_drain()
                await asyncio.sleep(_DRAIN_CHECK_INTERVAL_SECONDS)
