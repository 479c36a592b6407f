"""Lets a new conversation continue earlier ones, whose messages it is given as context."""

from collections.abc import Collection, Sequence

from agents.core.entities import Thread
from agents.db.blobs import stage_blob
from agents.db.files import find_file, read_file
from agents.db.threads import list_threads
from agents.db.transaction import Transaction
from agents.db.uploads import insert_upload
from agents.services.files import MEGABYTE, write_blobs
from agents.services.provenance import add_exposure

MAX_COPIED_FILE_COUNT = 5
MAX_COPIED_BYTES = 10 * MEGABYTE


def inherit_exposure(transaction: Transaction, conversation: Thread, earlier_ids: Collection[str]) -> None:
    """The answers of `earlier_ids` can repeat anything that those conversations have read."""
    for earlier in list_threads(transaction, earlier_ids):
        add_exposure(conversation, earlier.exposure)


def copy_files(
    transaction: Transaction, conversation: Thread, sources: Sequence[tuple[str, str, str]]
) -> set[tuple[str, str]]:
    """Copy each `(conversation_id, path, message_id)` in order while the limits allow.

    Return the `(conversation_id, path)` of those that were copied.
    """
    copied: set[tuple[str, str]] = set()
    remaining_bytes = MAX_COPIED_BYTES
    for source_id, path, message_id in sources[:MAX_COPIED_FILE_COUNT]:
        file = find_file(transaction, source_id, path)
        if not (file and file.is_regular and file.blob.size_bytes <= remaining_bytes):
            continue
        if find_file(transaction, conversation.id, path) is None:
            blob = stage_blob(transaction, read_file(transaction, source_id, path) or b"")
            write_blobs(transaction, conversation.id, {path: blob})
            insert_upload(transaction, conversation.id, blob.id, message_id)
            remaining_bytes -= file.blob.size_bytes
            copied.add((source_id, path))
    return copied
