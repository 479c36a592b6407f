"""Queries on `allow_lists`, through which a worker applies the Slack side's settings instead of its own."""

from agents.api import Transaction
from bot.db.schema import allow_lists
from bot.slack.access_control import AccessPolicy

_SELECT = allow_lists.select()


def save_allow_lists(transaction: Transaction, policy: AccessPolicy) -> None:
    transaction.acquire_lock(allow_lists.name)
    transaction.execute(allow_lists.delete())
    transaction.insert_row(
        allow_lists, user_ids=sorted(policy.allowed_user_ids), channel_ids=sorted(policy.allowed_channel_ids)
    )


def find_access_policy(transaction: Transaction) -> AccessPolicy | None:
    """Return None if no Slack process has started with this database."""
    if (row := transaction.fetch_one(_SELECT)) is None:
        return None
    return AccessPolicy(
        allowed_user_ids=frozenset(row.user_ids), allowed_channel_ids=frozenset(row.channel_ids)
    )
