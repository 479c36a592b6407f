"""Detects a full disk, and refuses the writes that would fill it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg.errors import DiskFull
from sqlalchemy import Engine, text
from sqlalchemy.exc import OperationalError

from agents.core.errors import LimitExceededError
from agents.db.transaction import Transaction

RESERVED_BYTES = 16 * 1024 * 1024  # which files leave for messages, checkpoints and the WAL
MIN_FREE_BYTES = 4 * 1024 * 1024  # with less, the disk is reported as full
_SELECT_USED_BYTES = text(
    "SELECT (page_count - freelist_count) * page_size"
    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


class DiskFullError(LimitExceededError):
    def __init__(self) -> None:
        super().__init__("The server's disk does not have enough free space.")


def is_disk_full_error(error: Exception) -> bool:
    cause = getattr(error, "orig", None)
    return isinstance(cause, DiskFull) or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def get_database_path(sqlite_engine: Engine) -> Path:
    assert sqlite_engine.url.database
    return Path(sqlite_engine.url.database)


def get_free_bytes(sqlite_engine: Engine) -> int:
    return shutil.disk_usage(get_database_path(sqlite_engine).parent).free


def check_disk_space(transaction: Transaction, size_bytes: int) -> None:
    """Raise `DiskFullError` if SQLite cannot store `size_bytes` more. Postgres does not report its space."""
    engine = transaction.connection.engine
    if engine.dialect.name == "sqlite":
        # The used pages include those that are still only in the WAL, and exclude those that can be reused.
        final_size = transaction.fetch_scalar(_SELECT_USED_BYTES) + size_bytes
        growth_bytes = final_size - get_database_path(engine).stat().st_size
        if growth_bytes > max(get_free_bytes(engine) - RESERVED_BYTES, 0):
            raise DiskFullError


@contextmanager
def require_disk_space(transaction: Transaction, size_bytes: int) -> Iterator[None]:
    """Raise `DiskFullError` for a write that does not fit, which `Database` would retry for ever."""
    check_disk_space(transaction, size_bytes)
    try:
        yield
    except OperationalError as error:
        if isinstance(error.orig, DiskFull):
            raise DiskFullError from error
        raise
