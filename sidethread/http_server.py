"""The HTTP server on `PORT`: health, readiness, metrics, webhooks and, in HTTP mode, Slack's requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

from agents.core.entities import UNFINISHED_STATUSES
from agents.core.errors import ConfigurationError
from agents.db.database import check_connection
from agents.db.outbox import count_pending_events
from agents.db.threads import count_tasks_by_status
from bot.app import Bot
from bot.manifest import EVENTS_PATH
from sidethread.sign_in_pages import build_sign_in_routes
from sidethread.storage import Storage
from sidethread.webhooks.receiver import WEBHOOK_PATH, WebhookReceiver

TASKS = Gauge("sidethread_tasks", "Unfinished tasks in the whole deployment.", ["status"])
UNDELIVERED = Gauge("sidethread_undelivered_events", "Posts and edits that have yet to reach Slack.")
CONNECTED = Gauge("sidethread_connected", "Whether this process reaches each service.", ["service"])


@asynccontextmanager
async def run_http_server(
    host: str, port: int, storage: Storage, bot: Bot | None, webhooks: WebhookReceiver
) -> AsyncIterator[None]:
    database = storage.database

    async def check_database() -> bool:
        if database.is_available() and storage.job_queue.is_available() and storage.leader.is_connected:
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    return await database.read(check_connection)
        return False

    async def check_connections() -> dict[str, bool]:
        connections = {
            "database": await check_database(),
            "disk": not database.is_disk_full(),
            "redis": storage.pubsub.connected.is_set(),
        }
        return connections | ({"slack": await bot.is_connected()} if bot else {})

    async def handle_health(_: web.Request) -> web.Response:
        """Always 200: a restart does not bring another service back."""
        return web.json_response(await check_connections())

    async def handle_readiness(_: web.Request) -> web.Response:
        connections = await check_connections()
        return web.json_response(connections, status=200 if all(connections.values()) else 503)

    async def handle_metrics(_: web.Request) -> web.Response:
        connections = await check_connections()
        for service, connected in connections.items():
            CONNECTED.labels(service).set(connected)
        if connections["database"]:
            task_counts = await database.read(count_tasks_by_status)
            UNDELIVERED.set(await database.read(count_pending_events))
            for status in UNFINISHED_STATUSES:
                TASKS.labels(status).set(task_counts.get(status, 0))
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(
        [
            web.get("/healthz", handle_health),
            web.get("/readyz", handle_readiness),
            web.get("/metrics", handle_metrics),
            web.post(WEBHOOK_PATH, webhooks.handle_request),
        ]
    )
    if database.policy.public_url:
        app.add_routes(build_sign_in_routes(lambda: database))
    if bot and bot.handle_http_request:
        app.router.add_post(EVENTS_PATH, bot.handle_http_request)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise ConfigurationError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Change PORT or HOST."
            ) from None
        yield
    finally:
        await runner.cleanup()
