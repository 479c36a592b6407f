"""The `chat.*`, `reactions.*` and `agents.sessions.*` methods."""

import re

from sidethread.fake_slack import serializers
from sidethread.fake_slack.block_errors import build_error_fields, reject_unsupported_blocks
from sidethread.fake_slack.block_validation import MAX_TEXT_LENGTH, Surface, validate_message
from sidethread.fake_slack.entities import ApiArguments, Channel, FakeApiError, Message
from sidethread.fake_slack.message_events import MessageEventEmitter
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace

TRUNCATED_TEXT_LENGTH = 40_000
STATUSES = ("processing", "active", "suspended", "closed")
MAX_TITLE_LENGTH = 200


def raise_for_errors(errors: list[str]) -> None:
    """Raise `FakeApiError` with the first error's code, unless `errors` is empty."""
    if errors:
        reasons = [error.partition(": ")[2] for error in errors]
        raise FakeApiError(errors[0].partition(":")[0], "; ".join(reasons), **build_error_fields(reasons))


def parse_message_body(args: ApiArguments, surface: Surface = "message") -> tuple[str, list[Json]]:
    """Validate and return the text and blocks in `args`."""
    text, blocks = args.get("text", ""), args.get("blocks", [])
    if "markdown_text" in args:
        if text or blocks:
            raise FakeApiError(
                "markdown_text_conflict", "markdown_text cannot be combined with text or blocks"
            )
        blocks = [{"type": "markdown", "text": args["markdown_text"]}]
        raise_for_errors(validate_message("", blocks, surface))
        return args["markdown_text"], blocks
    if text or blocks or not args.get("attachments"):
        raise_for_errors(validate_message(text, blocks, surface))
    return text, blocks


def validate_status(status: str) -> str:
    if status not in STATUSES:
        raise FakeApiError("invalid_status", f"status is {status!r}; expected one of {', '.join(STATUSES)}")
    return status


