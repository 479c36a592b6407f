"""Saves text that is removed from a history as a file, which the agent can still search and read.

Messages are also saved as JSON, out of the agents' reach, so that one can be erased from the file later.
"""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple, cast

from langchain_core.messages import AIMessage, AnyMessage, messages_from_dict

from agents.core.errors import UserFacingError
from agents.db.files import list_files, read_file
from agents.graph.file_writes import save_files
from agents.graph.history.deletions import erase_messages
from agents.graph.history.edits import build_transcript
from agents.runtime.run import Run

ARCHIVE_PATH_KEY = "archive_path"  # in a summary's `additional_kwargs`

_JSON_PATH_PREFIX = "archive:"
_SAVED_FIELDS = ("id", "name", "tool_call_id", "tool_calls")


class Archive(NamedTuple):
    path: str
    error_message: str = ""

    def describe_location(self) -> str:
        """Return a sentence that tells the model where the text is."""
        if self.error_message:
            return f"It could not be saved as a file. {self.error_message}"
        return f"All of it is in {self.path}."


async def archive_text(run: Run, text: str) -> Archive:
    content = text.encode(errors="replace")
    path = _build_path(content)
    return await _save_archive(run, path, {path: content})


async def archive_messages(run: Run, messages: Sequence[AnyMessage]) -> Archive:
    transcript = _encode_transcript(messages)
    path = _build_path(transcript)
    return await _save_archive(
        run, path, {path: transcript, _JSON_PATH_PREFIX + path: _encode_json(messages)}
    )


async def load_summarized_messages(run: Run, summary: AnyMessage) -> list[AnyMessage]:
    """Return the messages that `summary` replaced, with those of the summaries before it."""
    messages = [summary]
    while messages and (path := messages[0].additional_kwargs.get(ARCHIVE_PATH_KEY)):
        messages[:1] = await _load_messages(run, _JSON_PATH_PREFIX + path)
    return messages


async def erase_archived_messages(run: Run, deleted_ids: set[str]) -> None:
    for json_path in await run.database.read(list_files, run.thread.conversation_id, _JSON_PATH_PREFIX):
        messages = await _load_messages(run, json_path)
        if (erased := erase_messages(messages, deleted_ids)) is not messages:
            path = json_path.removeprefix(_JSON_PATH_PREFIX)
            await save_files(run, {path: _encode_transcript(erased), json_path: _encode_json(erased)})


async def _save_archive(run: Run, path: str, contents: dict[str, bytes]) -> Archive:
    try:
        await save_files(run, contents)
    except UserFacingError as error:
        return Archive(path, str(error))
    return Archive(path)


async def _load_messages(run: Run, json_path: str) -> list[AnyMessage]:
    content = await run.database.read(read_file, run.thread.conversation_id, json_path) or b"[]"
    return cast(list[AnyMessage], await asyncio.to_thread(lambda: messages_from_dict(json.loads(content))))


def _build_path(content: bytes) -> str:
    return f"/conversation_history/{hashlib.sha256(content).hexdigest()[:16]}.md"


def _encode_transcript(messages: Sequence[AnyMessage]) -> bytes:
    return build_transcript(messages).encode(errors="replace")


def _encode_json(messages: Sequence[AnyMessage]) -> bytes:
    """Without media, and without a provider's own data."""
    records = []
    for message in messages:
        metadata = {} if isinstance(message, AIMessage) else message.additional_kwargs
        fields = {name: getattr(message, name) for name in _SAVED_FIELDS if hasattr(message, name)}
        data = fields | {"content": str(message.text), "additional_kwargs": metadata}
        records.append({"type": message.type, "data": data})
    return json.dumps(records, default=str).encode()
