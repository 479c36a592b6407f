"""The `conversations.*`, `users.*` and `auth.test` methods."""

import bisect
from collections.abc import Sequence

from sidethread.fake_slack import serializers
from sidethread.fake_slack.entities import (
    ApiArguments,
    Channel,
    FakeApiError,
    Message,
    User,
    get_scope_for_kind,
)
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace

MAX_PAGE_SIZE = 1000
MAX_HISTORY_PAGE_SIZE = 999
CHANNEL_KIND_BY_TYPE = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}


class ConversationsApi:
    def __init__(self, slack: Workspace) -> None:
        self.slack = slack

    def auth_test(self, args: ApiArguments) -> Json:
        slack = self.slack
        names = {"url": f"{slack.url}/", "team": "Fake Slack", "user": slack.users[slack.bot_user_id].name}
        ids = {"team_id": slack.team_id, "user_id": slack.bot_user_id, "bot_id": slack.bot_id}
        if slack.enterprise_id:
            ids["enterprise_id"] = slack.enterprise_id
            ids["team_id"] = slack.enterprise_id if slack.is_org_install else slack.team_id
        return {**names, **ids, "is_enterprise_install": slack.is_org_install}

    def get_history(self, args: ApiArguments) -> Json:
        """Return a page of top-level messages, newest first."""
        messages = self._get_channel_for_history(args).top_level_messages
        start, end = _find_index_range(messages, args)
        if args.get("cursor"):
            end = min(end, bisect.bisect_right(messages, _parse_cursor(args), key=_get_timestamp))
        first_index = max(start, end - min(_get_page_size(args, 100), MAX_HISTORY_PAGE_SIZE))
        return self._build_page(
            messages[first_index:end][::-1], messages[first_index - 1] if first_index > start else None, args
        )

    def get_replies(self, args: ApiArguments) -> Json:
        """Return a page of replies, oldest first. Every page starts with the root, regardless of `oldest`."""
        channel = self._get_channel_for_history(args)
        root = channel.by_ts.get(args["ts"])
        if root is None:
            raise FakeApiError("thread_not_found")
        messages = channel.threads.get(root.ts, [])
        start, end = _find_index_range(messages, args)
        if args.get("cursor"):
            start = max(start, bisect.bisect_left(messages, _parse_cursor(args), key=_get_timestamp))
        end_index = min(end, start + _get_page_size(args, MAX_PAGE_SIZE))
        return self._build_page(
            [root, *messages[start:end_index]], messages[end_index] if end_index < end else None, args
        )

    def _get_channel_for_history(self, args: ApiArguments) -> Channel:
        channel = self.slack.get_joined_channel(args["channel"])
        self.slack.require_scope(channel.get_scope("history"))
        return channel

    def _build_page(self, messages: list[Message], next_message: Message | None, args: ApiArguments) -> Json:
        include_metadata = args.get_bool("include_all_metadata")
        return {
            "messages": [
                serializers.serialize_message(self.slack, message, include_metadata) for message in messages
            ],
            "has_more": next_message is not None,
        } | serializers.omit_empty(
            response_metadata=next_message and {"next_cursor": f"next:{next_message.ts}"}
        )

    def open_conversation(self, args: ApiArguments) -> Json:
        users = args["users"].split(",") if isinstance(args["users"], str) else args["users"]
        self.slack.require_scope("mpim:write" if len(users) > 1 else "im:write")
        if not users or any(user not in self.slack.users for user in users):
            raise FakeApiError("user_not_found")
        if len(users) == 1 and self.slack.users[users[0]].bot_id:
            raise FakeApiError("cannot_dm_bot")
        return {"channel": {"id": self.slack.open_dm(*users)}}

    def get_info(self, args: ApiArguments) -> Json:
        return {"channel": serializers.serialize_channel(self.slack, self._get_channel_for_info(args))}

    def list_members(self, args: ApiArguments) -> Json:
        members, pagination = paginate_items(self.slack.list_members(self._get_channel_for_info(args)), args)
        return {"members": members, **pagination}

    def _get_channel_for_info(self, args: ApiArguments) -> Channel:
        channel = self.slack.get_visible_channel(args["channel"])
        self.slack.require_scope(channel.get_scope("read"))
        return channel

    def list_user_conversations(self, args: ApiArguments) -> Json:
        types = args.get("types", "public_channel").split(",")
        if unknown_types := set(types) - set(CHANNEL_KIND_BY_TYPE):
            raise FakeApiError("invalid_types", f"unknown types: {', '.join(sorted(unknown_types))}")
        kinds = [CHANNEL_KIND_BY_TYPE[name] for name in types]
        for kind in kinds:
            self.slack.require_scope(get_scope_for_kind(kind, "read"))
        user = args.get("user", self.slack.bot_user_id)
        if user not in self.slack.users:
            raise FakeApiError("user_not_found")
        user_channels = [
            channel
            for channel in self.slack.channels.values()
            if (channel.has_bot or channel.kind == "channel")
            and channel.kind in kinds
            and self.slack.is_member(user, channel)
        ]
        is_own_team = self.slack.get_requested_team_id(args) == self.slack.team_id
        team_channels = [channel for channel in user_channels if is_own_team or channel.is_org_shared]
        channels, pagination = paginate_items(team_channels, args)
        return {
            "channels": [serializers.serialize_channel(self.slack, channel) for channel in channels],
            **pagination,
        }

    def list_users(self, args: ApiArguments) -> Json:
        """Return the users of one workspace, with its guests and bots."""
        self.slack.require_scope("users:read")
        team_id = self.slack.get_requested_team_id(args)
        users, pagination = paginate_items(
            [user for user in self.slack.users.values() if user.team == team_id], args
        )
        return {"members": [self._serialize_user(user, args) for user in users], **pagination}

    def get_user_info(self, args: ApiArguments) -> Json:
        self.slack.require_scope("users:read")
        if args["user"] not in self.slack.users:
            raise FakeApiError("user_not_found")
        return {"user": self._serialize_user(self.slack.users[args["user"]], args)}

    def _serialize_user(self, user: User, args: ApiArguments) -> Json:
        include_locale = str(args.get("include_locale")).lower() in ("true", "1")
        return serializers.serialize_user(self.slack, user, include_locale=include_locale)


def _get_timestamp(message: Message) -> float:
    return float(message.ts)


def _find_index_range(messages: list[Message], args: ApiArguments) -> tuple[int, int]:
    left, right = bisect.bisect_left, bisect.bisect_right
    start, end = (left, right) if args.get_bool("inclusive") else (right, left)
    oldest, latest = args.get_number("oldest", 0), args.get_number("latest", 0) or float("inf")
    return start(messages, oldest, key=_get_timestamp), end(messages, latest, key=_get_timestamp)


def _get_page_size(args: ApiArguments, default: int) -> int:
    return int(max(1, min(MAX_PAGE_SIZE, args.get_number("limit", default) or default)))


def _parse_cursor(args: ApiArguments) -> float:
    prefix, _, position = args["cursor"].partition(":")
    if prefix != "next" or not position.replace(".", "", 1).isdecimal():
        raise FakeApiError("invalid_cursor", f"{args['cursor']!r} is not a cursor issued by Slack")
    return float(position)


def paginate_items[T](
    items: Sequence[T], args: ApiArguments, default_size: int = 100
) -> tuple[Sequence[T], Json]:
    start = int(_parse_cursor(args)) if args.get("cursor") else 0
    end = start + _get_page_size(args, default_size)
    return items[start:end], {"response_metadata": {"next_cursor": f"next:{end}" if end < len(items) else ""}}
