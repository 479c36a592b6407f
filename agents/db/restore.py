"""The queries that revoke the approvals in a restored database."""

from sqlalchemy import select

from agents.db.schema import input_requests, threads
from agents.db.transaction import Transaction


def revoke_unused_approvals(transaction: Transaction) -> None:
    """Give each approved call that has not started an unknown outcome."""
    update = input_requests.update().where(
        input_requests.c.status == "approved", ~input_requests.c.call_started
    )
    # Not every graph's own interrupt can be asked again, so its model is told instead of the person.
    transaction.execute(update.where(input_requests.c.interrupt_id != ""), kind="unknown", status="withdrawn")
    transaction.execute(update, call_started=True)


def list_thread_ids_with_auto_approvals(transaction: Transaction) -> list[str]:
    statement = select(threads.c.id).where(threads.c.auto_approved_tools != {})
    return [row.id for row in transaction.fetch_all(statement)]
