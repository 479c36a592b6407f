"""Queries on `uploads`. A file is an upload while it has the content that a person sent."""

from sqlalchemy import bindparam, func, select

from agents.db.files import match_subtree
from agents.db.schema import files, uploads
from agents.db.transaction import Transaction

_IN_CONVERSATION = uploads.c.conversation_id == bindparam("conversation_id")
_SELECT_COUNT = select(func.count()).select_from(uploads).where(_IN_CONVERSATION)
_SELECT_BLOB_IDS = select(uploads.c.blob_id).where(_IN_CONVERSATION)
_SELECT_PATHS = (
    select(files.c.path).join(uploads, uploads.c.blob_id == files.c.blob_id).where(_IN_CONVERSATION)
)
_SELECT_MESSAGE_PATHS = _SELECT_PATHS.where(uploads.c.message_id == bindparam("message_id"))


def insert_upload(transaction: Transaction, conversation_id: str, blob_id: str, message_id: str) -> None:
    transaction.insert_row(uploads, conversation_id=conversation_id, blob_id=blob_id, message_id=message_id)


def count_uploads(transaction: Transaction, conversation_id: str) -> int:
    """Include those that have since been changed or deleted."""
    return int(transaction.fetch_scalar(_SELECT_COUNT, conversation_id=conversation_id))


def list_upload_blob_ids(transaction: Transaction, conversation_id: str) -> list[str]:
    return [row.blob_id for row in transaction.fetch_all(_SELECT_BLOB_IDS, conversation_id=conversation_id)]


def find_uploaded_file(transaction: Transaction, conversation_id: str, root_path: str) -> str | None:
    """Return the path of an upload at or under `root_path`."""
    statement = _SELECT_PATHS.where(match_subtree(root_path)).limit(1)
    path: str | None = transaction.fetch_scalar(statement, conversation_id=conversation_id)
    return path


def list_upload_paths(transaction: Transaction, conversation_id: str, message_id: str) -> list[str]:
    """Return the paths of the uploads that came with the message `message_id`."""
    rows = transaction.fetch_all(
        _SELECT_MESSAGE_PATHS, conversation_id=conversation_id, message_id=message_id
    )
    return [row.path for row in rows]
