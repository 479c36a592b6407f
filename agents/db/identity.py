"""Queries on `database_identity`, whose one row reveals that the database is a restored copy."""

from sqlalchemy import select, text

from agents.db.schema import database_identity
from agents.db.transaction import Transaction

_SELECT_FINGERPRINT = select(database_identity.c.fingerprint)
_SELECT_RESTORED_AT = select(database_identity.c.restored_at)
# Loading a dump gives the row another `xmin`, and copying a database gives it another OID.
_COMPUTE_POSTGRES_FINGERPRINT = text(
    "SELECT database_identity.xmin || ' ' || pg_database.oid FROM database_identity, pg_database"
    " WHERE datname = current_database()"
)


def find_stored_fingerprint(transaction: Transaction) -> str | None:
    """Return None before the first start."""
    fingerprint: str | None = transaction.fetch_scalar(_SELECT_FINGERPRINT)
    return fingerprint


def store_fingerprint(transaction: Transaction, fingerprint: str) -> None:
    if not transaction.execute(database_identity.update(), fingerprint=fingerprint):
        transaction.insert_row(database_identity, fingerprint=fingerprint, restored_at=0)


def compute_postgres_fingerprint(transaction: Transaction) -> str | None:
    fingerprint: str | None = transaction.fetch_scalar(_COMPUTE_POSTGRES_FINGERPRINT)
    return fingerprint


def store_postgres_fingerprint(transaction: Transaction) -> None:
    store_fingerprint(transaction, "")  # gives the row its new `xmin`
    store_fingerprint(transaction, compute_postgres_fingerprint(transaction) or "")


def get_restore_time(transaction: Transaction) -> float:
    """Return when the latest restore was detected, or 0."""
    return float(transaction.fetch_scalar(_SELECT_RESTORED_AT) or 0)


def store_restore_time(transaction: Transaction) -> None:
    transaction.execute(database_identity.update(), restored_at=transaction.now)
