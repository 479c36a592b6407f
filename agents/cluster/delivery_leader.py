"""Elects the one process that posts to Slack, with a Postgres advisory lock.

A PGQueuer job with a concurrency limit of one cannot do this: its holder is never told of a takeover.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

import psycopg
from psycopg import AsyncConnection, AsyncCursor

from agents.cluster.postgres_driver import connect_to_postgres, enforce_query_timeout
from agents.core.redaction import format_error
from agents.core.task_supervisor import TaskSupervisor

log = logging.getLogger(__name__)

_TRY_LOCK = "SELECT pg_try_advisory_lock(hashtextextended('delivery leader of ' || current_schema(), 0))"
_RESIGNATION_CHANNEL = "sidethread_leader_resigned"


class DeliveryLeader(Protocol):
    @property
    def term(self) -> int | None:
        """Set while this process is certainly the leader, and different after each lapse."""


class SoleLeader:
    """On SQLite, the lock on `DATA_DIR` excludes every other process."""

    term: int | None = 1
    is_connected = True

    @asynccontextmanager
    async def run_election(self) -> AsyncIterator[DeliveryLeader]:
        try:
            yield self
        finally:
            self.term = None


class AdvisoryLockLeader:
    """A frozen leader's term expires by its own clock, and Postgres ends its idle session."""

    def __init__(self, connection_parameters: Mapping[str, Any], lease_seconds: float) -> None:
        self.is_connected = True  # until a query fails
        self._connection_parameters = connection_parameters
        self._lease_seconds = lease_seconds
        # A takeover costs this twice: the session's idle timeout, then the wait for the old term to expire.
        self._term_seconds = lease_seconds / 2
        self._poll_seconds = lease_seconds / 16
        self._terms = itertools.count(1)
        self._term: int | None = None
        self._expires_at = 0.0
        self._has_predecessor = False  # another process may still believe that it leads
        self._attempted = asyncio.Event()
        self._stop_requested = asyncio.Event()

    @property
    def term(self) -> int | None:
        return self._term if time.monotonic() < self._expires_at else None

    @asynccontextmanager
    async def run_election(self) -> AsyncIterator[DeliveryLeader]:
        async with TaskSupervisor() as supervisor:
            supervisor.spawn_task(self._compete_until_stopped())
            await self._attempted.wait()
            try:
                yield self
            finally:
                self._stop_requested.set()
                await supervisor.wait_for_tasks(1)  # without a database, the lock ends with the session

    async def _compete_until_stopped(self) -> None:
        while not self._stop_requested.is_set():
            try:
                connection = await connect_to_postgres(self._connection_parameters, self._lease_seconds)
                async with connection:
                    await self._compete_on_connection(connection)
            except psycopg.Error as error:
                if self.is_connected:
                    log.warning(
                        "The delivery leader's connection failed; reconnecting: %s", format_error(error)
                    )
                self.is_connected = False
                self._term = None
                self._has_predecessor = True
                await self._wait_for_next_poll()

    async def _compete_on_connection(self, connection: AsyncConnection[Any]) -> None:
        connection.add_notify_handler(self._on_resignation)
        await self._execute_query(
            connection, f"SET idle_session_timeout = {round(self._term_seconds * 1000)}"
        )
        await self._execute_query(connection, f"LISTEN {_RESIGNATION_CHANNEL}")
        self.is_connected = True
        locked_at: float | None = None
        while not self._stop_requested.is_set():
            sent_at = time.monotonic()
            if locked_at is not None:
                await self._execute_query(
                    connection, "SELECT 1"
                )  # the session, and so the lock, is still there
            elif await (await self._execute_query(connection, _TRY_LOCK)).fetchone() == (True,):
                locked_at = time.monotonic()
            else:
                self._has_predecessor = True
            if locked_at is not None and (
                not self._has_predecessor or sent_at - locked_at >= self._term_seconds
            ):
                self._term = self.term or next(self._terms)
                self._expires_at = sent_at + self._term_seconds
            await self._wait_for_next_poll()
        was_leader, self._term = self._term is not None, None
        if was_leader:
            await self._execute_query(
                connection, f"SELECT pg_advisory_unlock_all(); NOTIFY {_RESIGNATION_CHANNEL}"
            )

    async def _execute_query(self, connection: AsyncConnection[Any], query: str) -> AsyncCursor[Any]:
        with enforce_query_timeout(connection, self._lease_seconds):
            return await connection.execute(query)

    def _on_resignation(self, _: psycopg.Notify) -> None:
        self._has_predecessor = False

    async def _wait_for_next_poll(self) -> None:
        self._attempted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._poll_seconds):
                await self._stop_requested.wait()
