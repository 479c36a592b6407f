"""Queries on `inbound_events`, which stores and deduplicates acked messages."""

import sys
from typing import NamedTuple

from sqlalchemy import bindparam, select

from agents.api import Transaction
from bot.db.schema import inbound_events
from bot.slack.types import Json, MessageRef

DELETED_VERSION = sys.float_info.max  # later than any edit

# An UPDATE reserves the column names as parameter names.
_IS_MESSAGE = (
    inbound_events.c.channel_id == bindparam("message_channel_id"),
    inbound_events.c.ts == bindparam("message_ts"),
)
_IS_PENDING = inbound_events.c.pending_payload.is_not(None)
_SELECT_PENDING_IN_THREAD = (
    select(inbound_events.c.pending_payload, inbound_events.c.received_at)
    .where(
        inbound_events.c.channel_id == bindparam("channel_id"),
        inbound_events.c.thread_ts == bindparam("thread_ts"),
        _IS_PENDING,
    )
    .order_by(inbound_events.c.ts)
)
_SELECT_PENDING_ROOTS = (
    select(inbound_events.c.channel_id, inbound_events.c.thread_ts).where(_IS_PENDING).distinct()
)
_SELECT_EARLIER_PENDING = select(inbound_events.c.ts).where(
    inbound_events.c.channel_id == bindparam("channel_id"),
    inbound_events.c.ts < bindparam("ts"),
    inbound_events.c.received_at > bindparam("cutoff"),
    _IS_PENDING,
)
_SELECT_LATER_PENDING = select(inbound_events.c.pending_payload).where(
    inbound_events.c.channel_id == bindparam("channel_id"), inbound_events.c.ts > bindparam("ts"), _IS_PENDING
)
_MARK_PROCESSED = (
    inbound_events.update()
    .where(*_IS_MESSAGE, inbound_events.c.version == bindparam("message_version"), _IS_PENDING)
    .values(pending_payload=None)
)
_SELECT_STATE = select(inbound_events.c.pending_payload).where(*_IS_MESSAGE)
_UPDATE_OLDER_VERSION = inbound_events.update().where(
    *_IS_MESSAGE, inbound_events.c.version < bindparam("message_version")
)
_DELETE_PROCESSED = inbound_events.delete().where(
    inbound_events.c.received_at < bindparam("cutoff"), inbound_events.c.pending_payload.is_(None)
)


class InboundEvent(NamedTuple):
    payload: Json
    received_at: float


class EventState(NamedTuple):
    pending_payload: Json | None


def insert_inbound_event(transaction: Transaction, root: MessageRef, ts: str, payload: Json) -> None:
    """Do nothing if message `ts` is already stored."""
    transaction.insert_row(
        inbound_events,
        channel_id=root.channel_id,
        ts=ts,
        thread_ts=root.ts,
        received_at=transaction.now,
        pending_payload=payload,
    )


def store_event_version(
    transaction: Transaction, root: MessageRef, ts: str, payload: Json | None, version: float
) -> None:
    """Replace the payload of message `ts`, unless `version` or a later one is stored."""
    values = {"received_at": transaction.now, "pending_payload": payload, "version": version}
    if not transaction.insert_row(
        inbound_events, channel_id=root.channel_id, ts=ts, thread_ts=root.ts, **values
    ):
        transaction.execute(
            _UPDATE_OLDER_VERSION,
            message_channel_id=root.channel_id,
            message_ts=ts,
            message_version=version,
            **values,
        )


def find_event_state(transaction: Transaction, message: MessageRef) -> EventState | None:
    row = transaction.fetch_one(_SELECT_STATE, message_channel_id=message.channel_id, message_ts=message.ts)
    return EventState(*row) if row else None


def list_unprocessed_events(transaction: Transaction, root: MessageRef) -> list[InboundEvent]:
    """In the order in which they were sent."""
    rows = transaction.fetch_all(_SELECT_PENDING_IN_THREAD, channel_id=root.channel_id, thread_ts=root.ts)
    return [InboundEvent(*row) for row in rows]


def has_unprocessed_events(transaction: Transaction, root: MessageRef) -> bool:
    row = transaction.fetch_one(_SELECT_PENDING_IN_THREAD, channel_id=root.channel_id, thread_ts=root.ts)
    return row is not None


def has_earlier_unprocessed_event(transaction: Transaction, message: MessageRef, cutoff: float) -> bool:
    """In any thread of the channel of `message`, among the events received after `cutoff`."""
    row = transaction.fetch_one(
        _SELECT_EARLIER_PENDING, channel_id=message.channel_id, ts=message.ts, cutoff=cutoff
    )
    return row is not None


def list_later_unprocessed_payloads(transaction: Transaction, message: MessageRef) -> list[Json]:
    """In any thread of the channel of `message`."""
    return [row.pending_payload for row in transaction.fetch_all(_SELECT_LATER_PENDING, **message._asdict())]


def list_unprocessed_roots(transaction: Transaction) -> list[MessageRef]:
    """Return the root of each Slack thread that has an unprocessed event."""
    return [MessageRef(*row) for row in transaction.fetch_all(_SELECT_PENDING_ROOTS)]


def mark_event_processed(transaction: Transaction, message: MessageRef, version: float) -> bool:
    """Return False if it was already processed, or has been edited or deleted since `version`."""
    return bool(
        transaction.execute(
            _MARK_PROCESSED,
            message_channel_id=message.channel_id,
            message_ts=message.ts,
            message_version=version,
        )
    )


def delete_processed_events(transaction: Transaction, cutoff: float) -> None:
    """Delete those received before `cutoff`."""
    transaction.execute(_DELETE_PROCESSED, cutoff=cutoff)
