"""Adds, edits and deletes messages, and emits the events for each change."""

import asyncio
import bisect
import itertools
import secrets
import time
from operator import attrgetter

from sidethread.fake_slack import serializers
from sidethread.fake_slack.entities import Channel, Message
from sidethread.fake_slack.event_transport import EventTransport
from sidethread.fake_slack.message_text import Json, extract_mentions
from sidethread.fake_slack.workspace import Workspace

# One task per event. Its result is True if the event was acknowledged.
AckTasks = list[asyncio.Task[bool]]


class MessageEventEmitter:
    def __init__(self, slack: Workspace, transport: EventTransport) -> None:
        self.slack, self.transport = slack, transport
        self._mention_first = itertools.cycle((False, True))
        self._original_events: dict[Message, list[Json]] = {}

    def add_message(self, message: Message, deliver: bool = True) -> AckTasks:
        channel = self.slack.channels[message.channel]
        channel.by_ts[message.ts] = message
        for message_list in _get_message_lists(channel, message):
            message_list.append(message)
        self.slack.notify_change()
        if not self._should_emit(message):
            return []
        body = serializers.serialize_message(self.slack, message) | self._issue_action_token(message)
        subtype = {"subtype": "file_share"} if message.files else {}
        events = self._build_events(message, subtype | body | {"event_ts": message.ts}, mention_body=body)
        self._original_events[message] = events
        if not deliver:
            return []
        acks = self._send_envelopes(events)
        if (root := channel.by_ts.get(message.thread_ts or "")) and not root.deleted:
            root_body = serializers.serialize_message(self.slack, root)  # with its new `reply_count`
            self._emit_change(root, "message_changed", None, message=root_body, previous_message=root_body)
        return acks

    def attach_unfurl(self, message: Message, attachment: Json) -> AckTasks:
        previous = serializers.serialize_message(self.slack, message)
        message.attachments = [*message.attachments, attachment]
        body = serializers.serialize_message(self.slack, message)
        return self._emit_change(message, "message_changed", None, message=body, previous_message=previous)

    def redeliver_events(self, message: Message) -> AckTasks:
        return self._send_envelopes(self._original_events.get(message, []), first_retry=1)

    def edit_message(self, message: Message, text: str, blocks: list[Json]) -> AckTasks:
        previous = serializers.serialize_message(self.slack, message)
        message.set_content(text, blocks)
        message.edit_count += 1
        message.edited_ts = f"{int(time.time())}.000000"  # whole seconds, so it identifies no edit
        body = serializers.serialize_message(self.slack, message)
        return self._emit_change(message, "message_changed", body, message=body, previous_message=previous)

    def delete_message(self, message: Message) -> AckTasks:
        channel, previous = (
            self.slack.channels[message.channel],
            serializers.serialize_message(self.slack, message),
        )
        message.deleted, message.streaming = True, False
        if channel.threads.get(message.ts):
            message.set_content("This message was deleted.", [])
            body = serializers.serialize_message(self.slack, message)
            return self._emit_change(
                message, "message_changed", None, message=body, previous_message=previous
            )
        del channel.by_ts[message.ts]
        for message_list in _get_message_lists(channel, message):
            del message_list[bisect.bisect_left(message_list, message.ts, key=attrgetter("ts"))]
        return self._emit_change(
            message, "message_deleted", None, deleted_ts=message.ts, previous_message=previous
        )

    def emit_event(self, event: Json) -> AckTasks:
        """Send a non-message event, if the app subscribes to its type."""
        if event["type"] not in self.slack.events:
            return []
        return self._send_envelopes([self._build_envelope(event | {"event_ts": self.slack.generate_ts()})])

    def _emit_change(
        self, source: Message, subtype: str, mention_body: Json | None, **fields: object
    ) -> AckTasks:
        self.slack.notify_change()
        if not self._should_emit(source):
            return []
        ts = self.slack.generate_ts()
        event = {"type": "message", "subtype": subtype, "hidden": True, "ts": ts, "event_ts": ts, **fields}
        return self._send_envelopes(self._build_events(source, event, mention_body))

    def _issue_action_token(self, message: Message) -> Json:
        """Only a user's mention or DM carries one, and possibly only for an app with agent features."""
        is_addressed = self.slack.channels[message.channel].kind == "im" or self._is_mention(message)
        if not (self.slack.agent_features and is_addressed) or self.slack.users[message.user].bot_id:
            return {}
        token = secrets.token_hex(16)
        self.slack.action_tokens[token] = message
        return {"action_token": token}

    def _should_emit(self, message: Message) -> bool:
        is_suppressed_echo = message.user == self.slack.bot_user_id and not self.slack.echo
        return self.slack.channels[message.channel].has_bot and not is_suppressed_echo

    def _build_events(self, source: Message, event: Json, mention_body: Json | None) -> list[Json]:
        channel, events = self.slack.channels[source.channel], []
        history_scope = channel.get_scope("history")
        if self._use_subscription(f"message.{history_scope.partition(':')[0]}", history_scope):
            events.append(event | {"channel": channel.id, "channel_type": channel.kind})
        if (
            mention_body
            and self._is_mention(source)
            and self._use_subscription("app_mention", "app_mentions:read")
        ):
            mention_event = mention_body | {
                "type": "app_mention",
                "channel": channel.id,
                "event_ts": source.ts,
            }
            events.insert(0 if next(self._mention_first) else 1, mention_event)
        return [self._build_envelope(payload, self.slack.is_shared(channel)) for payload in events]

    def _is_mention(self, message: Message) -> bool:
        """A mention in code or only in a block counts. The bot id and a user group do not."""
        is_dm = self.slack.channels[message.channel].kind == "im"
        return not is_dm and self.slack.bot_user_id in extract_mentions(message.text, message.blocks)

    def _use_subscription(self, event: str, scope: str) -> bool:
        is_subscribed = event in self.slack.events and scope in self.slack.scopes
        if is_subscribed:
            self.slack.used_scopes.add(scope)
        return is_subscribed

    def _build_envelope(self, event: Json, is_shared: bool = False) -> Json:
        installation = {
            "enterprise_id": self.slack.enterprise_id,
            "team_id": None if self.slack.is_org_install else self.slack.team_id,
            "is_enterprise_install": self.slack.is_org_install,
        }
        return {
            "type": "event_callback",
            "team_id": self.slack.team_id,
            "api_app_id": self.slack.app_id,
            "event": event,
            "event_id": self.slack.generate_id("Ev"),
            "event_time": int(time.time()),
            "authorizations": [installation | {"user_id": self.slack.bot_user_id, "is_bot": True}],
            "is_ext_shared_channel": is_shared,
        }

    def _send_envelopes(self, envelopes: list[Json], first_retry: int = 0) -> AckTasks:
        return [
            self.slack.spawn_task(self.transport.send_event(payload, first_retry)) for payload in envelopes
        ]


def _get_message_lists(channel: Channel, message: Message) -> list[list[Message]]:
    if message.thread_ts is None:
        return [channel.top_level_messages]
    thread = channel.threads.setdefault(message.thread_ts, [])
    return [thread, channel.top_level_messages] if message.broadcast else [thread]
