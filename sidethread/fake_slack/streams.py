"""The `chat.startStream`, `chat.appendStream` and `chat.stopStream` methods."""

import time
from dataclasses import dataclass

from sidethread.fake_slack import block_schemas
from sidethread.fake_slack.block_validation import MAX_MARKDOWN_LENGTH, check_tables, validate_message
from sidethread.fake_slack.chat import ChatApi, raise_for_errors, validate_status
from sidethread.fake_slack.entities import ApiArguments, FakeApiError, Message
from sidethread.fake_slack.message_text import Json

STREAM_LIFETIME_SECONDS = 300
MAX_TASK_COUNT = 50


@dataclass
class Stream:
    message: Message
    mode: str | None


class StreamsApi:
    def __init__(self, chat: ChatApi) -> None:
        self.chat, self.slack = chat, chat.slack
        self._open_streams: dict[str, Stream] = {}

    def start_stream(self, args: ApiArguments) -> Json:
        channel = self.chat.get_destination_channel(args["channel"])
        for name in ("recipient_user_id", "recipient_team_id"):
            if channel.kind != "im" and not args.get(name):
                raise FakeApiError(f"missing_{name}", f"{name} is required outside a DM")
        recipient = self.slack.users.get(args.get("recipient_user_id", ""))
        if recipient and args.get("recipient_team_id", recipient.team) != recipient.team:
            raise FakeApiError("invalid_arguments", f"recipient_team_id must be {recipient.team}")
        if "metadata" in args:
            self.slack.violations.append("chat.startStream: metadata is only accepted by chat.stopStream")
        stream = Stream(self.chat.build_bot_message(channel, args["thread_ts"], "", []), _get_mode(args))
        message = stream.message
        message.set_content(*_build_appended_content(stream, args))
        message.streaming = True
        self._open_streams[message.ts] = stream
        if self.slack.agent_features and message.thread_ts:  # This creates a session with no title.
            self.slack.statuses[message.channel, message.thread_ts] = "processing"
        self.chat.emitter.add_message(message)
        return self.chat.build_message_response(message)

    def append_stream(self, args: ApiArguments) -> Json:
        stream = self._get_open_stream(args)
        if _get_mode(args) is None:
            raise FakeApiError("invalid_arguments", "markdown_text or chunks is required")
        stream.message.set_content(*_build_appended_content(stream, args))
        return {"channel": stream.message.channel, "ts": stream.message.ts}

    def stop_stream(self, args: ApiArguments) -> Json:
        stream = self._get_open_stream(args)
        message, status = stream.message, validate_status(args.get("session_status", "active"))
        text, blocks = _build_appended_content(stream, args)
        if footer := args.get("blocks", []):
            raise_for_errors(validate_message("", footer))
        message.metadata, warning = self.chat.parse_metadata(args)
        self._end_stream(message)
        if self.slack.agent_features and message.thread_ts:
            self.slack.statuses[message.channel, message.thread_ts] = status
        self.chat.emitter.edit_message(message, text, blocks + footer)
        return self.chat.build_message_response(message) | warning

    def end_streams(self, thread_ts: str | None = None) -> list[str]:
        """End every open stream, or only those in `thread_ts`, and return the `ts` of each."""
        ended_messages = [
            stream.message
            for stream in self._open_streams.values()
            if thread_ts in (None, stream.message.thread_ts)
        ]
        for message in ended_messages:
            self._end_stream(message)
        self.slack.notify_change()
        return [message.ts for message in ended_messages]

    def _end_stream(self, message: Message) -> None:
        message.streaming = False
        self._open_streams.pop(message.ts, None)

    def _get_open_stream(self, args: ApiArguments) -> Stream:
        message = self.chat.get_bot_message(args, "message_not_owned_by_app")
        if time.perf_counter() - message.posted_at > STREAM_LIFETIME_SECONDS:
            self._end_stream(message)
        if not message.streaming:
            raise FakeApiError("message_not_in_streaming_state")
        return self._open_streams[message.ts]


def _get_mode(args: ApiArguments) -> str | None:
    if "markdown_text" in args and "chunks" in args:
        raise FakeApiError("cannot_provide_both_markdown_text_and_chunks", "send markdown_text or chunks")
    return next((name for name in ("markdown_text", "chunks") if name in args), None)


def _build_appended_content(stream: Stream, args: ApiArguments) -> tuple[str, list[Json]]:
    """Return the text and blocks of `stream` with the content of `args` appended."""
    mode, chunks = _get_mode(args), args.get("chunks", [])
    if mode and stream.mode and mode != stream.mode:
        raise FakeApiError("streaming_mode_mismatch", f"the stream began with {stream.mode}, not {mode}")
    if mode == "markdown_text":
        chunks = [{"type": "markdown_text", "text": args["markdown_text"]}]
    raise_for_errors([f"invalid_arguments: {error}" for error in block_schemas.CHUNKS(chunks, mode or "")])
    blocks = list(stream.message.blocks)
    for chunk in chunks:
        _apply_chunk(chunk, blocks)
    text = "".join(block["text"] for block in blocks if block["type"] == "markdown")
    if len(text) > MAX_MARKDOWN_LENGTH:
        raise FakeApiError(
            "msg_too_long", f"the stream has {len(text)} characters; the limit is {MAX_MARKDOWN_LENGTH}"
        )
    if sum(block["type"] == "task_card" for block in blocks) > MAX_TASK_COUNT:
        raise FakeApiError("msg_too_long", f"the stream has more than {MAX_TASK_COUNT} tasks")
    raise_for_errors(list(check_tables(blocks)))
    stream.mode = stream.mode or mode
    return text, blocks


def _apply_chunk(chunk: Json, blocks: list[Json]) -> None:
    match chunk["type"]:
        case "markdown_text":
            previous_text = blocks.pop()["text"] if blocks and blocks[-1]["type"] == "markdown" else ""
            blocks.append({"type": "markdown", "text": previous_text + chunk["text"]})
        case "blocks":
            blocks.extend(chunk["blocks"])
        case "plan_update":
            _upsert_block(blocks, {"type": "plan", "block_id": "plan", "title": chunk["title"]})
        case "task_update":
            card = {"task_id": chunk["id"], "title": chunk["title"], "status": chunk["status"]}
            _upsert_block(blocks, {"type": "task_card", "block_id": f"task-{chunk['id']}", **card})


def _upsert_block(blocks: list[Json], new_block: Json) -> None:
    index = next(
        (i for i, block in enumerate(blocks) if block.get("block_id") == new_block["block_id"]), len(blocks)
    )
    blocks[index : index + 1] = [new_block]
