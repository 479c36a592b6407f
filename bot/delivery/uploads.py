"""Uploads a file and shares it in a thread, idempotently."""

import io
import json

import aiohttp

from agents.api import Blob, Database, call_with_retry, iter_blob
from bot.db.delivery_state import find_uploaded_file_id, insert_file_upload
from bot.delivery.sender import MessageSender
from bot.slack.client import SlackClient
from bot.slack.errors import (
    INITIAL_RETRY_DELAY_SECONDS,
    MAX_RETRY_DELAY_SECONDS,
    SlackCallError,
    retry_slack_call,
)
from bot.slack.types import MessageRef

_MAX_TRANSFER_ATTEMPTS = 5
_TRANSFER_TIMEOUT = aiohttp.ClientTimeout(total=600)
_TRANSFER_ERRORS = (aiohttp.ClientError, TimeoutError)
# Prefixes of the errors that concern the destination, and so never mean that the file is already shared.
_DESTINATION_ERRORS = (
    *("posting_to_channel_denied", "restricted_action", "not_in_channel"),
    *("channel_not_found", "invalid_channel", "is_archived"),
)


async def upload_file(
    database: Database,
    sender: MessageSender,
    *,
    idempotency_key: str,
    thread_id: str,
    destination: MessageRef,
    name: str,
    content: bytes | Blob,
    comment: str | None,
) -> None:
    """A file carries no metadata, but Slack shares a file id only once, so the id is stored first."""
    file_id = await database.read(find_uploaded_file_id, idempotency_key)
    may_be_shared = file_id is not None
    if file_id is None:
        new_file_id = await _transfer_content(database, sender.client, name, content)
        file_id = await database.write(insert_file_upload, idempotency_key, thread_id, new_file_id)

    async def attempt_share() -> None:
        nonlocal may_be_shared
        await sender.client.wait_for_rate_limit("files.completeUploadExternal")
        sender.check_leadership()
        try:
            await sender.client.call_once(
                "files.completeUploadExternal",
                files=json.dumps([{"id": file_id}]),
                channel_id=destination.channel_id,
                thread_ts=destination.ts or None,
                initial_comment=comment,
            )
        except SlackCallError as error:
            if may_be_shared and not error.is_retryable and not error.code.startswith(_DESTINATION_ERRORS):
                return  # Slack rejects a second share
            may_be_shared |= error.retry_strategy == "verify"
            raise

    await retry_slack_call(attempt_share)


async def _transfer_content(database: Database, client: SlackClient, name: str, content: bytes | Blob) -> str:
    """Return the id of a file that is uploaded but not shared."""
    size_bytes = content.size_bytes if isinstance(content, Blob) else len(content)

    async def attempt_transfer() -> str:
        upload = await client.call_with_retry("files.getUploadURLExternal", filename=name, length=size_bytes)
        async with client.session.post(
            upload["upload_url"],
            data=iter_blob(database, content) if isinstance(content, Blob) else io.BytesIO(content),
            headers={"Content-Length": str(size_bytes)},
            proxy=client.web_client.proxy,
            timeout=_TRANSFER_TIMEOUT,
            raise_for_status=True,
        ):
            return str(upload["file_id"])

    try:
        return await call_with_retry(
            attempt_transfer,
            is_retryable=lambda error: isinstance(error, _TRANSFER_ERRORS),
            initial_delay=INITIAL_RETRY_DELAY_SECONDS,
            max_delay=MAX_RETRY_DELAY_SECONDS,
            should_stop=lambda attempt: attempt.number >= _MAX_TRANSFER_ATTEMPTS,
        )
    except _TRANSFER_ERRORS as error:
        raise SlackCallError("upload_failed") from error
