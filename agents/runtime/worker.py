"""Executes the queue's jobs: each claims its thread, and lasts as long as the thread's run."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial

from agents.cluster.job_queue import JobPicker, JobQueue, RetryDelay
from agents.cluster.pubsub import PubSub
from agents.core.entities import WORKER_POOLS, RunJob, TimerJob, WorkerPool
from agents.core.errors import UserFacingError
from agents.core.metrics import RUNS, RUNS_ACTIVE
from agents.core.notifications import CancelRun, Notification, PubSubConnected, TaskCompleted
from agents.core.redaction import format_error
from agents.core.task_supervisor import TaskSupervisor
from agents.db.database import Database
from agents.db.jobs import get_job_delay
from agents.db.threads import (
    Lease,
    find_lost_leases,
    list_leased_jobs,
    list_leases,
    list_ready_jobs,
    list_unclaimed_task_ids,
)
from agents.db.transaction import TIMER_HORIZON_SECONDS, Transaction
from agents.runtime.crash_isolation import CrashIsolation, drain_task_runs
from agents.runtime.event_loop_monitor import EventLoopMonitor
from agents.runtime.exit_guard import install_exit_guard
from agents.runtime.run import GraphExecutor, Run
from agents.runtime.step_recorder import RunObserver
from agents.services.recovery import mark_waiting_for_worker, report_uncancelled_tools, requeue_thread
from agents.services.run_lifecycle import (
    ClaimDeferred,
    ClaimedRun,
    ClaimResult,
    IsolationRequired,
    RunResult,
    StaleEpochError,
    claim_job,
)
from agents.services.steps import save_remaining_steps
from agents.services.timers import enqueue_upcoming_timers, fire_due_timers

log = logging.getLogger(__name__)

_BUSY_RETRY_DELAY = timedelta(seconds=0.1)
_PENDING_CHECK_INTERVAL_SECONDS = 0.5
_REQUEUE_TIMEOUT_SECONDS = 4


class Worker:
    def __init__(
        self,
        database: Database,
        job_queue: JobQueue,
        executors: Mapping[str, GraphExecutor],
        observers: Sequence[RunObserver] = (),
    ) -> None:
        self._id = uuid.uuid4().hex[:12]
        self._database = database
        self._policy = database.policy
        self._job_queue = job_queue
        self._executors = executors  # by agent name; the orchestrator's is empty
        self._observers = observers
        self._monitor = EventLoopMonitor()
        self._isolation = CrashIsolation()
        self._background_tasks = TaskSupervisor()
        self._run_tasks = TaskSupervisor()
        self._runs: dict[Lease, tuple[Run, asyncio.Task[None]]] = {}  # until they finish or are superseded
        self._free_slot_counts = {pool: self._policy.get_pool_capacity(pool) for pool in WORKER_POOLS}
        self._timer_lock = asyncio.Lock()
        self._is_stopping = False

    @asynccontextmanager
    async def run_jobs(self, pubsub: PubSub) -> AsyncIterator[None]:
        install_exit_guard()
        with self._monitor:
            async with self._job_queue.consume_jobs(self), self._run_tasks, self._background_tasks:
                pubsub.add_subscriber(self._on_notification)
                # Jobs are missing after a restart on SQLite, and after an upgrade on Postgres.
                await self._enqueue_missing_jobs(await self._database.read(list_leased_jobs))
                await self._enqueue_ready_threads()
                self._background_tasks.run_periodically(
                    TIMER_HORIZON_SECONDS / 3, partial(enqueue_upcoming_timers, self._database)
                )
                if self._policy.sweep_seconds:
                    self._background_tasks.run_periodically(self._policy.sweep_seconds, self._poll_database)
                try:
                    yield
                finally:
                    await self._drain_runs()

    def is_responsive(self) -> bool:
        return not self._monitor.is_blocked

    def count_active_jobs(self, pool: WorkerPool) -> int:
        return self._policy.get_pool_capacity(pool) - self._free_slot_counts[pool]

    def has_free_slot(self, pool: WorkerPool) -> bool:
        return self._free_slot_counts[pool] > 0 and not self._is_stopping

    async def execute_job(self, job: RunJob | TimerJob, pick_job: JobPicker | None = None) -> RetryDelay:
        if isinstance(job, TimerJob):
            if delay := get_job_delay(job):  # the queue's clock is ahead of this one
                return delay
            async with self._timer_lock:  # or each second's job would work through the same backlog
                await fire_due_timers(self._database)
            return None
        if not self.has_free_slot(job.pool):
            if pick_job:
                await self._enqueue_missing_jobs([job])
            return _BUSY_RETRY_DELAY
        if self._isolation.is_job_suspended(job):
            return self._isolation.reserve_retry_delay()
        self._free_slot_counts[job.pool] -= 1
        try:
            if not self.has_free_slot("tasks"):
                self._background_tasks.run_coalesced("pending", self._mark_tasks_pending)
            claim = await self._database.write(self._claim_job, job, pick_job)
            if isinstance(claim, IsolationRequired) and self._isolation.can_isolate():
                return await self._execute_isolated_job(job)
            return await self._execute_claim(job, claim)
        finally:
            self._free_slot_counts[job.pool] += 1

    async def _execute_isolated_job(self, job: RunJob) -> RetryDelay:
        with self._isolation.suspend_other_tasks(job):
            await drain_task_runs(lambda: (run for run, _ in self._runs.values()))
            claim = await self._database.write(claim_job, job, self._id, is_isolated=True)
            return await self._execute_claim(job, claim)

    async def _execute_claim(self, job: RunJob, claim: ClaimResult) -> RetryDelay:
        if isinstance(claim, ClaimDeferred | IsolationRequired):
            return self._isolation.reserve_retry_delay()
        if claim:
            await self._hold_lease(job, claim)
        return None

    def _claim_job(self, transaction: Transaction, job: RunJob, pick_job: JobPicker | None) -> ClaimResult:
        if pick_job:
            thread = transaction.find_thread(job.thread_id)  # locked before the job, as when it is enqueued
            if thread is None or thread.epoch != job.epoch or not pick_job(transaction):
                return None
        return claim_job(transaction, job, self._id, uptime_seconds=self._isolation.get_uptime())

    async def _hold_lease(self, job: RunJob, claim: ClaimedRun) -> None:
        """Return once the lease has ended, since nothing else would end it after the job is deleted."""
        lease = Lease(claim.thread.id, claim.thread.epoch)
        if self._isolation.is_job_suspended(job):  # an isolation began during the claim
            await self._database.write(requeue_thread, *lease, has_crashed=False)
            return
        if not self._is_stopping:
            run = Run(self._database, claim, self._observers)
            run.on_step_saved = partial(self._isolation.resume_other_tasks, job)
            task = self._run_tasks.spawn_task(self._execute_run(run, lease))
            self._runs[lease] = run, task
            with RUNS_ACTIVE.labels(claim.thread.pool).track_inprogress():
                await asyncio.wait([task])
            if self._runs.pop(lease, None) is None:
                return
        await self._database.write(requeue_thread, *lease, has_crashed=not self._is_stopping)

    async def _execute_run(self, run: Run, lease: Lease) -> None:
        thread = run.thread
        outcome = "superseded"
        for observer in self._observers:
            observer.on_run_start(thread)
        try:
            result = await self._execute_graph(run)
            try:
                await run.save_result(result)
            except (TypeError, ValueError) as error:  # the graph's state cannot be serialised
                result = RunResult("error", format_error(error))
                await run.save_result(result)
            outcome = result.kind
            self._runs.pop(lease, None)
        except StaleEpochError:
            self._runs.pop(lease, None)
        finally:
            run.progress_reporter.close()
            if outcome == "superseded" and not self._is_stopping:
                await self._save_remaining_steps(run)
            for observer in self._observers:
                observer.on_run_end(thread, outcome)
            RUNS.labels(thread.pool, outcome).inc()
            task_id = thread.id if thread.is_task else "-"
            log.info(
                "Run ended: outcome=%s conversation=%s task=%s", outcome, thread.conversation_id, task_id
            )
            if run.uncancelled_tools and not self._is_stopping:
                await self._database.write(report_uncancelled_tools, thread.id, run.uncancelled_tools)

    async def _save_remaining_steps(self, run: Run) -> None:
        """A cancelled or steered run can no longer write, but its last calls were made and billed."""
        run.usage_tracker.interrupt_active_calls()
        run.step_recorder.interrupt_active_calls()
        await run.usage_tracker.take_usage()
        run.report_new_steps()
        if steps := list(run.step_recorder.recent_steps):
            self._run_tasks.spawn_task(self._database.write(save_remaining_steps, run.thread.id, steps))

    async def _execute_graph(self, run: Run) -> RunResult:
        agent_name = run.thread.agent_name
        if (executor := self._executors.get(agent_name)) is None:
            return RunResult("error", f"The agent no longer has a subagent or tool named {agent_name}.")
        try:
            async with run.step_timeout:
                return await executor.execute(run)
        except StaleEpochError:
            raise
        except UserFacingError as error:
            return RunResult("error", str(error))
        except (Exception, SystemExit) as error:
            if run.step_timeout.expired():
                minutes = self._policy.max_step_seconds / 60
                return RunResult(
                    "timeout", f"One step took more than {minutes:.3g} minutes, so I stopped it."
                )
            log.warning("Run failed: thread=%s", run.thread.id, exc_info=error)
            return RunResult("error", format_error(error))

    def _on_notification(self, notification: Notification) -> None:
        match notification:
            case CancelRun(thread_id, epoch):
                self._cancel_run(Lease(thread_id, epoch))
            case TaskCompleted(conversation_id, epoch):
                self._job_queue.start_jobs([RunJob("conversations", epoch, conversation_id)])
            case PubSubConnected() if not self._is_stopping:
                self._background_tasks.run_coalesced("ready", self._enqueue_ready_threads)

    def _cancel_run(self, lease: Lease) -> None:
        if active_run := self._runs.pop(lease, None):
            _, task = active_run
            task.cancel()

    async def _poll_database(self) -> None:
        """Recover from lost notifications, and from `sidethread tasks cancel`, which publishes none."""
        for lease in await self._database.read(find_lost_leases, self._id, set(self._runs)):
            self._cancel_run(lease)
        ready_jobs = await self._database.read(list_ready_jobs)
        await self._enqueue_missing_jobs(
            [job for job in ready_jobs if job.pool in self._job_queue.polled_pools]
        )

    async def _enqueue_ready_threads(self) -> None:
        await self._enqueue_missing_jobs(await self._database.read(list_ready_jobs))

    async def _enqueue_missing_jobs(self, jobs: Sequence[RunJob]) -> None:
        if jobs:
            self._job_queue.start_jobs(await self._database.write(self._job_queue.enqueue_missing, jobs))

    async def _mark_tasks_pending(self) -> None:
        """While this worker is full, show the tasks that no other worker has claimed as pending."""
        while self._free_slot_counts["tasks"] == 0:
            for task_id in await self._database.read(list_unclaimed_task_ids):
                await self._database.write(mark_waiting_for_worker, task_id)
            await asyncio.sleep(_PENDING_CHECK_INTERVAL_SECONDS)

    async def _drain_runs(self) -> None:
        """Let each run finish its current step, and requeue every thread for another worker."""
        self._is_stopping = True
        self._job_queue.stop_dequeue()
        for run, task in self._runs.values():
            run.control.request_drain()
            if run.is_detachable:
                task.cancel()
        await self._background_tasks.cancel_tasks()
        await self._run_tasks.wait_for_tasks(self._policy.shutdown_seconds)
        await self._run_tasks.cancel_tasks()
        with suppress(TimeoutError):  # without a database, the leases expire instead
            async with asyncio.timeout(_REQUEUE_TIMEOUT_SECONDS):
                # Jobs requeue their own threads, but not those whose tool ignores the cancellation.
                for lease in await self._database.write(list_leases, self._id):
                    await self._database.write(requeue_thread, *lease, has_crashed=False)
