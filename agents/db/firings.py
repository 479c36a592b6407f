"""Queries on `firings`. The lock of a firing's conversation guards its row."""

from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam, func, select

from agents.core.trigger_entities import Firing, FiringStatus
from agents.db.transaction import Transaction, convert_to_row
from agents.db.trigger_schema import firings

_HAS_ID = firings.c.id == bindparam("firing_id")
_IS_RECENT = (firings.c.name == bindparam("trigger_name"), firings.c.created_at > bindparam("since"))
_SELECT_BY_ID = select(firings).where(_HAS_ID)
_SELECT_BY_STATUS = select(firings).where(
    firings.c.conversation_id == bindparam("conversation_id"), firings.c.status == bindparam("status")
)
_SELECT_BUDGET_DOLLARS = select(func.sum(firings.c.budget_dollars)).where(*_IS_RECENT)
_SELECT_COUNT = select(func.count()).select_from(firings).where(*_IS_RECENT)
_UPDATE_BY_ID = firings.update().where(_HAS_ID)
_ADD_COST = _UPDATE_BY_ID.values(
    dollars=firings.c.dollars + bindparam("cost"), budget_dollars=firings.c.budget_dollars + bindparam("cost")
)


def find_firing(transaction: Transaction, firing_id: str) -> Firing | None:
    row = transaction.fetch_one(_SELECT_BY_ID, firing_id=firing_id)
    return Firing(**row._asdict()) if row else None


def list_running_firings(transaction: Transaction, conversation_id: str) -> list[Firing]:
    return list_firings(transaction, conversation_id, "running")


def list_firings(transaction: Transaction, conversation_id: str, status: FiringStatus) -> list[Firing]:
    rows = transaction.fetch_all(_SELECT_BY_STATUS, conversation_id=conversation_id, status=status)
    return [Firing(**row._asdict()) for row in rows]


def count_firings(transaction: Transaction, name: str, since: float) -> int:
    return int(transaction.fetch_scalar(_SELECT_COUNT, trigger_name=name, since=since))


def insert_firing(transaction: Transaction, firing: Firing) -> bool:
    """Return False if `firing.id` is taken."""
    return transaction.insert_row(firings, **convert_to_row(firing))


def update_firing(transaction: Transaction, firing: Firing, **values: Any) -> Firing:
    transaction.execute(_UPDATE_BY_ID, firing_id=firing.id, **values)
    return replace(firing, **values)


def add_firing_cost(transaction: Transaction, firing_id: str, dollars: float) -> None:
    transaction.execute(_ADD_COST, firing_id=firing_id, cost=dollars)


def get_budget_dollars(transaction: Transaction, name: str, since: float) -> float:
    """Of the firings of the schedule or trigger `name` that started after `since`."""
    return float(transaction.fetch_scalar(_SELECT_BUDGET_DOLLARS, trigger_name=name, since=since) or 0)


def reset_budget_dollars(transaction: Transaction, name: str, since: float) -> None:
    transaction.execute(firings.update().where(*_IS_RECENT), trigger_name=name, since=since, budget_dollars=0)
