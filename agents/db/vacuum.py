"""Erases deleted rows from SQLite's files.

`PRAGMA secure_delete` is not sufficient: it misses the copies that rebalancing leaves inside pages.
"""

import logging
from pathlib import Path

from sqlalchemy import Connection

from agents.db.disk_space import RESERVED_BYTES, get_database_path, get_free_bytes
from agents.db.transaction import Transaction

log = logging.getLogger(__name__)

MAX_UNNOTICED_BYTES = 100 * 2**20  # a vacuum of this size ends within Slack's 3 s for an ack
IDLE_SECONDS_PER_GIGABYTE = 900
MAX_IDLE_SECONDS = 3600


def get_required_idle_seconds(transaction: Transaction) -> float:
    """Return for how long the bot must have been idle before a vacuum, which makes every write wait."""
    connection = transaction.connection
    if connection.dialect.name != "sqlite" or not _is_vacuum_requested(connection):
        return 0
    size_bytes = get_database_path(connection.engine).stat().st_size
    return min(max(size_bytes - MAX_UNNOTICED_BYTES, 0) / 2**30 * IDLE_SECONDS_PER_GIGABYTE, MAX_IDLE_SECONDS)


def request_vacuum(transaction: Transaction) -> None:
    """The flag commits with the deletion, so a crash cannot lose it. Postgres has its autovacuum."""
    if transaction.connection.dialect.name == "sqlite":
        transaction.connection.exec_driver_sql("PRAGMA user_version = 1")


def vacuum_if_requested(connection: Connection) -> None:
    """`connection` must be SQLite's only writer, outside a transaction."""
    if _is_vacuum_requested(connection):
        # VACUUM writes one copy to a temporary file, and another to the WAL.
        required_bytes = 2 * get_database_path(connection.engine).stat().st_size + RESERVED_BYTES
        if required_bytes > get_free_bytes(connection.engine):
            log.warning("Erasing deleted rows needs %d MB of free disk space", required_bytes >> 20)
            return
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA user_version = 0")
    # Unconditional, because a long read, such as a backup, may have prevented the previous one.
    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def has_unerased_pages(transaction: Transaction) -> bool:
    """Call this after a vacuum. It is skipped on a full disk, and a long read keeps the WAL from the file."""
    connection = transaction.connection
    if connection.dialect.name != "sqlite":
        return False
    database_path = get_database_path(connection.engine)
    # A vacuum writes the whole database to the WAL. A running bot adds only a few pages after the truncation.
    is_wal_full = Path(f"{database_path}-wal").stat().st_size >= _get_database_bytes(connection)
    return is_wal_full or _is_vacuum_requested(connection)


def _get_database_bytes(connection: Connection) -> int:
    statement = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(connection.exec_driver_sql(statement).scalar_one())


def _is_vacuum_requested(connection: Connection) -> bool:
    return bool(connection.exec_driver_sql("PRAGMA user_version").scalar())
