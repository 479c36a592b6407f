"""Fetches what a message carries: uploads, forwarded files, canvases and the transcripts of clips."""

import asyncio
import html
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import aiohttp

from agents.api import Blob, ChatFile, Database, NotFoundError, UpstreamError, UserFacingError, store_blob
from bot.slack.client import SlackClient
from bot.slack.downloads import iter_download, iter_file_content
from bot.slack.errors import SlackCallError
from bot.slack.types import Json

TRANSCRIPT_POLL_SECONDS = 2.0
MAX_TRANSCRIPT_POLL_COUNT = 15
MAX_QUOTED_TRANSCRIPT_LENGTH = 10_000
STOP_POLL_SECONDS = 0.1
_STOPPED_MESSAGE = "I was told to stop while it was downloading. Share it again if you need it"
_CANVAS_MODES = ("canvas", "quip", "docs")
_CLIP_SUBTYPES = ("slack_audio", "slack_video")
_NO_CONTENT = Blob("", 0)
_NO_ACCESS_MESSAGE = "it is deleted, or is only shared where I am not. Share it here"
_MESSAGE_BY_ERROR_CODE = dict.fromkeys(
    ("file_not_found", "file_deleted", "access_denied", "not_visible", "canvas_not_found"), _NO_ACCESS_MESSAGE
)
_VTT_CUE_TEXT = re.compile(r"-->.*\n((?:.+\n?)+)")


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    content: Blob = _NO_CONTENT
    error_message: str = ""  # if the download failed
    transcript: str = ""  # the content of a transcript that is short enough to quote
    speaker_id: str = ""
    message_ts: str = ""  # of the message that it came with


def list_files(message: Json) -> list[Json]:
    """Include the files of forwarded messages, unless an app sent `message`: an app can forge those."""
    shares = [] if "bot_id" in message or "app_id" in message else message.get("attachments") or []
    forwarded_files = [
        {"id": file["id"], "name": _get_file_name(file), "file_access": "check_file_info"}
        for share in shares
        if share.get("is_share") or share.get("is_msg_unfurl")
        for file in share.get("files") or ()
        if "id" in file
    ]
    return [file | {"message_ts": message["ts"]} for file in [*message.get("files", []), *forwarded_files]]


def quote_transcripts(attachments: list[Attachment], speaker_id: str) -> list[str]:
    """What a person says in their own clip is part of their message. Other clips are only files."""
    return [
        f"[Said in a clip, as Slack transcribed it:] {attachment.transcript}"
        for attachment in attachments
        if attachment.transcript and attachment.speaker_id == speaker_id
    ]


