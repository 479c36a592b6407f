"""The state of the fake workspace, and queries on it."""

import asyncio
import inspect
import itertools
import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Iterator
from typing import Any, overload

from sidethread.fake_slack.entities import (
    ApiArguments,
    ApiCall,
    Channel,
    ChannelKind,
    Delivery,
    FakeApiError,
    File,
    Message,
    User,
    View,
    get_scope_for_kind,
    get_ts,
)

CHANNEL_KINDS = ("channel", "group", "im", "mpim")
EVENTS = {"app_mention", "app_home_opened", "agent_session_stopped", "channel_shared", "reaction_added"} | {
    f"message.{kind}" for kind in ("channels", "groups", "im", "mpim")
}
SCOPES = {get_scope_for_kind(kind, access) for kind in CHANNEL_KINDS for access in ("history", "read")} | {
    "app_mentions:read",
    "assistant:write",
    "canvases:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "im:write",
    "mpim:write",
    "reactions:read",
    "reactions:write",
    "search:read.public",
    "usergroups:read",
    "users:read",
}
POLL_INTERVAL_SECONDS = 0.05
MAX_STATE_SECTION_LINES = 40


class Workspace:
    team_id = "T0FAKESLACK"
    sibling_team_id = "T0SIBLING"  # another workspace of the same Enterprise Grid organisation
    app_id = "A0FAKESLACK"
    bot_id = "B0SIDETHREAD"
    bot_user_id = "U0SIDETHREAD"

    def __init__(self) -> None:
        self.bot_token = f"xoxb-{secrets.token_hex(12)}"
        self.app_token = f"xapp-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self.url = ""
        self.external_url = ""  # A non-Slack origin, which must never receive the bot token.

        self.scopes = set(SCOPES)
        self.events = set(EVENTS)
        self.enterprise_id: str | None = None  # Set on Enterprise Grid.
        self.is_org_install = False
        self.http_url: str | None = None  # If set, events are delivered here, not over Socket Mode.
        self.echo = True  # Whether the bot receives events for its own messages.
        self.is_down = False
        self.rate_limits = False
        self.rate_limited_methods: Collection[str] | None = None  # If set, `rate_limits` covers only these.
        self.agent_features = True
        self.unsupported_block_types: set[str] = set()  # Rejected although valid, with no violation.
        self.sign_in_page = False  # Whether every download returns the sign-in page.
        self.redirect_downloads = False
        self.external_files = False  # Whether users' files are hosted at `external_url`.

        self.users = {
            self.bot_user_id: User(self.bot_user_id, "sidethread", self.team_id, bot_id=self.bot_id)
        }
        self.external_user_ids: set[str] = set()
        self.user_groups: dict[str, list[str]] = {}  # The members, by group id.
        self.channels: dict[str, Channel] = {}
        self.files: dict[str, File] = {}
        self.action_tokens: dict[str, Message] = {}  # Remove one to make it expire.
        self.ephemerals: list[Message] = []
        self.modals: dict[str, View] = {}
        self.homes: dict[str, View] = {}
        self.statuses: dict[tuple[str, str], str] = {}
        self.session_titles: dict[tuple[str, str], str] = {}
        self.calls: list[ApiCall] = []
        self.deliveries: list[Delivery] = []
        self.violations: list[str] = []
        self.used_scopes: set[str] = set()

        self._dm_ids_by_users: dict[frozenset[str], str] = {}
        self._id_counter = itertools.count(1)
        self._last_microsecond = 0
        self._callbacks: list[Callable[[], object]] = []
        self._waiters: set[asyncio.Event] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    # Users and channels

    def add_user(
        self,
        name: str,
        guest: bool = False,
        external: bool = False,
        bot: bool = False,
        timezone: str | None = "UTC",
        sibling: bool = False,
    ) -> str:
        team = "T0EXTERNAL" if external else self.sibling_team_id if sibling else self.team_id
        user_id = self.generate_id("U")
        bot_id = self.generate_id("B") if bot else None
        user = User(user_id, name, team, guest, bot_id, timezone)
        self.users[user.id] = user
        if external:
            self.external_user_ids.add(user.id)
        self.notify_change()
        return user.id

    def add_user_group(self, *user_ids: str) -> str:
        group_id = self.generate_id("S")
        self.user_groups[group_id] = list(user_ids)
        return group_id

    def add_channel(self, name: str, private: bool = False, members: Iterable[str] | None = None) -> str:
        """Add a channel that the bot has joined. If `members` is None, all users belong, even later ones."""
        return self._add_channel(name, "group" if private else "channel", members)

    def open_dm(self, user: str, *other_users: str) -> str:
        """Return the id of the bot's DM with `user`, or of its group DM that includes `other_users`."""
        user_ids = frozenset([user, *other_users])
        if user_ids not in self._dm_ids_by_users:
            name = ", ".join(self.users[user_id].name for user_id in sorted(user_ids))
            self._dm_ids_by_users[user_ids] = self._add_channel(
                name, "mpim" if other_users else "im", sorted(user_ids)
            )
        return self._dm_ids_by_users[user_ids]

    def remove_bot(self, channel: str) -> None:
        self.channels[channel].has_bot = False
        self.notify_change()

    def list_members(self, channel: Channel) -> list[str]:
        user_ids = self.users if channel.members is None else [self.bot_user_id, *channel.members]
        return [user for user in dict.fromkeys(user_ids) if user != self.bot_user_id or channel.has_bot]

    def is_member(self, user: str, channel: Channel) -> bool:
        if user == self.bot_user_id:
            return channel.has_bot
        return user in (self.users if channel.members is None else channel.members)

    def is_shared(self, channel: Channel) -> bool:
        return channel.is_connected or any(self.is_member(user, channel) for user in self.external_user_ids)

    def _add_channel(self, name: str, kind: ChannelKind, members: Iterable[str] | None) -> str:
        member_ids = None if members is None else list(members)
        channel = Channel(self.generate_id("D" if kind == "im" else "C"), name, kind, member_ids)
        self.channels[channel.id] = channel
        self.notify_change()
        return channel.id

    # Access checks

    def require_scope(self, scope: str) -> None:
        if scope not in self.scopes:
            raise FakeApiError("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))
        self.used_scopes.add(scope)

    def get_requested_team_id(self, args: ApiArguments) -> str:
        """An org-wide token must name a workspace. A workspace's token ignores `team_id`."""
        if not self.is_org_install:
            return self.team_id
        if args["team_id"] not in (self.team_id, self.sibling_team_id):
            raise FakeApiError("team_access_not_granted", f"team_id {args['team_id']!r} is not a workspace")
        return str(args["team_id"])

    def record_violation(self, source: str, api_error: FakeApiError) -> None:
        if api_error.reason:
            self.violations.append(f"{source}: {api_error.code}: {api_error.reason}")

    def get_visible_channel(self, channel_id: str) -> Channel:
        channel = self.channels.get(channel_id)
        if channel is None or not (channel.has_bot or channel.kind == "channel"):
            raise FakeApiError("channel_not_found")
        return channel

    def get_joined_channel(self, channel_id: str) -> Channel:
        channel = self.get_visible_channel(channel_id)
        if not channel.has_bot:
            raise FakeApiError("not_in_channel")
        return channel

    def get_message(self, channel_id: str, ts: str) -> Message:
        message = self.get_joined_channel(channel_id).by_ts.get(ts)
        if message is None or message.deleted:
            raise FakeApiError("message_not_found")
        return message

    # Queries and change notifications

    def list_messages(self, channel: str, thread: Message | str | None = None) -> list[Message]:
        """Return the top-level messages, or the replies in `thread` without its root, oldest first."""
        stored_channel = self.channels[channel]
        if thread is None:
            return list(stored_channel.top_level_messages)
        return list(stored_channel.threads.get(get_ts(thread), ()))

    def on_change(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback()` after every change. Return a function that unsubscribes it."""
        self._callbacks.append(callback)
        return lambda: self._callbacks.remove(callback)

    def notify_change(self) -> None:
        for waiter in self._waiters:
            waiter.set()
        for callback in tuple(self._callbacks):
            callback()

    @overload
    async def wait_until[T](
        self, condition: Callable[[], Awaitable[T | None]], timeout: float = 10, description: str = ""
    ) -> T: ...
    @overload
    async def wait_until[T](
        self, condition: Callable[[], T | None], timeout: float = 10, description: str = ""
    ) -> T: ...
    async def wait_until(
        self, condition: Callable[[], Any], timeout: float = 10, description: str = ""
    ) -> Any:
        """Return the first truthy result of `condition`, evaluated on every change and every 50 ms."""
        loop, changed_event = asyncio.get_running_loop(), asyncio.Event()
        deadline = time.monotonic() + timeout
        self._waiters.add(changed_event)
        try:
            while True:
                changed_event.clear()
                value = condition()
                if value := (await value if inspect.isawaitable(value) else value):
                    return value
                if time.monotonic() >= deadline:
                    summary = f"Timed out after {timeout} s waiting for {description or 'a condition'}."
                    raise AssertionError(f"{summary}\n{self.format_state()}")
                timer = loop.call_later(POLL_INTERVAL_SECONDS, changed_event.set)
                await changed_event.wait()
                timer.cancel()
        finally:
            self._waiters.discard(changed_event)

    def format_state(self) -> str:
        """Format the latest messages of each channel, and all errors, for an assertion message."""
        sections = {
            f"#{channel.name} ({channel.id})": list(self._format_channel(channel))
            for channel in self.channels.values()
        }
        sections |= {
            "Ephemeral": [f"to {message.recipient}: {message!r}" for message in self.ephemerals],
            "Failed calls": [f"{call.method}: {call.error}" for call in self.calls if call.error],
            "Not acknowledged": [
                repr(delivery) for delivery in self.deliveries if delivery.acked_after is None
            ],
            "Violations": self.violations,
        }
        lines = ["Users: " + ", ".join(f"{user.name} {user.id}" for user in self.users.values())]
        for title, entries in sections.items():
            if entries:
                is_truncated = len(entries) > MAX_STATE_SECTION_LINES
                lines.append(f"{title}, last {MAX_STATE_SECTION_LINES}" if is_truncated else title)
                lines += [f"  {entry}" for entry in entries[-MAX_STATE_SECTION_LINES:]]
        return "\n".join(lines)

    def _format_channel(self, channel: Channel) -> Iterator[str]:
        for root in channel.top_level_messages:
            status = self.statuses.get((channel.id, root.ts))
            yield repr(root) + (f" ({status})" if status else "")
            yield from (f"    {reply!r}" for reply in channel.threads.get(root.ts, ()))

    # Ids and background tasks

    def generate_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._id_counter):010d}"

    def generate_ts(self) -> str:
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        return "{}.{:06d}".format(*divmod(self._last_microsecond, 1_000_000))

    def spawn_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine` as a background task, which is cancelled when the server stops."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
