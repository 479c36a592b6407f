"""Limits and deduplication for memories, which belong to one channel or DM. People see them as "notes"."""

from agents.core.entities import Memory, Thread
from agents.core.errors import LimitExceededError, NotFoundError
from agents.core.redaction import redact_secrets
from agents.db.memories import delete_memories, insert_memory, list_memories
from agents.db.transaction import Transaction
from agents.services.provenance import find_untrusted_source

MAX_MEMORY_COUNT = 80
MAX_MEMORY_LENGTH = 500


def save_memory(transaction: Transaction, thread: Thread, text: str, author_id: str) -> None:
    """Save a memory for the channel of `thread`, and show it there."""
    text = " ".join(redact_secrets(text).split())
    if not 0 < len(text) <= MAX_MEMORY_LENGTH:
        raise LimitExceededError(f"A note has 1 to {MAX_MEMORY_LENGTH} characters.")
    memories = list_memories(transaction, thread.channel_id)
    if any(memory.text == text for memory in memories):
        return
    if len(memories) >= MAX_MEMORY_COUNT:
        raise LimitExceededError(f"There are already {MAX_MEMORY_COUNT} notes here. Forget one first.")
    memory_id = insert_memory(transaction, thread.channel_id, text, author_id)
    transaction.add_outbox_event(
        thread.id, "memory", find_untrusted_source(thread, author_id), str(memory_id)
    )


def find_memory(transaction: Transaction, channel_id: str, memory_id: int) -> Memory | None:
    return next((memory for memory in list_memories(transaction, channel_id) if memory.id == memory_id), None)


def erase_and_show_memory(transaction: Transaction, thread: Thread, memory_id: int) -> None:
    """Post the memory's text in `thread`, so that a person can have it saved again."""
    if memory := find_memory(transaction, thread.channel_id, memory_id):
        transaction.add_outbox_event(thread.id, "memory_erased", memory.text)
    erase_memories(transaction, thread.channel_id, memory_id)


def erase_memories(transaction: Transaction, channel_id: str, memory_id: int | None) -> int:
    """Erase one memory or, with None, all of the channel's. Return the number erased."""
    memory_ids = [
        memory.id for memory in list_memories(transaction, channel_id) if memory_id in (None, memory.id)
    ]
    if memory_id is not None and not memory_ids:
        raise NotFoundError(f"There is no note {memory_id} here.")
    return delete_memories(transaction, memory_ids)
