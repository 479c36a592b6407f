"""The functions through which a project's own tools reach the conversation's files."""

import posixpath
from os import PathLike

from agents.core.entities import FILES_SOURCE, Exposure, Thread
from agents.core.errors import UserFacingError
from agents.db.blobs import Blob
from agents.db.files import list_files
from agents.db.transaction import Transaction
from agents.graph.file_writes import save_files
from agents.runtime.run import Run, current_run
from agents.sandbox.guest.workspace import is_storable_path
from agents.services.blobs import iter_blob
from agents.services.files import WORKSPACE_PATH, get_regular_file
from agents.services.provenance import add_exposure


async def read_workspace_file(path: str | PathLike[str]) -> bytes:
    """Return the content of `path`, which is under or relative to `/workspace`."""
    run = _get_run()
    blob = await run.write(_open_and_record_read, _resolve_path(path))
    return b"".join([chunk async for chunk in iter_blob(run.database, blob)])


async def write_workspace_file(path: str | PathLike[str], content: bytes | str) -> str:
    """Create or replace a file, and return its absolute path. A `str` is stored as UTF-8."""
    absolute_path = _resolve_path(path)
    data = content.encode(errors="replace") if isinstance(content, str) else bytes(memoryview(content))
    await save_files(_get_run(), {absolute_path: data})
    return absolute_path


async def list_workspace_files() -> list[str]:
    """Return the sorted absolute paths of the regular files under `/workspace`."""
    run = _get_run()
    files = await run.database.read(list_files, run.thread.conversation_id, WORKSPACE_PATH)
    return [path for path, file in files.items() if file.is_regular]


def _get_run() -> Run:
    if run := current_run.get(None):
        return run
    raise RuntimeError("Workspace files are available only in a tool that Sidethread is running.")


def _resolve_path(path: str | PathLike[str]) -> str:
    absolute_path = posixpath.normpath(posixpath.join(WORKSPACE_PATH, path))
    if not is_storable_path(absolute_path):
        raise UserFacingError(f"{str(path)!r} is not the path of a file under {WORKSPACE_PATH}/.")
    return absolute_path


def _open_and_record_read(transaction: Transaction, thread: Thread, path: str) -> Blob:
    """The tool can return any of the content to its model, whatever data flow it declares."""
    blob = get_regular_file(transaction, thread.conversation_id, path).blob
    add_exposure(thread, Exposure(private_sources=(FILES_SOURCE,), untrusted_source=FILES_SOURCE))
    return blob
