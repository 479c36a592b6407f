"""Starts a trigger's firing for a message, a reaction or a webhook, within the trigger's rate limits."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from agents.core.entities import Thread
from agents.core.trigger_entities import FiringSpec
from agents.db.firings import count_firings, find_firing, update_firing
from agents.db.transaction import Transaction
from agents.services.firings import start_firing
from agents.services.provenance import record_user_urls

type SkipReason = Literal["duplicate", "rate_limited"]

# (max_count, window_seconds, window_name). The long window ends a loop that is too slow for the short one.
RATE_LIMITS = ((20, 600, "10 minutes"), (200, 86_400, "24 hours"))


def start_event_firing(
    transaction: Transaction, spec: FiringSpec, channel_id: str, conversation_id: str = ""
) -> Thread | SkipReason:
    """The caller adds the event to the returned conversation as context, so that it instructs nothing."""
    transaction.acquire_lock(f"trigger:{spec.name}")
    if find_firing(transaction, spec.id):
        return "duplicate"
    for max_count, window_seconds, window_name in RATE_LIMITS:
        if count_firings(transaction, spec.name, transaction.now - window_seconds) >= max_count:
            reason = (
                f"It has already run {max_count} times in {window_name}, so I am skipping events for now."
            )
            _report_rate_limit(transaction, spec, channel_id, reason)
            return "rate_limited"
    if (conversation := start_firing(transaction, spec, channel_id, conversation_id)) is None:
        return "duplicate"
    record_user_urls(transaction, conversation, spec.prompt)
    return conversation


def _report_rate_limit(transaction: Transaction, spec: FiringSpec, channel_id: str, reason: str) -> None:
    """Record one firing a day that is denied for `reason`. Its owner is told, as of any denial."""
    day = datetime.fromtimestamp(transaction.now, UTC).date()
    spec = replace(spec, id=f"rate_limit:{spec.name}:{spec.owner_id}:{day}")
    if start_firing(transaction, spec, channel_id) and (firing := find_firing(transaction, spec.id)):
        update_firing(transaction, firing, detail=reason)
