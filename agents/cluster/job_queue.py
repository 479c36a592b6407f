"""The job queue, on PGQueuer: what both adapters share, and the in-memory one for SQLite.

A job holds its run, and is the run's lease. There is one job for each thread and epoch, so PGQueuer's
`dedupe_key` drops duplicates but never the job for a thread's next run.
"""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any, Protocol

from pgqueuer import InMemoryDriver, InMemoryQueries, Job, Queries, QueueManager, RetryRequested

from agents.core.entities import WORKER_POOLS, RunJob, TimerJob, WorkerPool
from agents.core.policy import RuntimePolicy
from agents.core.task_supervisor import TaskSupervisor
from agents.db.database import JobSink
from agents.db.jobs import QUEUE_SETTINGS, get_job_delay
from agents.db.transaction import Transaction

MAX_BATCH_SIZE = 25
_LOG_CLEANUP_INTERVAL_SECONDS = 60
_IN_MEMORY_HEARTBEAT_TIMEOUT = timedelta(days=365)

# How long until the job is delivered again, or None if it is complete.
type RetryDelay = timedelta | None
# Runs in the transaction that claims the thread, and returns whether this worker got the job.
type JobPicker = Callable[[Transaction], bool]


class JobConsumer(Protocol):
    """The worker. The queue may call its synchronous methods from any thread."""

    def count_active_jobs(self, pool: WorkerPool) -> int: ...

    def is_responsive(self) -> bool: ...

    def has_free_slot(self, pool: WorkerPool) -> bool: ...

    async def execute_job(self, job: RunJob | TimerJob, pick_job: JobPicker | None = None) -> RetryDelay: ...


class JobQueue(JobSink):
    polled_pools: tuple[WorkerPool, ...]  # those in which a thread can become ready without a job

    def __init__(self, policy: RuntimePolicy) -> None:
        self._policy = policy

    def is_available(self) -> bool:
        """Whether the queue's own connection works."""
        return True

    @abstractmethod
    def enqueue_missing(self, transaction: Transaction, jobs: Sequence[RunJob]) -> Sequence[RunJob]:
        """Like `before_commit`, for jobs that may already exist."""

    @abstractmethod
    def consume_jobs(self, consumer: JobConsumer) -> AbstractAsyncContextManager[None]:
        """Deliver jobs to `consumer` until the context exits, which abandons those still running."""

    @abstractmethod
    def stop_dequeue(self) -> None:
        """Deliver no new job, but keep the leases of those that are running."""


class PoolManager:
    """PGQueuer's manager for one pool. Pools are separate, so that tasks never starve conversations."""

    def __init__(
        self,
        queries: Queries | InMemoryQueries,
        pool: WorkerPool,
        policy: RuntimePolicy,
        submit_job: Callable[[Job], Future[RetryDelay]],
        heartbeat_timeout: timedelta | None = None,
    ) -> None:
        self.queue_manager = QueueManager(queries)
        # The default of 100 ms applies whenever a job is enqueued during a poll.
        self.queue_manager.min_dequeue_poll_interval = timedelta(milliseconds=5)
        # The driver renews LISTEN itself, and a probe that fails during an outage logs an error.
        self.queue_manager.listener.health_check_interval = timedelta(days=365)
        self.queue_manager.entrypoint(pool)(self._hold_job)
        self._queries = queries
        self._pool = pool
        self._capacity = policy.get_pool_capacity(pool)
        self._lease_seconds = policy.lease_seconds
        self._heartbeat_timeout = heartbeat_timeout or timedelta(seconds=policy.lease_seconds)
        self._submit_job = submit_job
        self._results: set[asyncio.Future[RetryDelay]] = set()
        self._supervisor = TaskSupervisor()

    async def dispatch_jobs(self) -> None:
        async with self._supervisor:
            # PGQueuer logs three rows for each job, and never deletes them.
            self._supervisor.run_periodically(
                _LOG_CLEANUP_INTERVAL_SECONDS, lambda: self._queries.clear_queue_log(self._pool)
            )
            await self.queue_manager.run(
                dequeue_timeout=timedelta(seconds=self._lease_seconds / 8),
                batch_size=min(MAX_BATCH_SIZE, self._capacity),
                max_concurrent_tasks=self._capacity,
                heartbeat_timeout=self._heartbeat_timeout,
                log_aggregation_interval=timedelta(0),
            )

    def stop_dispatch(self) -> None:
        self.queue_manager.shutdown.set()
        for result in self._results:
            result.cancel()

    async def _hold_job(self, job: Job) -> None:
        retry_delay: RetryDelay = timedelta(0)
        if not self.queue_manager.shutdown.is_set():
            result = asyncio.wrap_future(self._submit_job(job))
            self._results.add(result)
            await asyncio.wait([result])
            self._results.remove(result)
            if not result.cancelled():
                retry_delay = result.result()
        if retry_delay is not None:
            raise RetryRequested(retry_delay)


