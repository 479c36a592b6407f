"""A PGQueuer driver that waits out an outage and listens again.

With the stock driver, LISTEN is never renewed and three failed polls end the manager.
"""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

import psycopg
from pgqueuer.ports.driver import NotifyCallback
from psycopg import AsyncConnection, AsyncRawCursor, sql
from psycopg.rows import dict_row

from agents.core.redaction import format_error
from agents.core.retry import FailedAttempt, call_with_retry
from agents.core.task_supervisor import TaskSupervisor
from agents.db.connection_pool import abort_socket, duplicate_socket, get_transaction_timeout
from agents.db.jobs import build_wake_up_payload

log = logging.getLogger(__name__)

_RECONNECT_DELAY_SECONDS = 0.2

# Set around a query that takes expired leases. PGQueuer's query methods pass no options to the driver.
is_takeover_query: ContextVar[bool] = ContextVar("is_takeover_query", default=False)


async def connect_to_postgres(parameters: Mapping[str, Any], lease_seconds: float) -> AsyncConnection[Any]:
    """Open an autocommit connection that detects an unreachable server within half of `lease_seconds`."""
    timeouts = {"connect_timeout": 2, "tcp_user_timeout": round(lease_seconds * 500), "keepalives_idle": 10}
    return await AsyncConnection.connect(autocommit=True, **{**parameters, **timeouts})


def get_query_timeout(lease_seconds: float) -> float:
    """Short enough to reconnect, and to send a heartbeat, before the default lease expires."""
    return get_transaction_timeout(lease_seconds) / 2


def enforce_query_timeout(
    connection: AsyncConnection[Any], lease_seconds: float
) -> AbstractContextManager[None]:
    return abort_after_timeout(connection.fileno(), get_query_timeout(lease_seconds))


@contextmanager
def abort_after_timeout(file_descriptor: int, timeout: float) -> Iterator[None]:
    """Break the connection if it hangs. On a cancellation, psycopg would wait for the server again."""
    with duplicate_socket(file_descriptor) as connection_socket:
        timer = asyncio.get_running_loop().call_later(timeout, abort_socket, connection_socket)
        try:
            yield
        finally:
            timer.cancel()


class ReconnectingDriver:
    """Uses one connection for queries and one for LISTEN, since psycopg blocks queries while it listens."""

    def __init__(self, parameters: Mapping[str, Any], channels: list[str], lease_seconds: float) -> None:
        self.shutdown = asyncio.Event()
        self.is_available = True  # until a query fails
        self._parameters = parameters
        self._lease_seconds = lease_seconds
        self._callbacks: dict[str, list[NotifyCallback]] = {channel: [] for channel in channels}
        self._connection: AsyncConnection[Any] | None = None
        self._connection_lock = asyncio.Lock()
        self._supervisor = TaskSupervisor()
        self._available_since = self._last_reply_at = time.monotonic()

    async def __aenter__(self) -> Self:
        self._supervisor.spawn_task(self._receive_notifications())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._supervisor.cancel_tasks()
        if self._connection:
            await self._connection.close()

    def get_uptime(self) -> float:
        """Seconds for which Postgres has answered with no reconnect and no long pause."""
        return self._last_reply_at - self._available_since

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        """Retry until Postgres answers. After `shutdown`, return no rows instead."""
        async with self._connection_lock:
            return await call_with_retry(
                lambda: self._fetch_once(query, args),
                is_retryable=lambda error: isinstance(error, psycopg.Error),
                initial_delay=0.05,
                max_delay=_RECONNECT_DELAY_SECONDS,
                on_retry=self._close_connection,
            )

    async def execute(self, query: str, *args: object) -> str:
        await self.fetch(query, *args)
        return ""  # the status message, which PGQueuer does not read

    async def notify(self, channel: str, payload: str) -> None:
        await self.fetch("SELECT pg_notify($1, $2)", channel, payload)

    async def add_listener(self, channel: str, callback: NotifyCallback) -> None:
        self._callbacks[channel].append(callback)

    async def _close_connection(self, attempt: FailedAttempt) -> None:
        self.is_available = False
        if attempt.number == 1:
            log.warning("A query of the job queue failed; reconnecting: %s", format_error(attempt.error))
        if self._connection:
            await self._connection.close()
            self._connection = None

    async def _fetch_once(self, query: str, args: tuple[object, ...]) -> list[dict[str, object]]:
        if self.shutdown.is_set():
            return []
        if self._connection is None:
            self._connection = await connect_to_postgres(self._parameters, self._lease_seconds)
            # A pick is flushed by the claim that follows it, and any other lost write only repeats a job.
            with enforce_query_timeout(self._connection, self._lease_seconds):
                await self._connection.execute("SET synchronous_commit = off")
            self._available_since = self._last_reply_at = time.monotonic()
        if is_takeover_query.get() and self.get_uptime() < self._lease_seconds:
            return []  # an outage has delayed it, and has also delayed the heartbeats of live workers
        with enforce_query_timeout(self._connection, self._lease_seconds):
            cursor = await AsyncRawCursor(self._connection, row_factory=dict_row).execute(query, args or None)
        now = time.monotonic()
        # A server that stalls breaks no connection. A shorter pause cannot expire a live worker's lease.
        if now - self._last_reply_at > self._lease_seconds / 3:
            self._available_since = now
        self._last_reply_at = now
        self.is_available = True
        return await cursor.fetchall() if cursor.description else []

    async def _receive_notifications(self) -> None:
        while True:
            with suppress(psycopg.Error):
                async with await connect_to_postgres(self._parameters, self._lease_seconds) as connection:
                    await self._receive_on_connection(connection)
            await asyncio.sleep(_RECONNECT_DELAY_SECONDS)

    async def _receive_on_connection(self, connection: AsyncConnection[Any]) -> None:
        await self._listen_to_channels(connection)
        for channel in self._callbacks:
            self._call_listeners(channel, build_wake_up_payload(channel))  # for what was missed
        while True:
            async for notification in connection.notifies(timeout=get_query_timeout(self._lease_seconds)):
                self._call_listeners(notification.channel, notification.payload)
            await self._listen_to_channels(connection)  # as a ping: a hung connection looks like an idle one

    async def _listen_to_channels(self, connection: AsyncConnection[Any]) -> None:
        with enforce_query_timeout(connection, self._lease_seconds):
            for channel in self._callbacks:
                await connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))

    def _call_listeners(self, channel: str, payload: str) -> None:
        for callback in self._callbacks[channel]:
            callback(payload)
