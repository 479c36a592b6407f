"""Detects at start that the database is a restored copy.

The database stores a fingerprint of its location, which no copy shares. After a false positive, people decide
their requests again and resume their schedules.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from agents.db.database import Database
from agents.db.identity import (
    compute_postgres_fingerprint,
    find_stored_fingerprint,
    store_fingerprint,
    store_postgres_fingerprint,
)
from agents.db.transaction import Transaction
from agents.services.restore import pause_restored_schedules, revoke_restored_approvals
from sidethread.settings import Settings
from sidethread.storage import DATABASE_FILE

log = logging.getLogger(__name__)

_MARKER_FILE = "identity"
_EXIT_TIMEOUT_SECONDS = 2


@asynccontextmanager
async def detect_restore(database: Database, settings: Settings) -> AsyncIterator[None]:
    """Enter this before anything reads a decision."""
    if settings.database_url:
        await database.write(_check_postgres_fingerprint)
        yield
        return
    actual_fingerprint = _compute_file_fingerprint(settings.data_dir)
    await database.write(_revoke_if_restored, actual_fingerprint)
    # At each start and exit, so that an earlier copy does not match even if it overwrites the same file.
    await database.write(_renew_file_fingerprint, settings.data_dir)
    yield
    with suppress(TimeoutError):  # the disk is full
        async with asyncio.timeout(_EXIT_TIMEOUT_SECONDS):
            await database.write(_renew_file_fingerprint, settings.data_dir)


def _revoke_if_restored(transaction: Transaction, actual_fingerprint: str | None) -> None:
    if find_stored_fingerprint(transaction) not in (None, actual_fingerprint):
        log.warning("The database is a restored or moved copy, so its approvals need new decisions")
        revoke_restored_approvals(transaction)
        pause_restored_schedules(transaction)


def _check_postgres_fingerprint(transaction: Transaction) -> None:
    transaction.acquire_lock("database identity")  # of concurrent starts, only the first finds a restore
    _revoke_if_restored(transaction, compute_postgres_fingerprint(transaction))
    store_postgres_fingerprint(transaction)


def _compute_file_fingerprint(data_directory: Path) -> str | None:
    """Inode numbers are reused, but no copy can set the marker's ctime."""
    with suppress(FileNotFoundError):
        marker_ctime = (data_directory / _MARKER_FILE).stat().st_ctime_ns
        return f"{(data_directory / DATABASE_FILE).stat().st_ino} {marker_ctime}"
    return None


def _renew_file_fingerprint(transaction: Transaction, data_directory: Path) -> None:
    (data_directory / _MARKER_FILE).touch()
    store_fingerprint(transaction, _compute_file_fingerprint(data_directory) or "")
