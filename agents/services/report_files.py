"""Keeps the files that a task shares, to post them in its conversation too when the task reports."""

from pathlib import PurePosixPath

from agents.core.entities import Thread
from agents.db.files import delete_files, list_files
from agents.db.transaction import Transaction

MAX_REPORT_FILE_COUNT = 10
# Leaves space for the directory within the limit on a path's length.
_MAX_PATH_SUFFIX_LENGTH = 400


def get_report_file_path(task: Thread, path: str) -> str:
    """Return where the copy of `path` waits for the next report. Agents cannot reach it."""
    return f"{_get_report_directory(task)}/{path[-_MAX_PATH_SUFFIX_LENGTH:]}"


def enqueue_report_files(transaction: Transaction, task: Thread) -> None:
    """Call this before `task` completes, because the directory depends on its `completion_count`."""
    paths = _list_report_files(transaction, task)
    for path in paths[:MAX_REPORT_FILE_COUNT]:
        transaction.add_outbox_event(task.conversation_id, "file", PurePosixPath(path).name, subject_id=path)
    if omitted_paths := paths[MAX_REPORT_FILE_COUNT:]:
        delete_files(transaction, task.conversation_id, omitted_paths)
        text = f"Task {task.id} shared {len(paths)} files. The rest are in its own thread."
        transaction.add_outbox_event(task.conversation_id, "warning", text)


def discard_report_files(transaction: Transaction, task: Thread) -> None:
    delete_files(transaction, task.conversation_id, _list_report_files(transaction, task))


def _list_report_files(transaction: Transaction, task: Thread) -> list[str]:
    if not task.is_task:
        return []
    return list(list_files(transaction, task.conversation_id, _get_report_directory(task)))


def _get_report_directory(task: Thread) -> str:
    return f"outgoing:{task.id}:{task.completion_count}"
