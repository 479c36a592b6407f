"""Queries on `memories`."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from agents.core.entities import Memory
from agents.db.schema import memories
from agents.db.transaction import Transaction

_SELECT = select(memories).where(memories.c.channel_id == bindparam("channel_id")).order_by(memories.c.id)
_INSERT = memories.insert().returning(memories.c.id)


def list_memories(transaction: Transaction, channel_id: str) -> list[Memory]:
    return [Memory(**row._asdict()) for row in transaction.fetch_all(_SELECT, channel_id=channel_id)]


def insert_memory(transaction: Transaction, channel_id: str, text: str, author_id: str) -> int:
    """Return the new memory's id."""
    memory_id: int = transaction.fetch_scalar(
        _INSERT, channel_id=channel_id, text=text, author_id=author_id, created_at=transaction.now
    )
    return memory_id


def delete_memories(transaction: Transaction, memory_ids: Collection[int]) -> int:
    return transaction.execute(memories.delete().where(memories.c.id.in_(memory_ids)))
