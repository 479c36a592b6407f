"""The `files.*` methods, and the upload and download URLs."""

import asyncio
import html
import time
from urllib.parse import quote

from aiohttp import web

from sidethread.fake_slack import serializers
from sidethread.fake_slack.chat import ChatApi, parse_message_body
from sidethread.fake_slack.entities import ApiArguments, FakeApiError, File, Message
from sidethread.fake_slack.message_text import Json

# Slack shares an upload shortly after it responds, so a later message can appear first.
SHARE_DELAY_SECONDS = 0.05
SIGN_IN_PAGE = "<!DOCTYPE html><html><head><title>Slack</title></head><body>Sign in to Slack</body></html>"


class FilesApi:
    def __init__(self, chat: ChatApi) -> None:
        self.chat, self.slack = chat, chat.slack
        self._pending_uploads: dict[str, File] = {}

    def create_file(self, user: str, name: str, content: bytes, is_external: bool = False) -> File:
        file_id = self.slack.generate_id("F")
        base_url = f"{self.slack.external_url}/external" if is_external else f"{self.slack.url}/files-pri"
        return File(file_id, name, content, user, f"{base_url}/{file_id}/{quote(name, safe='')}")

    def get_info(self, args: ApiArguments) -> Json:
        self.slack.require_scope("files:read")
        if args["file"] not in self.slack.files:
            raise FakeApiError("file_not_found")
        file = self.slack.files[args["file"]]
        file.pending_poll_count = max(file.pending_poll_count - 1, 0)
        return {"file": serializers.serialize_file(file)}

    def get_canvas_content(self, args: ApiArguments) -> Json:
        self.slack.require_scope("canvases:read")
        file = self.slack.files.get(args["canvas_id"])
        if file is None or file.canvas_markdown is None:
            raise FakeApiError("canvas_not_found")
        return {"content": file.canvas_markdown}

    def get_upload_url(self, args: ApiArguments) -> Json:
        self.slack.require_scope("files:write")
        if args.get_number("length") < 1:
            raise FakeApiError("invalid_arguments", "an upload cannot be empty")
        file = self.create_file(self.slack.bot_user_id, args["filename"], b"")
        self._pending_uploads[file.id] = file
        return {"file_id": file.id, "upload_url": f"{self.slack.url}/upload/{file.id}"}

    async def receive_upload(self, request: web.Request) -> web.Response:
        file = self._pending_uploads.get(request.match_info["file"])
        if file is None:
            raise web.HTTPNotFound
        file.content = await request.read()
        return web.Response(text=f"OK - {len(file.content)}")

    def complete_upload(self, args: ApiArguments) -> Json:
        self.slack.require_scope("files:write")
        titles = {entry.get("id"): entry.get("title", "") for entry in args["files"]}
        if not all(
            file_id in self._pending_uploads and self._pending_uploads[file_id].content for file_id in titles
        ):
            raise FakeApiError("file_not_found")
        comment = ApiArguments(
            serializers.omit_empty(text=args.get("initial_comment"), blocks=args.get("blocks"))
        )
        text, blocks = parse_message_body(comment) if comment else ("", [])
        channel = self.slack.get_joined_channel(args["channel_id"]) if args.get("channel_id") else None
        message = channel and self.chat.build_bot_message(channel, args.get("thread_ts"), text, blocks)
        files = [self._pending_uploads.pop(file_id) for file_id in titles]
        for file in files:
            file.title = titles[file.id]
            self.slack.files[file.id] = file
        if message:
            message.files = files
            self.slack.spawn_task(self._share_after_delay(message))
        return {"files": [serializers.serialize_file(file) for file in files]}

    async def _share_after_delay(self, message: Message) -> None:
        await asyncio.sleep(SHARE_DELAY_SECONDS)
        message.ts, message.posted_at = self.slack.generate_ts(), time.perf_counter()
        self.chat.emitter.add_message(message)

    async def download_file(self, request: web.Request) -> web.Response:
        is_authenticated = request.headers.get("Authorization") == f"Bearer {self.slack.bot_token}"
        if self.slack.sign_in_page or not is_authenticated or "files:read" not in self.slack.scopes:
            return web.Response(text=SIGN_IN_PAGE, content_type="text/html")
        self.slack.require_scope("files:read")
        if self.slack.redirect_downloads:
            raise web.HTTPFound(f"{self.slack.external_url}/external/{request.match_info['file']}/file")
        return await self.serve_file(request)

    async def serve_file(self, request: web.Request) -> web.Response:
        file = self.slack.files.get(request.match_info["file"])
        if file is None:
            raise web.HTTPNotFound
        if request.query.get("format") == "vtt":
            return web.Response(text=_format_vtt(file.transcript_cues or []), content_type="text/vtt")
        is_canvas = file.canvas_markdown is not None
        content_type = "text/html" if is_canvas else serializers.guess_mimetype(file)
        return web.Response(body=file.content, content_type=content_type)


def _format_vtt(cues: list[str]) -> str:
    blocks = (
        f"{index:02}:00.000 --> {index:02}:59.000\n{html.escape(cue)}" for index, cue in enumerate(cues)
    )
    return "\n\n".join(["WEBVTT", *blocks]) + "\n"
