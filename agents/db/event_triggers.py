"""Queries on `event_triggers`, through which a process that does not load `agent.py` learns of them."""

from collections.abc import Iterable

from sqlalchemy import select

from agents.core.trigger_definitions import MessageTrigger, ReactionTrigger, Trigger, parse_trigger
from agents.db.transaction import Transaction
from agents.db.trigger_schema import event_triggers

_SELECT_DEFINITIONS = select(event_triggers.c.definition).order_by(event_triggers.c.position)


def list_event_triggers(transaction: Transaction) -> list[Trigger]:
    return [parse_trigger(row.definition) for row in transaction.fetch_all(_SELECT_DEFINITIONS)]


def replace_event_triggers(transaction: Transaction, triggers: Iterable[Trigger]) -> None:
    """Only those on Slack events are stored, so no webhook's secret is."""
    transaction.acquire_lock(event_triggers.name)
    transaction.execute(event_triggers.delete())
    for position, trigger in enumerate(triggers):
        if isinstance(trigger, MessageTrigger | ReactionTrigger):
            transaction.insert_row(event_triggers, position=position, definition=trigger.model_dump())
