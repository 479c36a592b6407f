"""Queries on `home_visits`, which has the users whose App Home may be open."""

from sqlalchemy import bindparam, or_, select

from agents.api import Transaction
from bot.db.schema import home_visits

# Slack sends no event when a user leaves the tab, so it counts as open for a working day.
VISIT_LIFETIME_SECONDS = 8 * 3600

_HAS_USER_ID = home_visits.c.user_id == bindparam("user_id")
_IS_EXPIRED = home_visits.c.visited_at < bindparam("cutoff")
_DELETE_REPLACED = home_visits.delete().where(or_(_HAS_USER_ID, _IS_EXPIRED))
_SELECT_USER_IDS = select(home_visits.c.user_id).where(~_IS_EXPIRED)
_SELECT_VISIT_TIME = select(home_visits.c.visited_at).where(_HAS_USER_ID)


def record_home_visit(transaction: Transaction, user_id: str) -> None:
    transaction.execute(_DELETE_REPLACED, user_id=user_id, cutoff=transaction.now - VISIT_LIFETIME_SECONDS)
    transaction.insert_row(home_visits, user_id=user_id, visited_at=transaction.now)


def list_home_viewer_ids(transaction: Transaction) -> set[str]:
    rows = transaction.fetch_all(_SELECT_USER_IDS, cutoff=transaction.now - VISIT_LIFETIME_SECONDS)
    return {row.user_id for row in rows}


def find_home_visit_time(transaction: Transaction, user_id: str) -> float | None:
    visited_at: float | None = transaction.fetch_scalar(_SELECT_VISIT_TIME, user_id=user_id)
    return visited_at
