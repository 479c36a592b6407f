"""Assembles the Slack side."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from agents.api import Database, DeliveryLeader, Notification, TaskSupervisor
from bot.bolt_app import connect_socket_mode, create_bolt_app, dispatch_http_request
from bot.db.allow_lists import save_allow_lists
from bot.delays import CoalescingTimer, Delays
from bot.delivery.dispatcher import OutboxDispatcher
from bot.delivery.home_publisher import HomePublisher
from bot.ingest.processor import InboundProcessor
from bot.ingest.trigger_processor import TriggerProcessor
from bot.listeners.context import ListenerContext
from bot.slack.access_control import AccessPolicy
from bot.slack.auth import SlackCredentials, fetch_bot_identity
from bot.slack.client import SlackClient, create_http_session
from bot.slack.installation import SlackInstallation
from bot.slack.shared_channels import SharedChannelGuard
from bot.slack.user_groups import UserGroupDirectory
from bot.slack.users import UserDirectory

_FLUSH_TIMEOUT_SECONDS = 3
_EVENT_CLEANUP_INTERVAL_SECONDS = 3600
_TRIGGER_RECOVERY_INTERVAL_SECONDS = 10


@dataclass(frozen=True)
class Bot:
    handle_notification: Callable[[Notification], None]
    poll_pending_work: Callable[[], Awaitable[None]]
    is_connected: Callable[[], Awaitable[bool]]
    handle_http_request: Callable[[web.Request], Awaitable[web.Response]] | None  # None in Socket Mode


@asynccontextmanager
async def open_bot(
    database: Database,
    leader: DeliveryLeader,
    credentials: SlackCredentials,
    access_policy: AccessPolicy,
    delays: Delays,
) -> AsyncIterator[Bot]:
    """On exit, stop receiving and then flush the deliveries in progress."""
    await database.write(save_allow_lists, access_policy)
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(create_http_session())
        client = SlackClient(credentials.bot_token, credentials.api_url, session)
        identity = await fetch_bot_identity(client)
        users = UserDirectory(client, identity)
        shared_channels = SharedChannelGuard(
            client, access_policy.allowed_channel_ids, database.publish_notifications
        )
        client.is_channel_blocked = shared_channels.is_blocked
        user_groups = UserGroupDirectory(client, identity)
        installation = SlackInstallation(client, identity, users, access_policy, shared_channels, user_groups)

        delivery_supervisor = await stack.enter_async_context(TaskSupervisor())
        ingest_supervisor = await stack.enter_async_context(TaskSupervisor())
        timer = CoalescingTimer(delays)
        stack.push_async_callback(delivery_supervisor.wait_for_tasks, _FLUSH_TIMEOUT_SECONDS)
        stack.callback(timer.skip_delays)

        home = HomePublisher(database, installation, delivery_supervisor, timer)
        dispatcher = OutboxDispatcher(database, installation, leader, delivery_supervisor, timer, home)
        processor = InboundProcessor(database, installation, ingest_supervisor, delays)
        ingest_supervisor.run_periodically(_EVENT_CLEANUP_INTERVAL_SECONDS, processor.delete_expired_events)
        triggers = TriggerProcessor(database, installation, ingest_supervisor)
        ingest_supervisor.run_periodically(
            _TRIGGER_RECOVERY_INTERVAL_SECONDS, triggers.resume_unprocessed_events
        )
        context = ListenerContext(database, installation, processor, triggers, ingest_supervisor, home)
        app = create_bolt_app(context, credentials)

        def handle_notification(notification: Notification) -> None:
            shared_channels.handle_notification(notification)
            dispatcher.handle_notification(notification)

        async def poll_pending_work() -> None:
            await dispatcher.poll_outbox()
            if dispatcher.is_leader:
                await processor.resume_unprocessed_events()

        def start_backfill() -> None:
            ingest_supervisor.run_coalesced("backfill", processor.backfiller.backfill_active_threads)

        if credentials.app_token:
            connection = connect_socket_mode(app, client, credentials.app_token, start_backfill)
            handler = await stack.enter_async_context(connection)
            yield Bot(handle_notification, poll_pending_work, handler.client.is_connected, None)
        else:
            start_backfill()
            handle_request = partial(dispatch_http_request, app)
            yield Bot(handle_notification, poll_pending_work, _is_http_connected, handle_request)


async def _is_http_connected() -> bool:
    """Over HTTP there is no connection to lose."""
    return True
