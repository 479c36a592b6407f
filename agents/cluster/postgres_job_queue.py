"""The job queue on Postgres. PGQueuer runs in its own thread, so a blocked event loop costs no lease."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from pgqueuer import Job, Queries
from pgqueuer.core.buffers import JobLogEntry
from pgqueuer.domain.types import Channel, QueueEntrypoint, QueueManagerId
from pgqueuer.ports.repository import EntrypointExecutionParameter

from agents.cluster.job_queue import (
    MAX_BATCH_SIZE,
    JobConsumer,
    JobQueue,
    PoolManager,
    RetryDelay,
    parse_job,
    spawn_job,
)
from agents.cluster.postgres_driver import ReconnectingDriver, is_takeover_query
from agents.core.entities import WORKER_POOLS, RunJob, WorkerPool
from agents.core.policy import RuntimePolicy
from agents.core.task_supervisor import TaskSupervisor
from agents.db.jobs import QUEUE_SETTINGS, enqueue_jobs, get_channel, insert_jobs, pick_job
from agents.db.transaction import Transaction

_NO_TIMEOUT = timedelta(days=36_500)
_FLUSH_TIMEOUT_SECONDS = 1


class PostgresJobQueue(JobQueue):
    polled_pools = ("conversations",)

    def __init__(self, policy: RuntimePolicy, connection_parameters: Mapping[str, Any]) -> None:
        super().__init__(policy)
        self._connection_parameters = connection_parameters
        self._dispatcher: _DispatcherThread | None = None

    def before_commit(self, transaction: Transaction, jobs: Sequence[RunJob]) -> Sequence[RunJob]:
        # A job that starts here is picked by the transaction that claims its thread. If this process dies
        # first, a poll finds a task's job, or enqueues a conversation's.
        unannounced_jobs = [job for job in jobs if job.thread_id not in transaction.woken_thread_ids]
        local_jobs = [job for job in unannounced_jobs if self._can_start_here(job)]
        enqueue_jobs(transaction, [job for job in unannounced_jobs if job not in local_jobs])
        insert_jobs(transaction, [job for job in local_jobs if job.pool not in self.polled_pools])
        return local_jobs

    def enqueue_missing(self, transaction: Transaction, jobs: Sequence[RunJob]) -> Sequence[RunJob]:
        enqueue_jobs(transaction, jobs)
        return []

    def enqueue_timers(self, transaction: Transaction) -> None:
        enqueue_jobs(
            transaction, sorted(transaction.timer_jobs)
        )  # in one order, so that inserts never deadlock

    def start_jobs(self, jobs: Sequence[RunJob]) -> None:
        if self._dispatcher:
            for job in jobs:
                self._dispatcher.start_job(job)

    @asynccontextmanager
    async def consume_jobs(self, consumer: JobConsumer) -> AsyncIterator[None]:
        async with TaskSupervisor() as supervisor:
            dispatcher = _DispatcherThread(self._connection_parameters, self._policy, consumer, supervisor)
            dispatcher.start()
            self._dispatcher = dispatcher
            try:
                yield
            finally:
                self._dispatcher = None
                dispatcher.stop_requested.set_result(None)
                await asyncio.to_thread(dispatcher.join, 2 * _FLUSH_TIMEOUT_SECONDS)

    def stop_dequeue(self) -> None:
        if self._dispatcher:
            self._dispatcher.stop_dequeue()

    def is_available(self) -> bool:
        return self._dispatcher is None or self._dispatcher.driver.is_available

    def _can_start_here(self, job: RunJob) -> bool:
        dispatcher = self._dispatcher
        if dispatcher is None or not self.is_available():  # nothing would send the job's heartbeats
            return False
        consumer = dispatcher.consumer
        # Past the number that one dequeue can take, the queue spreads them over the workers.
        is_lightly_loaded = consumer.count_active_jobs(job.pool) < MAX_BATCH_SIZE
        return consumer.has_free_slot(job.pool) and (job.pool == "conversations" or is_lightly_loaded)


class _DispatcherThread(threading.Thread):
    """Runs PGQueuer's managers, and passes each job to the consumer's event loop."""

    def __init__(
        self,
        connection_parameters: Mapping[str, Any],
        policy: RuntimePolicy,
        consumer: JobConsumer,
        supervisor: TaskSupervisor,
    ) -> None:
        super().__init__(name="job-queue", daemon=True)
        self.consumer = consumer
        self.stop_requested = Future[None]()
        self._supervisor = supervisor
        self._consumer_loop = asyncio.get_running_loop()
        channels = [get_channel(pool) for pool in WORKER_POOLS]
        self.driver = ReconnectingDriver(connection_parameters, channels, policy.lease_seconds)
        self._queries = {pool: _WorkerQueries(self.driver, pool, consumer) for pool in WORKER_POOLS}
        self._managers = {
            pool: PoolManager(self._queries[pool], pool, policy, self._submit_job) for pool in WORKER_POOLS
        }
        self._started_jobs: dict[int, Future[RetryDelay]] = {}  # by job id, until a manager holds them

    def run(self) -> None:
        asyncio.run(self._dispatch_jobs())

    def start_job(self, job: RunJob) -> None:
        """Pick `job` in the transaction that claims its thread. The manager holds it from its next poll."""
        result = Future[RetryDelay]()

        def pick(transaction: Transaction) -> bool:
            row = pick_job(transaction, job, self._managers[job.pool].queue_manager.queue_manager_id)
            if row:
                transaction.commit_callbacks.append(partial(self._adopt_job, job.pool, row, result))
            return row is not None

        spawn_job(self._supervisor, partial(self.consumer.execute_job, job, pick), result)

    def stop_dequeue(self) -> None:
        for queries in self._queries.values():
            queries.is_stopping = True

    def _adopt_job(self, pool: WorkerPool, row: Job, result: Future[RetryDelay]) -> None:
        self._started_jobs[row.id] = result
        self._queries[pool].picked_jobs.append(row)

    def _submit_job(self, row: Job) -> Future[RetryDelay]:
        if result := self._started_jobs.pop(row.id, None):
            return result
        result = Future[RetryDelay]()
        execution = partial(self.consumer.execute_job, parse_job(row))
        self._consumer_loop.call_soon_threadsafe(spawn_job, self._supervisor, execution, result)
        return result

    async def _dispatch_jobs(self) -> None:
        async with self.driver, TaskSupervisor() as supervisor:
            for manager in self._managers.values():
                supervisor.spawn_task(manager.dispatch_jobs())
            await asyncio.wrap_future(self.stop_requested)
            for manager in self._managers.values():
                manager.stop_dispatch()
            await supervisor.wait_for_tasks(_FLUSH_TIMEOUT_SECONDS)
            # Before the cancellation, on which PGQueuer would delete jobs whose threads are still leased.
            self.driver.shutdown.set()


class _WorkerQueries(Queries):
    """Decides which jobs this worker dequeues."""

    def __init__(self, driver: ReconnectingDriver, pool: WorkerPool, consumer: JobConsumer) -> None:
        super().__init__(driver, QUEUE_SETTINGS.model_copy(update={"channel": Channel(get_channel(pool))}))
        self.picked_jobs: deque[Job] = deque()  # by `start_job`, and not yet returned to the manager
        self.is_stopping = False
        self._get_uptime: Callable[[], float] = driver.get_uptime
        self._consumer = consumer
        self._next_expiry_check_at = 0.0
        self._was_full = False

    async def dequeue(
        self,
        batch_size: int,
        entrypoints: dict[QueueEntrypoint, EntrypointExecutionParameter],
        queue_manager_id: QueueManagerId,
        global_concurrency_limit: int | None,
        heartbeat_timeout: timedelta,
    ) -> list[Job]:
        if self.picked_jobs:
            jobs = [self.picked_jobs.popleft() for _ in range(len(self.picked_jobs))]
        elif self._accepts_jobs():
            is_takeover = await self._has_expired_lease(heartbeat_timeout)
            timeout = heartbeat_timeout if is_takeover else _NO_TIMEOUT
            with is_takeover_query.set(is_takeover):
                jobs = await super().dequeue(
                    batch_size, entrypoints, queue_manager_id, global_concurrency_limit, timeout
                )
        else:
            jobs = []
        self._was_full = len(jobs) >= batch_size
        return jobs

    async def log_jobs(self, job_status: list[JobLogEntry]) -> None:
        await super().log_jobs(job_status)
        if self._was_full:  # the manager waits for this on the pool's channel
            await self.notify_table_changed("delete")

    async def retry_job(self, *arguments: Any, **options: Any) -> None:
        await super().retry_job(*arguments, **options)
        await self.notify_table_changed("update")  # so that another worker need not wait for its poll

    async def eligible_queued_work(self, entrypoints: list[QueueEntrypoint], **options: Any) -> int:
        if not self._accepts_jobs():
            return 0  # or the manager would poll without a pause
        return await super().eligible_queued_work(entrypoints, **options)

    async def next_stale_eta(self, *_: Any, **__: Any) -> None:
        """`_has_expired_lease` decides this, at the regular polls."""

    def _accepts_jobs(self) -> bool:
        return self._consumer.is_responsive() and not self.is_stopping

    async def _has_expired_lease(self, timeout: timedelta) -> bool:
        """An outage stops every worker's heartbeats, so none counts as expired for `timeout` afterwards.

        This is a query of its own, since a dequeue sent before a stall would be evaluated after it.
        """
        if time.monotonic() < self._next_expiry_check_at:
            return False
        if await self.stale_jobs(timeout, limit=1) and self._get_uptime() >= timeout.total_seconds():
            return True
        self._next_expiry_check_at = time.monotonic() + timeout.total_seconds() / 10
        return False