def spawn_job(
    supervisor: TaskSupervisor, execution: Callable[[], Awaitable[RetryDelay]], result: Future[RetryDelay]
) -> None:
    """Put the value of `execution` in `result`. A failure asks for redelivery, as PGQueuer would drop it."""

    async def execute() -> None:
        retry_delay: RetryDelay = timedelta(seconds=1)
        try:
            retry_delay = await execution()
        finally:
            with suppress(InvalidStateError):  # the queue has abandoned the job
                result.set_result(retry_delay)

    supervisor.spawn_task(execute())


def parse_job(job: Job) -> RunJob | TimerJob:
    assert job.payload is not None
    key = job.payload.decode()
    return TimerJob(int(key.split()[1])) if key.startswith("timer ") else RunJob.from_key(key)


class _SingleWorkerQueries(InMemoryQueries):
    """Omits two scans of all running jobs from each poll."""

    async def dequeue(self, *arguments: Any, **options: Any) -> list[Job]:
        options["global_concurrency_limit"] = None  # the manager also applies it, from its own count
        return await super().dequeue(*arguments, **options)

    async def next_stale_eta(self, *_: Any, **__: Any) -> None:
        """There is no other worker whose jobs could become stale."""


class InMemoryJobQueue(JobQueue):
    """Shares the worker's event loop: with no other worker, its jobs need no heartbeats."""

    polled_pools = WORKER_POOLS

    def __init__(self, policy: RuntimePolicy) -> None:
        super().__init__(policy)
        # One table each, because a poll scans all running jobs in its table.
        self._queries = {
            pool: _SingleWorkerQueries(InMemoryDriver(), QUEUE_SETTINGS) for pool in WORKER_POOLS
        }
        self._supervisor: TaskSupervisor | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._managers: list[PoolManager] = []

    def before_commit(self, transaction: Transaction, jobs: Sequence[RunJob]) -> Sequence[RunJob]:
        return [job for job in jobs if job.thread_id not in transaction.woken_thread_ids]

    def enqueue_missing(self, transaction: Transaction, jobs: Sequence[RunJob]) -> Sequence[RunJob]:
        return jobs

    def enqueue_timers(self, transaction: Transaction) -> None:
        if loop := self._loop:  # otherwise the worker finds the timers in SQL
            jobs = transaction.timer_jobs
            transaction.commit_callbacks.append(partial(loop.call_soon_threadsafe, self.start_jobs, jobs))

    def start_jobs(self, jobs: Collection[RunJob | TimerJob]) -> None:
        if self._supervisor:  # otherwise the worker finds the threads in SQL
            self._supervisor.spawn_task(self._enqueue_jobs(jobs))

    @asynccontextmanager
    async def consume_jobs(self, consumer: JobConsumer) -> AsyncIterator[None]:
        supervisor = TaskSupervisor()

        def submit_job(job: Job) -> Future[RetryDelay]:
            result = Future[RetryDelay]()
            spawn_job(supervisor, lambda: consumer.execute_job(parse_job(job)), result)
            return result

        self._managers = [
            PoolManager(self._queries[pool], pool, self._policy, submit_job, _IN_MEMORY_HEARTBEAT_TIMEOUT)
            for pool in WORKER_POOLS
        ]
        async with supervisor:
            dispatch_tasks = [supervisor.spawn_task(manager.dispatch_jobs()) for manager in self._managers]
            self._supervisor, self._loop = supervisor, asyncio.get_running_loop()
            try:
                yield
            finally:
                self._supervisor = self._loop = None
                for manager in self._managers:
                    manager.stop_dispatch()
                await asyncio.wait(dispatch_tasks)

    def stop_dequeue(self) -> None:
        for manager in self._managers:
            manager.queue_manager.shutdown.set()

    async def _enqueue_jobs(self, jobs: Collection[RunJob | TimerJob]) -> None:
        for job in jobs:
            await self._queries[job.pool].enqueue(
                job.pool,
                job.key.encode(),
                execute_after=get_job_delay(job),
                dedupe_key=job.key,
                on_conflict="skip",
            )
