"""Queries on `checkpoints`."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from agents.db.schema import checkpoints
from agents.db.transaction import Transaction

_IN_THREAD = checkpoints.c.thread_id == bindparam("thread_id")
_SELECT = (
    select(checkpoints.c.namespace, checkpoints.c.channel, checkpoints.c.encoding, checkpoints.c.data)
    .where(_IN_THREAD)
    .order_by(checkpoints.c.seq)
)
_DELETE_CHANNEL = checkpoints.delete().where(
    _IN_THREAD,
    checkpoints.c.namespace == bindparam("namespace"),
    checkpoints.c.channel == bindparam("channel"),
)


class CheckpointRow(NamedTuple):
    namespace: str
    channel: str
    encoding: str
    data: bytes


def list_checkpoint_rows(transaction: Transaction, thread_id: str) -> list[CheckpointRow]:
    return [CheckpointRow(*row) for row in transaction.fetch_all(_SELECT, thread_id=thread_id)]


def delete_checkpoint_channels(
    transaction: Transaction, thread_id: str, keys: Sequence[tuple[str, str]]
) -> None:
    """Each of `keys` is a namespace and a channel."""
    transaction.execute_many(
        _DELETE_CHANNEL,
        [{"thread_id": thread_id, "namespace": namespace, "channel": channel} for namespace, channel in keys],
    )


def insert_checkpoint_rows(transaction: Transaction, thread_id: str, rows: Sequence[CheckpointRow]) -> None:
    transaction.insert_rows(checkpoints, [{"thread_id": thread_id, **row._asdict()} for row in rows])
