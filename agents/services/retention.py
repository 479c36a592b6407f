"""Deletes the conversations that have been inactive for RETENTION_DAYS."""

import asyncio
import time
from contextlib import suppress

from agents.core.policy import RuntimePolicy
from agents.db.database import Database
from agents.db.threads import delete_conversation, is_conversation_active, list_conversation_ids_ended_before
from agents.db.transaction import Transaction
from agents.db.vacuum import get_required_idle_seconds, request_vacuum
from agents.services.blobs import delete_expired_blobs

_MAX_VACUUM_DELAY_SECONDS = 86_400


def get_retention_interval(policy: RuntimePolicy) -> float:
    """A tenth of the retention period, from an hour to a day: on SQLite, each run pauses writes."""
    return min(max((policy.retention_days or 0) * 86_400 / 10, 3600), 86_400)


async def apply_retention(database: Database) -> None:
    """Safe to run in every process at once."""
    if database.policy.retention_days is None:
        return
    cutoff = time.time() - database.policy.retention_days * 86_400
    for conversation_id in await database.read(list_conversation_ids_ended_before, cutoff):
        await database.write(_delete_if_inactive, conversation_id, cutoff)
    await delete_expired_blobs(database)
    with suppress(TimeoutError):  # a bot that is never idle must erase the text too
        async with asyncio.timeout(_MAX_VACUUM_DELAY_SECONDS):
            await database.wait_until_idle(await database.read(get_required_idle_seconds))
    await database.vacuum()


def _delete_if_inactive(transaction: Transaction, conversation_id: str, cutoff: float) -> None:
    transaction.acquire_lock(conversation_id)
    if not is_conversation_active(transaction, conversation_id, cutoff):
        delete_conversation(transaction, conversation_id)
        request_vacuum(transaction)