class ChatApi:
    def __init__(self, slack: Workspace, emitter: MessageEventEmitter) -> None:
        self.slack, self.emitter = slack, emitter

    def post_message(self, args: ApiArguments) -> Json:
        channel = self.get_destination_channel(args["channel"])
        if args.get_bool("unfurl_links", True) or args.get_bool("unfurl_media", True):
            self.slack.violations.append("chat.postMessage: unfurl_links and unfurl_media must both be false")
        metadata, warning = self.parse_metadata(args)
        for text, blocks in self._split_body(args):
            reject_unsupported_blocks(self.slack, blocks)
            message = self.build_bot_message(channel, args.get("thread_ts"), text, blocks)
            message.metadata, message.attachments = metadata, args.get("attachments", [])
            message.broadcast = bool(message.thread_ts) and args.get_bool("reply_broadcast")
            self.emitter.add_message(message)
        return self.build_message_response(message) | warning

    def _split_body(self, args: ApiArguments) -> list[tuple[str, list[Json]]]:
        """Slack accepts text over `MAX_TEXT_LENGTH` in a new message, but splits or truncates it."""
        text = args.get("text")
        if not isinstance(text, str) or len(text) <= MAX_TEXT_LENGTH:
            return [parse_message_body(args)]
        self.slack.violations.append(f"chat.postMessage: {validate_message(text)[0]}")
        _, blocks = parse_message_body(ApiArguments(args, text=text[:MAX_TEXT_LENGTH]))
        text = text[:TRUNCATED_TEXT_LENGTH]
        if blocks:
            return [(text, blocks)]
        return [(text[start : start + MAX_TEXT_LENGTH], []) for start in range(0, len(text), MAX_TEXT_LENGTH)]

    def update_message(self, args: ApiArguments) -> Json:
        message = self.get_bot_message(args, "cant_update_message")
        if message.streaming:
            raise FakeApiError("streaming_state_conflict")
        text, blocks = parse_message_body(args, "update")
        reject_unsupported_blocks(self.slack, blocks)
        if blocks and _has_rich_text(message.blocks) and not _has_rich_text(blocks):
            raise FakeApiError("block_mismatch")
        metadata, warning = self.parse_metadata(args)
        message.metadata = metadata or message.metadata
        message.attachments = args.get("attachments", message.attachments)
        self.emitter.edit_message(message, text, blocks)
        return self.build_message_response(message) | {"text": text} | warning

    def delete_message(self, args: ApiArguments) -> Json:
        message = self.get_bot_message(args, "cant_delete_message")
        self.emitter.delete_message(message)
        return {"channel": message.channel, "ts": message.ts}

    def post_ephemeral(self, args: ApiArguments) -> Json:
        channel = self.get_destination_channel(args["channel"])
        if not self.slack.is_member(args["user"], channel):
            raise FakeApiError("user_not_in_channel")
        message = self.build_bot_message(channel, args.get("thread_ts"), *parse_message_body(args))
        message.recipient = args["user"]
        # Sent to a thread that has no replies yet, it is accepted and never shown.
        if not args.get("thread_ts") or channel.threads.get(message.thread_ts or ""):
            self.slack.ephemerals.append(message)
        return {"message_ts": message.ts}

    def get_permalink(self, args: ApiArguments) -> Json:
        message = self.slack.get_message(args["channel"], args["message_ts"])
        link = f"{self.slack.url}/archives/{message.channel}/p{message.ts.replace('.', '')}"
        if message.thread_ts:
            link += f"?thread_ts={message.thread_ts}&cid={message.channel}"
        return {"channel": message.channel, "permalink": link}

    def add_reaction(self, args: ApiArguments) -> Json:
        reactions, name = self._get_reactions(args), args["name"]
        if not re.fullmatch(r"[a-z0-9_+'-]+(::skin-tone-[2-6])?", name):
            raise FakeApiError("invalid_name", f"{name!r} is not an emoji's name")
        if name in reactions:
            raise FakeApiError("already_reacted")
        reactions.append(name)
        return {}

    def remove_reaction(self, args: ApiArguments) -> Json:
        reactions = self._get_reactions(args)
        if args["name"] not in reactions:
            raise FakeApiError("no_reaction")
        reactions.remove(args["name"])
        return {}

    def _get_reactions(self, args: ApiArguments) -> list[str]:
        self.slack.require_scope("reactions:write")
        return self.slack.get_message(args["channel"], args["timestamp"]).reactions

    def set_status(self, args: ApiArguments) -> Json:
        session_key, status = self._parse_session_arguments(args), validate_status(args["status"])
        if session_key not in self.slack.statuses and "title" in args:
            self.slack.session_titles[session_key] = args["title"]
        self.slack.statuses[session_key] = status
        title = serializers.omit_empty(title=self.slack.session_titles.get(session_key))
        response = {"status": status, "agent_status": status, **title}
        if "agent_session_stopped" not in self.slack.events:
            return response | _build_warning("missing_agent_session_stopped_event_subscription")
        return response

    def rename_session(self, args: ApiArguments) -> Json:
        session_key = self._parse_session_arguments(args)
        if session_key not in self.slack.statuses:
            raise FakeApiError("session_not_found")
        self.slack.session_titles[session_key] = args["title"]
        return {"title": args["title"]}

    def _parse_session_arguments(self, args: ApiArguments) -> tuple[str, str]:
        """Return the session's channel id and `thread_ts`."""
        self.slack.require_scope("chat:write")
        if not self.slack.agent_features:
            raise FakeApiError("feature_disabled")
        channel = self.slack.get_visible_channel(args["channel_id"])
        if not channel.has_bot:
            raise FakeApiError("not_authorized")
        if not args.get("thread_ts"):
            raise FakeApiError("thread_ts_required", "thread_ts is missing")
        if "title" in args and not 0 < len(args["title"]) <= MAX_TITLE_LENGTH:
            raise FakeApiError("invalid_arguments", f"title must have 1 to {MAX_TITLE_LENGTH} characters")
        return channel.id, args["thread_ts"]

    # Shared with streams, uploads and response URLs

    def get_destination_channel(self, target: str) -> Channel:
        self.slack.require_scope("chat:write")
        return self.slack.get_joined_channel(
            self.slack.open_dm(target) if target in self.slack.users else target
        )

    def get_bot_message(self, args: ApiArguments, error: str) -> Message:
        self.slack.require_scope("chat:write")
        message = self.slack.get_message(args["channel"], args["ts"])
        if message.user != self.slack.bot_user_id:
            raise FakeApiError(error)
        return message

    def build_bot_message(
        self, channel: Channel, thread_ts: object, text: str, blocks: list[Json]
    ) -> Message:
        """Build a message from the bot. If the root of `thread_ts` is deleted, the message is top-level."""
        if not isinstance(thread_ts, str | None):
            raise FakeApiError("invalid_thread_ts", "thread_ts must be a string")
        root = channel.by_ts.get(thread_ts or "")
        if root and root.thread_ts:
            self.slack.violations.append(f"thread_ts {thread_ts} is a reply, and threads do not nest")
            root = channel.by_ts[root.thread_ts]
        root_ts = root.ts if root and not root.deleted else None
        return Message(channel.id, self.slack.generate_ts(), self.slack.bot_user_id, text, root_ts, blocks)

    def parse_metadata(self, args: ApiArguments) -> tuple[Json | None, Json]:
        """Return the metadata to store, and the warning to add to the response if it is invalid."""
        match args.get("metadata"):
            case None:
                return None, {}
            case {"event_type": str(event_type), "event_payload": dict()} if re.fullmatch(
                r"[A-Za-z0-9_-]+", event_type
            ):
                return args["metadata"], {}
        self.slack.violations.append(f"invalid_metadata_schema: Slack drops {args['metadata']!r}")
        return None, _build_warning("invalid_metadata_schema")

    def build_message_response(self, message: Message) -> Json:
        return {
            "channel": message.channel,
            "ts": message.ts,
            "message": serializers.serialize_message(self.slack, message),
        }


def _has_rich_text(blocks: list[Json]) -> bool:
    return any(block["type"] == "rich_text" for block in blocks)


def _build_warning(code: str) -> Json:
    return {"warning": code, "response_metadata": {"warnings": [code]}}
