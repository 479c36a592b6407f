"""Installs and upgrades PGQueuer's tables on Postgres."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from pgqueuer import Queries
from psycopg import AsyncConnection

from agents.cluster.postgres_driver import abort_after_timeout
from agents.db.jobs import QUEUE_SETTINGS


async def upgrade_queue_schema(connection_parameters: Mapping[str, Any], timeout: float) -> None:
    """Create whatever is missing. Unlike `install`, `upgrade` takes a lock, so concurrent starts are safe."""
    async with _open_queries(connection_parameters, timeout) as queries:
        await queries.upgrade()


async def is_queue_schema_current(connection_parameters: Mapping[str, Any], timeout: float) -> bool:
    async with _open_queries(connection_parameters, timeout) as queries:
        return not (await queries.missing_schema()).blocking


@asynccontextmanager
async def _open_queries(connection_parameters: Mapping[str, Any], timeout: float) -> AsyncIterator[Queries]:
    async with await AsyncConnection.connect(autocommit=True, **connection_parameters) as connection:
        with abort_after_timeout(connection.fileno(), timeout):
            # A frozen process must release the lock.
            await connection.execute("SET idle_session_timeout = '60s'")
            yield Queries.from_psycopg_connection(connection, QUEUE_SETTINGS)
