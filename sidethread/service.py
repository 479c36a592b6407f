"""The composition root of one process: the Slack side, the worker, or both."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agents.core.chat_reader import ChatReader
from agents.core.task_supervisor import TaskSupervisor
from agents.core.trigger_definitions import ScheduleTrigger
from agents.db.database import Database
from agents.db.event_triggers import replace_event_triggers
from agents.db.oauth import reencrypt_records
from agents.services.blobs import delete_expired_blobs
from agents.services.decisions import fire_request_timers
from agents.services.retention import apply_retention, get_retention_interval
from agents.services.schedules import sync_declared_schedules
from bot.app import Bot, open_bot
from bot.delays import DEFAULT_DELAYS, Delays
from bot.reader.slack_reader import open_slack_reader
from bot.slack.access_control import AccessPolicy
from bot.slack.auth import SlackCredentials
from sidethread.http_server import run_http_server
from sidethread.restore_detection import detect_restore
from sidethread.settings import Role, Settings
from sidethread.storage import Storage, open_storage
from sidethread.telemetry import open_tracers
from sidethread.webhooks.receiver import WebhookReceiver

if TYPE_CHECKING:
    from agents.graph.agent_definition import AgentDefinition
    from agents.project.loader import Project
    from agents.runtime.run import GraphExecutor
    from agents.runtime.step_recorder import RunObserver

type ProjectOpener = Callable[[Path, AgentDefinition], AbstractAsyncContextManager[Project]]
type ExecutorsOpener = Callable[[ProjectOpener], AbstractAsyncContextManager[Mapping[str, GraphExecutor]]]

log = logging.getLogger(__name__)

# Threads are created on demand. With no limit in reach, tasks' synchronous tools can starve nothing.
_MAX_THREAD_COUNT = 10_000


@asynccontextmanager
async def run_service(
    settings: Settings,
    role: Role,
    project_directory: Path,
    agent: AgentDefinition | None = None,
    *,
    delays: Delays = DEFAULT_DELAYS,
    open_executors: ExecutorsOpener | None = None,
    observers: Sequence[RunObserver] = (),
) -> AsyncIterator[Database]:
    """Ready once entered; exiting drains the runs.

    `agent` replaces the project's `agent.py`. With `open_executors`, the caller loads the project itself.
    """
    settings.validate_for_role(role)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREAD_COUNT, "sidethread"))
    async with AsyncExitStack() as stack:
        storage = await stack.enter_async_context(open_storage(settings, is_service=True))
        database = storage.database
        await stack.enter_async_context(detect_restore(database, settings))
        if len(settings.encryption_key) > 1:
            await database.write(reencrypt_records)
        if role != "slack":
            # Slow to import, and the Slack side needs none of it.
            from agents.project.loader import load_agent
            from agents.runtime.worker import Worker

            observers = [*observers, *await stack.enter_async_context(open_tracers())]
            reader = None
            if settings.slack_bot_token:  # optional for a worker
                reader = await stack.enter_async_context(
                    open_slack_reader(database, _build_credentials(settings))
                )
            agent = agent or load_agent(project_directory)
            project_opener = partial(_open_project, database, reader, settings.data_dir)
            if open_executors:
                executors = await stack.enter_async_context(open_executors(project_opener))
            else:
                project = project_opener(project_directory, agent)
                executors = (await stack.enter_async_context(project)).executors
        webhooks = WebhookReceiver(database, agent.triggers if agent else ())
        if webhooks.triggers and settings.port is None:
            log.warning("PORT is not set, so this process receives no webhook")
        bot = None
        if role != "worker":
            bot = await stack.enter_async_context(_run_bot(settings, storage, delays))
        if settings.port is not None:
            await stack.enter_async_context(
                run_http_server(settings.host, settings.port, storage, bot, webhooks)
            )
        if role != "slack":
            worker = Worker(database, storage.job_queue, executors, observers)
            await stack.enter_async_context(worker.run_jobs(storage.pubsub))
        periodic_jobs = await stack.enter_async_context(TaskSupervisor())
        periodic_jobs.run_periodically(2, partial(fire_request_timers, database))
        periodic_jobs.run_periodically(60, partial(delete_expired_blobs, database))
        periodic_jobs.run_periodically(
            get_retention_interval(database.policy), partial(apply_retention, database)
        )
        log.info("Sidethread is ready: role=%s", role)
        yield database
        log.info("Shutting down")


def _build_credentials(settings: Settings) -> SlackCredentials:
    assert settings.slack_bot_token
    return SlackCredentials(
        bot_token=settings.slack_bot_token,
        api_url=settings.api_url,
        app_token=settings.slack_app_token,
        signing_secret=settings.slack_signing_secret,
    )


def _build_access_policy(settings: Settings) -> AccessPolicy:
    return AccessPolicy(
        allowed_user_ids=settings.allowed_users and settings.allowed_users | settings.approvers,
        allowed_channel_ids=settings.allowed_channels,
        messages_per_minute=settings.messages_per_minute,
    )


@asynccontextmanager
async def _open_project(
    database: Database,
    reader: ChatReader | None,
    data_directory: Path,
    project_directory: Path,
    agent: AgentDefinition,
) -> AsyncIterator[Project]:
    """Also store the schedules and triggers that `agent` declares."""
    from agents.project.loader import open_project

    async with open_project(project_directory, agent, database.policy, reader, data_directory) as project:
        schedules = [trigger for trigger in agent.triggers if isinstance(trigger, ScheduleTrigger)]
        await database.write(sync_declared_schedules, schedules)
        await database.write(replace_event_triggers, agent.triggers)
        yield project


@asynccontextmanager
async def _run_bot(settings: Settings, storage: Storage, delays: Delays) -> AsyncIterator[Bot]:
    credentials, access_policy = _build_credentials(settings), _build_access_policy(settings)
    async with (
        storage.leader.run_election() as leader,
        open_bot(storage.database, leader, credentials, access_policy, delays) as bot,
        TaskSupervisor() as supervisor,
    ):
        storage.pubsub.add_subscriber(bot.handle_notification)
        supervisor.run_periodically(2, bot.poll_pending_work)
        yield bot
