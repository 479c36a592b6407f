"""Queries on `file_owners`. A thread owns a file until somebody else's write changes its `modified_at`."""

from pathlib import PurePosixPath

from sqlalchemy import bindparam, func, select

from agents.core.entities import Thread
from agents.db.schema import file_owners, files
from agents.db.transaction import Transaction

_IN_CONVERSATION = files.c.conversation_id == bindparam("conversation_id")
_HAS_PATH = files.c.path == bindparam("path")
_IS_OWNED = (
    select(file_owners)
    .where(
        file_owners.c.thread_id == bindparam("thread_id"),
        file_owners.c.path == files.c.path,
        file_owners.c.modified_at == files.c.modified_at,
    )
    .exists()
)
_SELECT_MODIFIED_AT = select(files.c.modified_at).where(_IN_CONVERSATION, _HAS_PATH)


def find_unowned_file(transaction: Transaction, thread: Thread, root_path: str) -> str | None:
    """Return the path of a file that `thread` does not own: at, under or, like a zip, above `root_path`."""
    prefix = root_path.rstrip("/") + "/"
    is_parent = files.c.path.in_([str(parent) for parent in PurePosixPath(root_path).parents])
    in_subtree = _HAS_PATH | is_parent | (func.substr(files.c.path, 1, len(prefix)) == prefix)
    statement = select(files.c.path).where(_IN_CONVERSATION, in_subtree, ~_IS_OWNED).limit(1)
    path: str | None = transaction.fetch_scalar(
        statement, conversation_id=thread.conversation_id, thread_id=thread.id, path=root_path
    )
    return path


def insert_file_owner(transaction: Transaction, thread: Thread, path: str) -> None:
    """Do nothing if there is no file at `path`."""
    modified_at = transaction.fetch_scalar(
        _SELECT_MODIFIED_AT, conversation_id=thread.conversation_id, path=path
    )
    if modified_at is not None:
        transaction.insert_row(file_owners, thread_id=thread.id, path=path, modified_at=modified_at)
