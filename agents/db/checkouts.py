"""Queries on `checkouts`."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from agents.db.schema import checkouts
from agents.db.transaction import Transaction, convert_to_row

_IN_THREAD = checkouts.c.thread_id == bindparam("thread_id")
_SELECT = select(checkouts).where(_IN_THREAD).order_by(checkouts.c.repository_name)
_DELETE = checkouts.delete().where(_IN_THREAD, checkouts.c.repository_name == bindparam("repository_name"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkout:
    """What any worker needs, beside the stored changes, to rebuild a thread's working copy."""

    thread_id: str
    repository_name: str
    base_commit: str
    base_branch: str  # the target of its pull request
    branch: str  # the only one that it pushes to
    pushed_commits: list[str]  # includes those whose push failed


def list_checkouts(transaction: Transaction, thread_id: str) -> list[Checkout]:
    return [Checkout(**row._asdict()) for row in transaction.fetch_all(_SELECT, thread_id=thread_id)]


def upsert_checkout(transaction: Transaction, checkout: Checkout) -> None:
    transaction.execute(_DELETE, thread_id=checkout.thread_id, repository_name=checkout.repository_name)
    transaction.insert_row(checkouts, **convert_to_row(checkout))
