"""Loads the sections of a user's App Home. To add one, add its loader to `_SECTION_LOADERS`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from agents.api import (
    Transaction,
    list_connections,
    list_decidable_requests,
    list_finished_tasks,
    list_schedules,
    list_unfinished_tasks,
)
from bot.db.slack_threads import find_thread_urls
from bot.slack.types import BotIdentity, Json
from bot.views import app_home
from bot.views.connections import render_home_connections
from bot.views.schedules import render_home_schedules

_MAX_LOADED_REQUEST_COUNT = 500


@dataclass(frozen=True, slots=True)
class HomeViewer:
    user_id: str
    channel_ids: Collection[str]  # a section shows nothing from any other channel
    bot_identity: BotIdentity


def load_home_sections(transaction: Transaction, viewer: HomeViewer) -> list[Json]:
    return [block for load_section in _SECTION_LOADERS for block in load_section(transaction, viewer)]


def _load_requests(transaction: Transaction, viewer: HomeViewer) -> list[Json]:
    open_requests = [
        (request, thread)
        for request in list_decidable_requests(transaction, viewer.user_id, _MAX_LOADED_REQUEST_COUNT)
        if (thread := transaction.get_thread(request.thread_id)).channel_id in viewer.channel_ids
    ]
    linked_ids = [thread.conversation_id for _, thread in open_requests[: app_home.MAX_REQUEST_COUNT]]
    thread_urls = find_thread_urls(transaction, viewer.bot_identity, linked_ids)
    return app_home.render_requests(open_requests, thread_urls)


def _load_unfinished_tasks(transaction: Transaction, viewer: HomeViewer) -> list[Json]:
    tasks = [
        task
        for task in list_unfinished_tasks(transaction, "requester_id", viewer.user_id)
        if task.channel_id in viewer.channel_ids
    ]
    linked_ids = [task.id for task in tasks[: app_home.MAX_UNFINISHED_TASK_COUNT]]
    thread_urls = find_thread_urls(transaction, viewer.bot_identity, linked_ids)
    return app_home.render_unfinished_tasks(tasks, thread_urls)


def _load_schedules(transaction: Transaction, viewer: HomeViewer) -> list[Json]:
    schedules = list_schedules(transaction, owner_id=viewer.user_id)
    return render_home_schedules(
        [schedule for schedule in schedules if schedule.channel_id in viewer.channel_ids]
    )


def _load_finished_tasks(transaction: Transaction, viewer: HomeViewer) -> list[Json]:
    limit = app_home.MAX_FINISHED_TASK_COUNT
    tasks = list_finished_tasks(
        transaction, "requester_id", viewer.user_id, limit=limit, channel_ids=viewer.channel_ids
    )
    thread_urls = find_thread_urls(transaction, viewer.bot_identity, [task.id for task in tasks])
    return app_home.render_finished_tasks(tasks, thread_urls)


def _load_connections(transaction: Transaction, viewer: HomeViewer) -> list[Json]:
    return render_home_connections(list_connections(transaction, viewer.user_id))


# In display order. Slack allows 100 blocks, and the tab now has at most 95.
_SECTION_LOADERS: tuple[Callable[[Transaction, HomeViewer], list[Json]], ...] = (
    _load_requests,
    _load_unfinished_tasks,
    _load_schedules,
    _load_finished_tasks,
    _load_connections,
)
