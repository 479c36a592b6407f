"""Reads `input_requests` as a log."""

from sqlalchemy import or_, select, tuple_

from agents.core.entities import InputRequest
from agents.db.schema import input_requests
from agents.db.transaction import Transaction

_PAGE_SIZE = 1000
_SORT_COLUMNS = (input_requests.c.created_at, input_requests.c.id)


def list_request_page(
    transaction: Transaction, since: float, previous: InputRequest | None
) -> list[InputRequest]:
    """Return the requests after `previous` that were created or decided at `since` or later, oldest first."""
    statement = select(input_requests).where(
        or_(input_requests.c.created_at >= since, input_requests.c.decided_at >= since)
    )
    if previous:
        statement = statement.where(tuple_(*_SORT_COLUMNS) > (previous.created_at, previous.id))
    rows = transaction.fetch_all(statement.order_by(*_SORT_COLUMNS).limit(_PAGE_SIZE))
    return [InputRequest(**row._asdict()) for row in rows]
