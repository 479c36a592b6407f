"""Opens the database and Redis that the settings name, and brings the schema up to date."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
)
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Connection, Engine, inspect, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from agents.cluster.delivery_leader import AdvisoryLockLeader, SoleLeader
from agents.cluster.job_queue import InMemoryJobQueue, JobQueue
from agents.cluster.postgres_job_queue import PostgresJobQueue
from agents.cluster.pubsub import PubSub
from agents.cluster.queue_schema import is_queue_schema_current, upgrade_queue_schema
from agents.core.errors import ConfigurationError, UserFacingError
from agents.core.policy import RuntimePolicy
from agents.core.redaction import format_error
from agents.core.task_supervisor import TaskSupervisor
from agents.db.connection_pool import ConnectionPool, TransactionTimeoutError
from agents.db.database import Database, begin_transaction, create_postgres_engine, create_sqlite_engine
from agents.db.transaction import Transaction
from sidethread.settings import Settings

MIGRATIONS = Path(__file__).parent / "migrations"
DATABASE_FILE = "sidethread.db"
SCHEMA_TIMEOUT_SECONDS = 25
_WATCHDOG_INTERVAL_SECONDS = 0.5


class SchemaOutdatedError(ConfigurationError):
    """The database works, and the next start will create or upgrade its tables."""


@dataclass(frozen=True)
class Storage:
    database: Database
    job_queue: JobQueue
    pubsub: PubSub
    leader: SoleLeader | AdvisoryLockLeader


@asynccontextmanager
async def open_storage(settings: Settings, *, is_service: bool) -> AsyncIterator[Storage]:
    """Only with `is_service` does it lock `DATA_DIR` or change the schema."""
    policy = settings.policy
    async with AsyncExitStack() as stack:
        if is_service and not settings.database_url:
            stack.enter_context(_lock_data_directory(settings.data_dir))
        engine = open_engine(settings)
        await check_schema(engine, should_upgrade=is_service)
        pubsub = await stack.enter_async_context(_open_pubsub(settings.pubsub_url))
        job_queue: JobQueue
        leader: SoleLeader | AdvisoryLockLeader
        if settings.database_url:
            parameters = get_connection_parameters(engine)
            job_queue = PostgresJobQueue(policy, parameters)
            leader = AdvisoryLockLeader(parameters, policy.lease_seconds)
        else:
            job_queue = InMemoryJobQueue(policy)
            leader = SoleLeader()
        database = Database(engine, policy, pubsub.publish_notifications, job_queue)
        watchdog = await stack.enter_async_context(TaskSupervisor())  # outlives `close`, which can hang too
        watchdog.run_periodically(_WATCHDOG_INTERVAL_SECONDS, database.abort_hung_connections)
        stack.push_async_callback(asyncio.to_thread, database.close)
        yield Storage(database, job_queue, pubsub, leader)


def open_engine(settings: Settings) -> Engine:
    if not settings.database_url:
        return create_sqlite_engine(settings.data_dir / DATABASE_FILE)
    try:
        return create_postgres_engine(settings.database_url)
    except ArgumentError, ValueError:
        raise ConfigurationError(
            "DATABASE_URL is wrong: write it as postgresql://user:password@host:5432/name."
        ) from None


def check_data_exists(settings: Settings) -> None:
    """Opening a missing SQLite database would create an empty one."""
    if not settings.database_url and not (settings.data_dir / DATABASE_FILE).exists():
        raise UserFacingError(
            f"There is no data in {settings.data_dir}. Run this in the bot's folder, or set DATA_DIR."
        )


async def check_schema(engine: Engine, *, should_upgrade: bool) -> None:
    """Upgrade our tables and PGQueuer's or, without `should_upgrade`, raise `SchemaOutdatedError`."""
    try:
        is_current = await _is_own_schema_current(engine)
        if should_upgrade and not is_current:
            await asyncio.to_thread(_upgrade_own_schema, engine)  # with no timeout: it can copy large tables
            is_current = True
        if is_current and engine.dialect.name == "postgresql":
            parameters = get_connection_parameters(engine)
            if should_upgrade:
                await upgrade_queue_schema(parameters, SCHEMA_TIMEOUT_SECONDS)
            else:
                is_current = await is_queue_schema_current(parameters, SCHEMA_TIMEOUT_SECONDS)
    except (DBAPIError, psycopg.Error, TransactionTimeoutError) as error:
        setting = "DATA_DIR" if engine.dialect.name == "sqlite" else "DATABASE_URL"
        reason = " ".join(format_error(getattr(error, "orig", None) or error).split())
        raise ConfigurationError(f"The database cannot be opened. Check {setting}. {reason}") from None
    if not is_current:
        raise SchemaOutdatedError(
            "The database is not set up for this version. Start `sidethread run` once first."
        )


def get_connection_parameters(engine: Engine) -> dict[str, Any]:
    """Return psycopg's arguments for the connections that bypass SQLAlchemy."""
    _, parameters = engine.dialect.create_connect_args(engine.url)
    return {"connect_timeout": 5} | {name: value for name, value in parameters.items() if name != "context"}


def _open_pubsub(redis_url: str | None) -> AbstractAsyncContextManager[PubSub]:
    if redis_url:
        from agents.cluster.redis_pubsub import open_redis_pubsub  # slow to import

        return open_redis_pubsub(redis_url)
    pubsub = PubSub()
    pubsub.connected.set()
    return nullcontext(pubsub)


async def _is_own_schema_current(engine: Engine) -> bool:
    pool = ConnectionPool(engine)

    def check_version() -> bool:
        with closing(pool), pool.acquire_connection(SCHEMA_TIMEOUT_SECONDS) as connection:
            begin_transaction(connection, is_write=False)
            return _has_latest_version(connection)

    async def abort_hung_connection() -> None:
        pool.abort_hung_connections()

    async with TaskSupervisor() as watchdog:
        watchdog.run_periodically(_WATCHDOG_INTERVAL_SECONDS, abort_hung_connection)
        return await asyncio.to_thread(check_version)


def _upgrade_own_schema(engine: Engine) -> None:
    with engine.connect() as connection:
        begin_transaction(connection, is_write=True)
        # Concurrent starts are serialised, and the later ones find nothing to do.
        Transaction(connection, RuntimePolicy(), is_write=True).acquire_lock("migrations")
        if not _has_latest_version(connection):
            _run_migrations(connection)
            connection.commit()


def _has_latest_version(connection: Connection) -> bool:
    known_versions = sorted(path.name.split("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
    version = _get_schema_version(connection)
    if version is not None and version not in known_versions:
        raise ConfigurationError(
            f"The database is from a newer Sidethread (format {version}; this one knows up to "
            f"{known_versions[-1]}). Upgrade Sidethread, or restore a backup from before the upgrade."
        )
    return version == known_versions[-1]


def _get_schema_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("sidethread_version"):
        return None
    return connection.execute(text("SELECT version_num FROM sidethread_version")).scalar()


def _run_migrations(connection: Connection) -> None:
    from alembic import command  # only now, since most starts have nothing to migrate
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


@contextmanager
def _lock_data_directory(directory: Path) -> Iterator[None]:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lock").open("w")
    except OSError as error:
        raise ConfigurationError(f"DATA_DIR cannot be written to: {error.strerror}: {directory}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigurationError(
                f"Another Sidethread is using {directory}. Stop it, or give this one its own DATA_DIR. "
                "To share the work between processes, set DATABASE_URL and REDIS_URL."
            ) from None
        yield
