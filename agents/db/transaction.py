"""One transaction: its statements, the threads that it changed, and the notifications to publish after it."""

import math
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Table, bindparam, func, select
from sqlalchemy.dialects import postgresql, sqlite

from agents.core.entities import OutboxEventKind, RunJob, Thread, TimerJob
from agents.core.errors import NotFoundError
from agents.core.notifications import Notification, OutboxEventAdded
from agents.core.policy import RuntimePolicy
from agents.core.redaction import redact_secrets
from agents.db.schema import outbox_events, threads

TIMER_HORIZON_SECONDS = 60

# Statements are built once, here and in the query modules: building one costs more than executing it.
_SELECT_THREAD = select(threads).where(threads.c.id == bindparam("thread_id"))
_UPDATE_THREAD = threads.update().where(threads.c.id == bindparam("thread_id"))
_ACQUIRE_LOCK = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("name"), 0)))
_LOCKED_THREAD = (
    select(threads.c.id, func.pg_advisory_xact_lock(func.hashtextextended(threads.c.conversation_id, 0)))
    .where(threads.c.id == bindparam("thread_id"))
    .subquery()
)
# The statement's snapshot predates its wait for the lock. FOR NO KEY UPDATE returns the latest row instead.
_LOCK_AND_SELECT_THREAD = (
    select(threads)
    .where(threads.c.id == select(_LOCKED_THREAD.c.id).scalar_subquery())
    .with_for_update(key_share=True)
)


def convert_to_row(entity: Any) -> dict[str, Any]:
    """Like `dataclasses.asdict`, without its deep copy."""
    return {name: getattr(entity, name) for name in entity.__dataclass_fields__}


class Transaction:
    def __init__(self, connection: Connection, policy: RuntimePolicy, *, is_write: bool) -> None:
        self.connection = connection
        self.policy = policy
        self.now = time.time()
        self.notifications: list[Notification] = []
        self.woken_thread_ids: set[str] = set()  # their runs are started through pub/sub
        self.commit_callbacks: list[Callable[[], object]] = []  # called in the transaction's thread
        self.timer_jobs: set[TimerJob] = set()
        self._existing_jobs: set[RunJob] = set()
        # SQLite has a single writer, and needs no locks.
        self._uses_locks = is_write and connection.dialect.name == "postgresql"
        self._loaded_threads: dict[str, tuple[Thread, dict[str, Any]]] = {}

    def fetch_all(self, statement: Executable, /, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(statement, parameters).all()

    def fetch_one(self, statement: Executable, /, **parameters: Any) -> Any:
        """Return the first row, or None."""
        return self.connection.execute(statement, parameters).first()

    def fetch_scalar(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.connection.execute(statement, parameters).scalar()

    def execute(self, statement: Executable, /, **parameters: Any) -> int:
        """Return the number of rows changed."""
        return self.connection.execute(statement, parameters).rowcount

    def execute_many(self, statement: Executable, parameter_sets: Sequence[dict[str, Any]]) -> None:
        if self._uses_locks:
            # Postgres would run a batch as a pipeline, in which a frozen process keeps its locks for ever.
            for parameters in parameter_sets:
                self.connection.execute(statement, parameters)
        elif parameter_sets:
            self.connection.execute(statement, parameter_sets)

    def insert_row(self, table: Table, /, **values: Any) -> bool:
        """Return False if a row with the same key exists."""
        return self.execute(_build_insert(table, self.connection.dialect.name), **values) == 1

    def insert_missing_rows(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        """Skip each of `rows` whose key exists."""
        self.execute_many(_build_insert(table, self.connection.dialect.name), rows)

    def insert_rows(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        """Insert `rows` with one round trip. Their generated keys ascend in the same order."""
        if rows:
            self.connection.execute(_build_batch_insert(table, self.connection.dialect.name), rows)

    def begin_savepoint(self) -> AbstractContextManager[object]:
        return self.connection.begin_nested()

    def acquire_lock(self, name: str) -> None:
        """Serialise the transactions that lock `name`."""
        if self._uses_locks:
            self.execute(_ACQUIRE_LOCK, name=name)

    def find_thread(self, thread_id: str) -> Thread | None:
        """Lock the thread's whole conversation. Changes to the result are saved with the transaction."""
        if thread_id not in self._loaded_threads:
            statement = _LOCK_AND_SELECT_THREAD if self._uses_locks else _SELECT_THREAD
            if (row := self.fetch_one(statement, thread_id=thread_id)) is None:
                return None
            stored_values = row._asdict()
            thread = Thread(**stored_values)
            self._loaded_threads[thread_id] = thread, stored_values
            if thread.needs_run:
                self._existing_jobs.add(RunJob(thread.pool, thread.epoch, thread.id))
        return self._loaded_threads[thread_id][0]

    def get_thread(self, thread_id: str) -> Thread:
        if (thread := self.find_thread(thread_id)) is None:
            raise NotFoundError("That conversation or task no longer exists.")
        return thread

    def insert_thread(self, thread: Thread) -> bool:
        """Return False if `thread.id` is taken."""
        stored_values = convert_to_row(thread)
        if is_inserted := self.insert_row(threads, **stored_values):
            self._loaded_threads[thread.id] = thread, stored_values
        return is_inserted

    def flush_threads(self) -> None:
        """Write the changed threads, so that a query sees them."""
        for thread, stored_values in self._loaded_threads.values():
            changes = {
                name: new for name, old in stored_values.items() if (new := getattr(thread, name)) != old
            }
            if changes:
                stored_values.update(changes)
                self.execute(_UPDATE_THREAD, thread_id=thread.id, **changes)

    def list_loaded_threads(self) -> list[Thread]:
        return [thread for thread, _ in self._loaded_threads.values()]

    def list_new_jobs(self) -> list[RunJob]:
        """Return a job for each thread that needs a run because of this transaction."""
        ready_threads = [thread for thread in self.list_loaded_threads() if thread.needs_run]
        jobs = [RunJob(thread.pool, thread.epoch, thread.id) for thread in ready_threads]
        return [job for job in jobs if job not in self._existing_jobs]

    def request_timer(self, due_at: float | None) -> None:
        """Enqueue a job for `due_at` if that is soon. `enqueue_upcoming_timers` finds the rest."""
        if due_at is not None and due_at <= self.now + TIMER_HORIZON_SECONDS:
            # Never a past second: its job may be running, and this one would be dropped as a duplicate.
            self.timer_jobs.add(TimerJob(max(math.ceil(due_at), math.floor(time.time()) + 1)))

    def add_outbox_event(
        self, thread_id: str, kind: OutboxEventKind, text: str = "", subject_id: str = ""
    ) -> None:
        self.insert_row(
            outbox_events,
            id=uuid.uuid4().hex,
            thread_id=thread_id,
            kind=kind,
            text=redact_secrets(text),
            subject_id=subject_id,
            created_at=self.now,
        )
        self.publish_after_commit(OutboxEventAdded(thread_id, kind))

    def publish_after_commit(self, notification: Notification) -> None:
        self.notifications.append(notification)


@cache
def _build_insert(table: Table, dialect_name: str) -> Executable:
    insert = postgresql.insert(table) if dialect_name == "postgresql" else sqlite.insert(table)
    return insert.on_conflict_do_nothing().inline().execution_options(preserve_rowcount=True)


@cache
def _build_batch_insert(table: Table, dialect_name: str) -> Executable:
    if dialect_name == "sqlite":
        return table.insert().inline()
    # With RETURNING, SQLAlchemy sends one statement and not a pipeline.
    return table.insert().returning(*table.primary_key, sort_by_parameter_order=True)
