"""Copies the files of a linked chat message into the conversation's workspace."""

from contextlib import aclosing

from agents.core.chat_reader import ChatFile
from agents.core.entities import Thread
from agents.core.errors import UserFacingError
from agents.db.blobs import Blob
from agents.db.files import find_file
from agents.db.transaction import Transaction
from agents.runtime.run import Run
from agents.services.blobs import release_blobs_on_error, store_blob
from agents.services.files import add_upload, build_upload_path


async def save_chat_file(run: Run, file: ChatFile) -> str:
    """Return a line with the path, or the cause of a failure. An existing copy is kept."""
    path = build_upload_path(file.name)
    try:
        if not await run.database.read(find_file, run.thread.conversation_id, path):
            async with aclosing(file.iter_content()) as chunks:
                blob = await store_blob(run.database, chunks)
            async with release_blobs_on_error(run.database, [blob]):
                path = await run.write(_add_file, file.name, blob)
    except UserFacingError as error:
        return f"[{file.name} could not be read: {str(error).rstrip('.')}.]"
    return f"[Attached to the linked message: {path}]"


def _add_file(transaction: Transaction, thread: Thread, name: str, blob: Blob) -> str:
    return add_upload(transaction, thread.conversation_id, name, blob)
