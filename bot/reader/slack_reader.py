"""Implements `ChatReader` with a client of its own, so that it also works in a worker process."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from agents.api import (
    ConfigurationError,
    Database,
    NotFoundError,
    ReadRequest,
    SearchHit,
    ThreadTranscript,
    UpstreamError,
)
from bot.db.action_tokens import find_action_token
from bot.db.allow_lists import find_access_policy
from bot.reader.access import Channel, ChannelAccess
from bot.reader.arguments import parse_channel, parse_thread_link, parse_time_range
from bot.reader.history import HistoryFetcher, MessagePage
from bot.reader.search import fetch_readable_results, list_result_messages
from bot.reader.transcript import TranscriptFormatter, take_entries, truncate_entry
from bot.slack.action_tokens import ActionTokenCipher
from bot.slack.attachments import AttachmentFetcher
from bot.slack.auth import SlackCredentials, fetch_bot_identity
from bot.slack.client import SlackClient, create_http_session
from bot.slack.errors import SlackCallError
from bot.slack.types import BotIdentity, Json, MessageRef
from bot.slack.users import UserDirectory
from bot.text import find_user_ids

READ_TIMEOUT_SECONDS = 300
_NAME_LOOKUP_TIMEOUT_SECONDS = 10
_MIN_ENTRY_BYTES = 120  # an author, a time and a link
_HEADER_BYTES = 400


class _Workspace(NamedTuple):
    identity: BotIdentity
    users: UserDirectory


@asynccontextmanager
async def open_slack_reader(database: Database, credentials: SlackCredentials) -> AsyncIterator[SlackReader]:
    async with create_http_session() as session:
        client = SlackClient(credentials.bot_token, credentials.api_url, session)
        yield SlackReader(database, client, ActionTokenCipher(credentials.bot_token))


class SlackReader:
    def __init__(self, database: Database, client: SlackClient, cipher: ActionTokenCipher) -> None:
        self._database = database
        self._client = client
        self._cipher = cipher
        self._workspace: _Workspace | None = None

    async def read_channel(self, request: ReadRequest, channel: str, oldest: str, latest: str) -> str:
        async with self._open_access(request) as access:
            source = await access.get_readable_channel(parse_channel(channel, request.channel_id))
            oldest_ts, latest_ts = parse_time_range(oldest, latest, access.requester.timezone)
            limit = request.max_bytes // _MIN_ENTRY_BYTES
            history = HistoryFetcher(self._database, self._client, is_task=request.is_task)
            page = await history.fetch_channel_page(source.id, oldest_ts, latest_ts, limit)
            formatter = await self._build_formatter(access, page.messages)
        entries, next_ts = await _format_page(formatter, source, page, request.max_bytes - _HEADER_BYTES)
        lines = [f"{_format_header(source, formatter)} read_thread has each message's replies and files."]
        if next_ts:
            lines.append(
                f'[Earlier messages are left out. For them, repeat this call with latest="{next_ts}". '
                "Reading many pages is a job for a task.]"
            )
        return "\n".join([*lines, *(entries or ["There are no messages in this period."])])

    async def read_thread(self, request: ReadRequest, link: str) -> ThreadTranscript:
        ref, linked_ts, latest_ts = parse_thread_link(link)
        async with self._open_access(request) as access:
            source = await access.get_readable_channel(ref.channel_id)
            history = HistoryFetcher(self._database, self._client, is_task=request.is_task)
            root, page = await history.fetch_thread(ref, latest_ts, request.max_bytes // _MIN_ENTRY_BYTES)
            formatter = await self._build_formatter(access, [root, *page.messages])
        max_bytes = request.max_bytes - _HEADER_BYTES
        root_entry = truncate_entry(formatter.format_message(root, source.id), max_bytes * 2 // 3)
        entries, next_ts = await _format_page(formatter, source, page, max_bytes - len(root_entry.encode()))
        lines = [_format_header(source, formatter), root_entry]
        if next_ts:
            thread_url = formatter.identity.build_thread_url(MessageRef(source.id, root["ts"]))
            lines.append(f"[Earlier replies are left out. For them, read {thread_url}&latest={next_ts} ]")
        linked_message = next((each for each in (root, *page.messages) if each["ts"] == linked_ts), {})
        files = AttachmentFetcher(self._database, self._client).list_chat_files(linked_message)
        return ThreadTranscript("\n".join([*lines, *entries]), files)

    async def search_messages(self, request: ReadRequest, query: str) -> list[SearchHit]:
        encrypted = await self._database.read(
            find_action_token, request.conversation_id, request.requester_id
        )
        action_token = self._cipher.decrypt_token(encrypted) if encrypted else None
        async with self._open_access(request) as access:
            results = await fetch_readable_results(self._client, access, action_token, query)
            # Slack also finds the question itself, and earlier requests to the bot.
            bot_mention = f"<@{(await self._load_workspace()).identity.user_id}"
            results = [result for result in results if not result["content"].startswith(bot_mention)]
            messages = [message for result in results for message in list_result_messages(result)]
            formatter = await self._build_formatter(access, messages)
        return [_format_hit(formatter, result, request.max_bytes // len(results)) for result in results]

    @asynccontextmanager
    async def _open_access(self, request: ReadRequest) -> AsyncIterator[ChannelAccess]:
        """Limit the block's duration, and convert its Slack errors to a `UserFacingError`."""
        if (policy := await self._database.read(find_access_policy)) is None:
            raise UpstreamError("Slack cannot be read until a Slack process of this version has started.")
        try:
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                users = (await self._load_workspace()).users
                yield await ChannelAccess.load_access(self._client, users, policy, request)
        except TimeoutError:
            raise UpstreamError(f"Slack was busy or down for {READ_TIMEOUT_SECONDS} s. Try later.") from None
        except ConfigurationError as error:
            raise UpstreamError(str(error)) from None
        except SlackCallError as error:
            if error.code == "thread_not_found":
                raise NotFoundError("That message does not exist. It may have been deleted.") from None
            raise UpstreamError(f"Slack answered {error}.") from None

    async def _load_workspace(self) -> _Workspace:
        """At first use, so that a worker starts while Slack is down."""
        if self._workspace is None:
            identity = await fetch_bot_identity(self._client)
            self._workspace = _Workspace(identity, UserDirectory(self._client, identity))
        return self._workspace

    async def _build_formatter(self, access: ChannelAccess, messages: Sequence[Json]) -> TranscriptFormatter:
        identity, users = await self._load_workspace()
        user_ids = await asyncio.to_thread(_collect_user_ids, messages)
        with suppress(TimeoutError, SlackCallError):  # a user without a name is shown by id
            await asyncio.wait_for(users.find_users(user_ids), _NAME_LOOKUP_TIMEOUT_SECONDS)
        user_names = {user.id: user.name for user in users.get_cached_users(user_ids).values()}
        return TranscriptFormatter(
            identity=identity,
            names=access.public_channel_names | user_names,
            timezone=access.requester.timezone,
        )