class AttachmentFetcher:
    def __init__(self, database: Database, client: SlackClient) -> None:
        self._database = database
        self._client = client

    async def fetch_attachments(
        self, files: list[Json], should_stop: Callable[[], Awaitable[bool]] | None = None
    ) -> list[Attachment]:
        """Once `should_stop` returns True, each file that is still incomplete gets an error."""
        async with asyncio.TaskGroup() as group:
            fetches = [
                group.create_task(_report_errors(_get_file_name(file), self._fetch_file(file)))
                for file in files
            ]
            if should_stop:
                await _cancel_on_stop(fetches, should_stop)
        return [
            replace(attachment, message_ts=file["message_ts"])
            for file, fetch in zip(files, fetches, strict=True)
            for attachment in ([_describe_stopped_file(file)] if fetch.cancelled() else fetch.result())
        ]

    def list_chat_files(self, message: Json) -> list[ChatFile]:
        """Omit forwarded files, which the channel's members may have no access to."""
        return [
            ChatFile(f"{file['id']}-{_get_file_name(file)}", partial(self._iter_uploaded_content, file))
            for file in message.get("files", ())
        ]

    async def _iter_uploaded_content(self, file: Json) -> AsyncGenerator[bytes]:
        with _convert_errors():
            file = await self._complete_file(file)
            if file.get("mode") in _CANVAS_MODES:
                raise UserFacingError("it is a canvas, which has its own permissions. Share it here")
            async with aclosing(iter_file_content(self._database, self._client, file)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _fetch_file(self, file: Json) -> list[Attachment]:
        file = await self._complete_file(file)
        name = _get_file_name(file)
        if file.get("mode") in _CANVAS_MODES:
            markdown = await self._fetch_canvas(file)
            return [Attachment(f"{file.get('title') or name}.md", await self._store_text(markdown))]
        async with aclosing(iter_file_content(self._database, self._client, file)) as chunks:
            attachments = [Attachment(name, await store_blob(self._database, chunks))]
        if file.get("subtype") in _CLIP_SUBTYPES or "vtt" in file:
            attachments += await _report_errors(f"what is said in {name}", self._fetch_transcript(file))
        return attachments

    async def _complete_file(self, file: Json) -> Json:
        """In Slack Connect, a message has only a file's id."""
        return await self._fetch_file_info(file) if file.get("file_access") == "check_file_info" else file

    async def _fetch_file_info(self, file: Json) -> Json:
        return dict((await self._client.call_with_retry("files.info", file=file["id"]))["file"])

    async def _fetch_canvas(self, file: Json) -> str:
        try:
            response = await self._client.call_with_retry("canvases.getContent", canvas_id=file["id"])
        except SlackCallError as error:
            if error.code == "missing_scope":
                raise UserFacingError("it is a canvas, and the app lacks the canvases:read scope") from None
            raise
        return str(response["content"])

    async def _fetch_transcript(self, file: Json) -> list[Attachment]:
        for _ in range(MAX_TRANSCRIPT_POLL_COUNT):
            if file.get("transcription", {}).get("status") != "processing":
                break
            await asyncio.sleep(TRANSCRIPT_POLL_SECONDS)
            file = await self._fetch_file_info(file)
        text = await self._read_transcript(file)
        if not text:
            raise NotFoundError(
                "Slack has no transcript of it yet. Generate one and share it again, or type it"
            )
        transcript = Attachment(
            f"{_get_file_name(file)}.transcript.txt",
            await self._store_text(text),
            transcript=text if len(text) <= MAX_QUOTED_TRANSCRIPT_LENGTH else "",
            speaker_id=file.get("user", "") if file.get("subtype") in _CLIP_SUBTYPES else "",
        )
        return [transcript]

    async def _read_transcript(self, file: Json) -> str:
        preview = file.get("transcription", {}).get("preview", {})
        if "vtt" not in file or (preview.get("content") and not preview.get("has_more")):
            text = str(preview.get("content", ""))
            return f"{text} [Slack gave only this start.]" if preview.get("has_more") else text
        vtt = b"".join([chunk async for chunk in iter_download(self._client, file["vtt"])])
        cues = _VTT_CUE_TEXT.findall(vtt.decode(errors="replace").replace("\r\n", "\n"))
        return "\n".join(html.unescape(re.sub(r"<[^<>]*>", "", cue)).strip() for cue in cues)

    async def _store_text(self, text: str) -> Blob:
        async def iter_content() -> AsyncIterator[bytes]:
            yield text.encode(errors="replace")

        return await store_blob(self._database, iter_content())


async def _cancel_on_stop(
    fetches: list[asyncio.Task[list[Attachment]]], should_stop: Callable[[], Awaitable[bool]]
) -> None:
    pending = set(fetches)
    while pending:
        _, pending = await asyncio.wait(pending, timeout=STOP_POLL_SECONDS)
        if pending and await should_stop():
            for fetch in pending:
                fetch.cancel()
            return


def _describe_stopped_file(file: Json) -> Attachment:
    return Attachment(_get_file_name(file), error_message=_STOPPED_MESSAGE)


async def _report_errors(name: str, fetch: Awaitable[list[Attachment]]) -> list[Attachment]:
    try:
        with _convert_errors():
            return await fetch
    except UserFacingError as error:
        return [Attachment(name, error_message=str(error))]


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except SlackCallError as error:
        raise UpstreamError(_MESSAGE_BY_ERROR_CODE.get(error.code, f"Slack answered {error.code}")) from None
    except aiohttp.ClientError, TimeoutError:
        raise UpstreamError("the download broke off") from None


def _get_file_name(file: Json) -> str:
    return str(file.get("name") or file.get("title") or "file")
