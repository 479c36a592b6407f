"""Statements on PGQueuer's table that share a transaction with a thread's state change. Postgres only."""

import time
import uuid
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import psycopg
from pgqueuer import DBSettings, Job, SyncQueries
from pgqueuer.domain.models import TableChangedEvent, utc_now
from pgqueuer.domain.schema.queue import dedupe_predicate
from pgqueuer.domain.settings import Durability
from pgqueuer.domain.types import Channel
from psycopg import RawCursor
from psycopg.rows import dict_row
from sqlalchemy.exc import DBAPIError

from agents.core.entities import RunJob, TimerJob, WorkerPool
from agents.db.transaction import Transaction


class QueueSettings(DBSettings):
    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """Ignore the environment, where PGQueuer would read names as common as `CHANNEL` and `DB_SCHEMA`."""
        return (sources["init_settings"],)


QUEUE_SETTINGS = QueueSettings(durability=Durability.balanced)  # the job log is not written to the WAL

_PICK_JOB = f"""
    INSERT INTO pgqueuer AS job (priority, entrypoint, payload, dedupe_key, status, queue_manager_id)
    VALUES (0, $1, $2, $3, 'picked', $4)
    ON CONFLICT (dedupe_key) WHERE {dedupe_predicate(QUEUE_SETTINGS)}
    DO UPDATE SET status = 'picked', queue_manager_id = $4, heartbeat = NOW()
    WHERE job.status = 'queued'
    RETURNING *
"""


def get_channel(pool: WorkerPool) -> str:
    """The NOTIFY channel of `pool`. PGQueuer's own has every pool poll at each insert and delete."""
    return f"sidethread_{pool}"


def build_wake_up_payload(channel: str) -> str:
    """The NOTIFY payload that makes a manager poll."""
    event = TableChangedEvent(
        channel=Channel(channel),
        sent_at=utc_now(),
        type="table_changed_event",
        operation="insert",
        table="pgqueuer",
    )
    return event.model_dump_json()


def get_job_delay(job: RunJob | TimerJob) -> timedelta:
    return timedelta(seconds=max(job.due_at - time.time(), 0) if isinstance(job, TimerJob) else 0)


def enqueue_jobs(transaction: Transaction, jobs: Collection[RunJob | TimerJob]) -> None:
    insert_jobs(transaction, jobs)
    for channel in {get_channel(job.pool) for job in jobs}:
        _TransactionDriver(transaction).fetch(
            "SELECT pg_notify($1, $2)", channel, build_wake_up_payload(channel)
        )


def insert_jobs(transaction: Transaction, jobs: Collection[RunJob | TimerJob]) -> None:
    """Skip a job that is already queued or running. No worker sees the others before its next poll."""
    if not jobs:
        return
    SyncQueries(_TransactionDriver(transaction), QUEUE_SETTINGS).enqueue(
        [job.pool for job in jobs],
        [job.key.encode() for job in jobs],
        [0] * len(jobs),
        execute_after=[get_job_delay(job) for job in jobs],
        dedupe_key=[job.key for job in jobs],
        on_conflict="skip",
    )


def pick_job(transaction: Transaction, job: RunJob, manager_id: uuid.UUID) -> Job | None:
    """Assign `job` to `manager_id`, inserting it if necessary. Return None if a worker already has it."""
    rows = _TransactionDriver(transaction).fetch(_PICK_JOB, job.pool, job.key.encode(), job.key, manager_id)
    return Job.model_validate(rows[0]) if rows else None


class _TransactionDriver:
    """PGQueuer's `SyncDriver` inside an open transaction. The stock driver requires autocommit."""

    def __init__(self, transaction: Transaction) -> None:
        self._connection = transaction.connection

    def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        connection: Any = self._connection.connection.driver_connection
        try:
            return RawCursor(connection, row_factory=dict_row).execute(query, args).fetchall()
        except psycopg.Error as error:
            # As SQLAlchemy does for its own statements, so that `Database` reconnects and retries.
            if connection.closed:
                self._connection.invalidate()
            raise DBAPIError.instance(
                None, None, error, psycopg.Error, connection_invalidated=connection.closed
            ) from error