def _collect_user_ids(messages: Sequence[Json]) -> set[str]:
    author_ids = {message["user"] for message in messages if message.get("user")}
    return author_ids.union(*map(find_user_ids, messages))


async def _format_page(
    formatter: TranscriptFormatter, channel: Channel, page: MessagePage, max_bytes: int
) -> tuple[list[str], str]:
    """Return the newest entries that fit, oldest first, and the first one's `ts` if any precede it."""
    all_entries = (formatter.format_message(message, channel.id) for message in page.messages)
    entries = await asyncio.to_thread(take_entries, all_entries, max_bytes)
    has_earlier = page.has_earlier or len(entries) < len(page.messages)
    return entries[::-1], page.messages[len(entries) - 1]["ts"] if has_earlier else ""


def _format_header(channel: Channel, formatter: TranscriptFormatter) -> str:
    label = f"#{channel.name} ({channel.id})" if channel.name else "This direct message"
    return f"{label}, oldest first. Times are in {formatter.timezone.key}."


def _format_hit(formatter: TranscriptFormatter, result: Json, max_bytes: int) -> SearchHit:
    match, *context = list_result_messages(result)
    channel_name = formatter.names.get(result["channel_id"], result["channel_id"])
    entries = [
        formatter.format_entry(match, f"in #{channel_name}"),
        *(formatter.format_entry(message, "near that message") for message in context),
    ]
    return SearchHit(truncate_entry("\n".join(entries), max_bytes), result["permalink"])
