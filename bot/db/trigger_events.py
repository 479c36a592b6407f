"""Queries on `trigger_events`."""

from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import bindparam, select

from agents.api import FiringSpec, Transaction
from bot.db.schema import trigger_events
from bot.slack.types import Json

_SELECT_ALL = select(trigger_events)
_DELETE_BY_ID = trigger_events.delete().where(trigger_events.c.id == bindparam("event_id"))


class TriggerEvent(NamedTuple):
    spec: FiringSpec
    event: Json  # a message or a reaction
    requires_member: bool = False  # the message's author must be a full member

    @property
    def id(self) -> str:
        """Includes the owner, so that a reaction that is refused does not displace another person's."""
        return f"{self.spec.id}:{self.spec.owner_id}"


def insert_trigger_event(transaction: Transaction, item: TriggerEvent) -> None:
    transaction.insert_row(
        trigger_events,
        id=item.id,
        spec=asdict(item.spec),
        event=item.event,
        requires_member=item.requires_member,
    )


def list_trigger_events(transaction: Transaction) -> list[TriggerEvent]:
    return [
        TriggerEvent(FiringSpec(**row.spec), row.event, row.requires_member)
        for row in transaction.fetch_all(_SELECT_ALL)
    ]


def delete_trigger_event(transaction: Transaction, item: TriggerEvent) -> bool:
    """Return False if another process has."""
    return bool(transaction.execute(_DELETE_BY_ID, event_id=item.id))
