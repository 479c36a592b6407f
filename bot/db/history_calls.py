"""Queries on `history_calls`, a rate limit's sliding window that all processes share."""

from sqlalchemy import bindparam, select

from agents.api import Transaction
from bot.db.schema import history_calls

WINDOW_SECONDS = 60

_DELETE_EXPIRED = history_calls.delete().where(history_calls.c.called_at <= bindparam("cutoff"))
_SELECT_TIMES = (
    select(history_calls.c.called_at)
    .where(history_calls.c.method == bindparam("method"))
    .order_by(history_calls.c.called_at)
)


def reserve_history_call(transaction: Transaction, method: str, max_call_count: int) -> float:
    """Record a call and return 0 or, if the window has `max_call_count`, return the seconds to wait."""
    transaction.acquire_lock(history_calls.name)
    cutoff = transaction.now - WINDOW_SECONDS
    transaction.execute(_DELETE_EXPIRED, cutoff=cutoff)
    calls = transaction.fetch_all(_SELECT_TIMES, method=method)
    if len(calls) >= max_call_count:
        return float(calls[-max_call_count].called_at - cutoff)
    transaction.insert_row(history_calls, method=method, called_at=transaction.now)
    return 0
