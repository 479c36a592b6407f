"""Runs transactions on SQLite or Postgres, off the event loop."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, Protocol

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url, select
from sqlalchemy.exc import DBAPIError, OperationalError

from agents.core.entities import RunJob, Thread
from agents.core.notifications import Notification, TaskCompleted
from agents.core.policy import RuntimePolicy
from agents.core.redaction import format_error
from agents.core.retry import FailedAttempt, call_with_retry
from agents.db.bulk_throttle import BulkThrottle
from agents.db.connection_pool import ConnectionPool, TransactionTimeoutError, get_transaction_timeout
from agents.db.disk_space import MIN_FREE_BYTES, get_free_bytes, is_disk_full_error
from agents.db.reply_priority import ReplyPriority
from agents.db.transaction import Transaction
from agents.db.vacuum import vacuum_if_requested

log = logging.getLogger(__name__)

POSTGRES_WRITER_COUNT = 6
READER_COUNT = 2


def create_sqlite_engine(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        hide_parameters=True,
        connect_args={"check_same_thread": False},
    )

    @event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # `begin_transaction` starts transactions
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")  # an acked message survives a power failure
        connection.execute("PRAGMA journal_size_limit = 16000000")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def create_postgres_engine(url: str) -> Engine:
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        poolclass=NullPool,
        hide_parameters=True,
        connect_args={"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10},
    )

    @event.listens_for(engine, "connect")
    def configure_connection(connection: sqlite3.Connection, _: object) -> None:
        # A frozen process must not keep a conversation locked.
        connection.execute("SET idle_in_transaction_session_timeout = '5s'")
        connection.execute("SET tcp_user_timeout = '5s'")
        connection.commit()

    return engine


def begin_transaction(connection: Connection, *, is_write: bool) -> None:
    connection.begin()
    if connection.dialect.name == "sqlite":
        # A writer takes its lock at the start: a later upgrade can fail without waiting.
        connection.connection.execute("BEGIN IMMEDIATE" if is_write else "BEGIN")
    else:
        # Each statement has its own snapshot anyway, so a read saves the round trips of BEGIN and COMMIT.
        driver_connection: Any = connection.connection.driver_connection
        if driver_connection.autocommit == is_write:  # only on a new connection: a broken one would raise
            driver_connection.autocommit = not is_write


def check_connection(transaction: Transaction) -> bool:
    return bool(transaction.fetch_scalar(select(1)) == 1)


class JobSink(Protocol):
    def before_commit(self, transaction: Transaction, jobs: Sequence[RunJob]) -> Sequence[RunJob]:
        """Enqueue what can share `transaction`. Return the jobs to pass to `start_jobs` after the commit."""

    def enqueue_timers(self, transaction: Transaction) -> None:
        """Enqueue `transaction.timer_jobs`, provided that it commits."""

    def start_jobs(self, jobs: Sequence[RunJob]) -> None:
        """Start `jobs` in this process, with the least delay."""


class Database:
    """A whole transaction runs in one call to a thread pool, which costs far less than one per statement."""

    def __init__(
        self,
        engine: Engine,
        policy: RuntimePolicy,
        publish_notifications: Callable[[Sequence[Notification]], None],
        job_sink: JobSink,
    ) -> None:
        self.policy = policy
        self.publish_notifications = publish_notifications
        self.reply_priority = ReplyPriority()
        self._job_sink = job_sink
        self._engine = engine
        writer_count = 1 if engine.dialect.name == "sqlite" else POSTGRES_WRITER_COUNT
        self._writers = ThreadPoolExecutor(writer_count, "sql-write")
        self._readers = ThreadPoolExecutor(READER_COUNT, "sql-read")
        self._pool = ConnectionPool(engine)
        self._bulk_throttle = BulkThrottle()
        self._last_notification_at = time.monotonic()
        self._retry_errors: dict[object, Exception] = {}  # the last of each transaction that is being retried

    async def write[**P, T](
        self, operation: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Commit, then publish. Retries through an outage, so `operation` must be idempotent."""
        self._bulk_throttle.record_activity()
        return await self._run_transaction(
            lambda transaction: operation(transaction, *args, **kwargs), is_write=True
        )

    async def read[**P, T](
        self, operation: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        self._bulk_throttle.record_activity()
        return await self._run_transaction(
            lambda transaction: operation(transaction, *args, **kwargs), is_write=False
        )

    async def run_bulk[T](self, operation: Callable[[Transaction], T], *, is_write: bool) -> T:
        """Like `read` or `write` at a lower priority, for one of many transactions that transfer files."""
        async with self._bulk_throttle.acquire_slot():
            return await self._run_transaction(operation, is_write=is_write)

    async def vacuum(self) -> None:
        """On SQLite, erase from the files what `request_vacuum` was called for. Writes wait meanwhile."""

        def run_vacuum() -> None:
            with self._pool.acquire_connection(math.inf) as connection, connection.begin():
                vacuum_if_requested(connection)  # on SQLite, `begin` sends no statement

        if self._engine.dialect.name == "sqlite":
            await asyncio.get_running_loop().run_in_executor(self._writers, run_vacuum)

    async def wait_until_idle(self, idle_seconds: float) -> None:
        """Return once this process has published nothing for `idle_seconds`. Periodic clean-ups do not."""
        while (delay := self._last_notification_at + idle_seconds - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(delay)

    def is_available(self) -> bool:
        """Whether no transaction is being retried."""
        return not self._retry_errors

    def is_disk_full(self) -> bool:
        if any(map(is_disk_full_error, self._retry_errors.values())):
            return True
        return self._engine.dialect.name == "sqlite" and get_free_bytes(self._engine) < MIN_FREE_BYTES

    async def abort_hung_connections(self) -> None:
        """Call this periodically. A timer of the transaction's own would be cancelled with its caller."""
        self._pool.abort_hung_connections()

    def close(self) -> None:
        self._writers.shutdown(cancel_futures=True)
        self._readers.shutdown(cancel_futures=True)
        self._pool.close()

    async def _run_transaction[T](self, operation: Callable[[Transaction], T], *, is_write: bool) -> T:
        loop = asyncio.get_running_loop()
        executor = self._writers if is_write else self._readers
        timeout = get_transaction_timeout(self.policy.lease_seconds)

        def record_failure(attempt: FailedAttempt) -> None:
            nonlocal timeout
            if isinstance(attempt.error, TransactionTimeoutError):
                timeout *= 2  # so that a transaction that is only slow eventually commits
            self._retry_errors[operation] = attempt.error
            _log_outage(attempt)

        try:
            result, threads = await call_with_retry(
                lambda: loop.run_in_executor(
                    executor, self._attempt_transaction, loop, operation, is_write, timeout
                ),
                is_retryable=_is_outage,
                initial_delay=0.05,
                max_delay=1,
                on_retry=record_failure,
            )
        finally:
            self._retry_errors.pop(operation, None)
        await self.reply_priority.end_step(threads)
        return result

    def _attempt_transaction[T](
        self,
        loop: asyncio.AbstractEventLoop,
        operation: Callable[[Transaction], T],
        is_write: bool,
        timeout: float,
    ) -> tuple[T, list[Thread]]:
        with self._pool.acquire_connection(timeout) as connection:
            transaction = Transaction(connection, self.policy, is_write=is_write)
            try:
                begin_transaction(connection, is_write=is_write)
                result = operation(transaction)
                transaction.flush_threads()
                local_jobs = self._enqueue_new_jobs(transaction)
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
        # From this thread, so that all of it happens even if the caller was cancelled meanwhile.
        for callback in transaction.commit_callbacks:
            callback()
        if local_jobs:
            loop.call_soon_threadsafe(self._job_sink.start_jobs, local_jobs)
        if transaction.notifications:
            self._last_notification_at = time.monotonic()
            loop.call_soon_threadsafe(self.publish_notifications, transaction.notifications)
        return result, transaction.list_loaded_threads()

    def _enqueue_new_jobs(self, transaction: Transaction) -> Sequence[RunJob]:
        if transaction.timer_jobs:
            self._job_sink.enqueue_timers(transaction)
        jobs = transaction.list_new_jobs()
        for job in jobs:
            if job.thread_id in transaction.woken_thread_ids:
                transaction.publish_after_commit(TaskCompleted(job.thread_id, job.epoch))
        return self._job_sink.before_commit(transaction, jobs)


def _is_outage(error: Exception) -> bool:
    if not isinstance(error, DBAPIError):
        return isinstance(error, TransactionTimeoutError)
    # Postgres's SQLSTATE class 54 is for data past one of its limits, which a retry cannot fix.
    if str(getattr(error.orig, "sqlstate", "")).startswith("54"):
        return False
    return error.connection_invalidated or isinstance(error, OperationalError)


def _log_outage(attempt: FailedAttempt) -> None:
    cause = getattr(attempt.error, "orig", None) or attempt.error
    log.warning("The database is unavailable; trying again: %s", format_error(cause))
