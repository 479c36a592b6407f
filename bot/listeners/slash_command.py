"""The slash command, under any name that the app's manifest gives it. Its responses are ephemeral."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from math import ceil

from slack_bolt.async_app import AsyncAck, AsyncApp

from agents.api import (
    NotFoundError,
    TaskFilterColumn,
    Thread,
    Transaction,
    UserFacingError,
    cancel_thread,
    erase_memories,
    list_connections,
    list_finished_tasks,
    list_memories,
    list_schedules,
    list_unfinished_tasks,
    sum_usage,
)
from bot.db.slack_threads import find_thread_urls
from bot.listeners.context import ListenerContext
from bot.slack.types import Json
from bot.text import MessagePayload, truncate_line
from bot.views import notices
from bot.views.blocks import build_text_message, format_count
from bot.views.command_responses import TASKS_PER_PAGE, format_help, render_memory_list, render_task_list
from bot.views.connections import render_connection_list
from bot.views.schedules import render_schedule_list
from bot.views.steps import USAGE_DAY_COUNT, render_usage

_MAX_TASK_ID_COUNT = 20
_MAX_MEMORY_ID_DIGITS = 18  # fits a 64-bit integer
_IGNORED_WORDS = ("page", "task", "id", "note")


def register_listeners(app: AsyncApp, context: ListenerContext) -> None:
    @app.command(re.compile(".*"))
    async def handle_command(ack: AsyncAck, command: Json) -> None:
        user_id, channel_id = command["user_id"], command["channel_id"]
        invocation = _CommandInvocation(context, command["command"], user_id, channel_id)
        try:
            async with context.authorize_request(user_id, channel_id):
                response = await invocation.run_subcommand(_split_words(command.get("text", "")))
        except UserFacingError as error:
            response = build_text_message(notices.format_error(error))
        await ack(text=response.text, blocks=response.blocks)


@dataclass(frozen=True, slots=True)
class _CommandInvocation:
    context: ListenerContext
    command: str
    user_id: str
    channel_id: str

    async def run_subcommand(self, words: list[str]) -> MessagePayload:
        database = self.context.database
        page_number = int(words.pop()) if words and _ends_with_page_number(words) else 1
        match [word for word in words if word not in _IGNORED_WORDS]:
            case [] | ["list" | "ls"]:
                return await database.read(self._list_tasks, None, page_number)
            case ["all" | "mine"] | ["list", "all"]:
                channel_ids = await self.context.installation.users.list_shared_channel_ids(self.user_id)
                return await database.read(self._list_tasks, channel_ids, page_number)
            case ["cancel" | "stop", "all"]:
                return build_text_message(await self._cancel_own_tasks())
            case ["cancel" | "stop", *task_ids] if 0 < len(task_ids) <= _MAX_TASK_ID_COUNT:
                lines = [await self._cancel_task(task_id) for task_id in dict.fromkeys(task_ids)]
                return build_text_message("\n".join(lines))
            case ["schedules" | "schedule" | "reminders"]:
                schedules = await database.read(
                    list_schedules, channel_id=self.channel_id, owner_id=self.user_id
                )
                return render_schedule_list(schedules, self.command, page_number)
            case ["connections" | "connection" | "accounts"]:
                connections = await database.read(list_connections, self.user_id)
                return render_connection_list(connections, self.command, page_number)
            case ["usage" | "cost" | "costs"]:
                since = time.time() - USAGE_DAY_COUNT * 86_400
                return render_usage(await database.read(sum_usage, "agent", since, self.user_id))
            case ["memory" | "notes"]:
                memories = await database.read(list_memories, self.channel_id)
                return render_memory_list(memories, self.command, page_number)
            case ["forget", argument] if argument == "all" or argument.isdecimal():
                memory_id = None if argument == "all" else int(argument[:_MAX_MEMORY_ID_DIGITS])
                erased_count = await database.write(erase_memories, self.channel_id, memory_id)
                return build_text_message(f"Erased {format_count(erased_count, 'note')}.")
            case ["help"]:
                return build_text_message(format_help(self.command))
            case _:
                return build_text_message(f"I did not understand that.\n{format_help(self.command)}")

    def _list_tasks(
        self, transaction: Transaction, channel_ids: set[str] | None, page_number: int
    ) -> MessagePayload:
        """List this channel's tasks or, with `channel_ids`, the user's own tasks in those channels."""
        task_filter: tuple[TaskFilterColumn, str]
        if channel_ids is None:
            task_filter, command = ("channel_id", self.channel_id), self.command
        else:
            task_filter, command = ("requester_id", self.user_id), f"{self.command} all"
        tasks = [
            task
            for task in list_unfinished_tasks(transaction, *task_filter)
            if channel_ids is None or task.channel_id in channel_ids
        ]
        required_count = max(page_number, 1) * TASKS_PER_PAGE + 1  # one extra shows whether a page follows
        limit = max(required_count - len(tasks), 0)
        tasks += list_finished_tasks(transaction, *task_filter, limit=limit, channel_ids=channel_ids)
        page_number = max(min(page_number, ceil(len(tasks) / TASKS_PER_PAGE)), 1)
        end_index = page_number * TASKS_PER_PAGE
        page_tasks = tasks[end_index - TASKS_PER_PAGE : end_index]
        thread_urls = find_thread_urls(
            transaction, self.context.installation.identity, [task.id for task in page_tasks]
        )
        return render_task_list(
            page_tasks, page_number, thread_urls, command if len(tasks) > end_index else None
        )

    async def _cancel_own_tasks(self) -> str:
        database = self.context.database
        tasks = await database.read(list_unfinished_tasks, "channel_id", self.channel_id)
        # Newest first, so that cancelling one does not start a pending one.
        task_ids = [task.id for task in reversed(tasks) if task.requester_id == self.user_id]
        self.context.supervisor.spawn_task(database.write(self._cancel_visible_tasks, task_ids))
        return f"Cancelling your {format_count(len(task_ids), 'unfinished task')} in this channel."

    async def _cancel_task(self, task_id: str) -> str:
        try:
            task = await self.context.database.write(self._cancel_visible_task, task_id)
        except UserFacingError as error:
            return notices.format_error(error)
        return f"Cancelled `{task.id}`."

    def _cancel_visible_tasks(self, transaction: Transaction, task_ids: list[str]) -> None:
        """In one transaction, so that the orchestrator wakes once."""
        for task_id in task_ids:
            with suppress(UserFacingError):  # the task has just ended
                self._cancel_visible_task(transaction, task_id)

    def _cancel_visible_task(self, transaction: Transaction, task_id: str) -> Thread:
        task = transaction.find_thread(task_id)
        if task is None or not (task.channel_id == self.channel_id or task.requester_id == self.user_id):
            raise NotFoundError(
                f"There is no task {truncate_line(task_id, 20)} here. {self.command} lists them."
            )
        return cancel_thread(transaction, task_id, self.user_id)


def _split_words(text: str) -> list[str]:
    """Drop HTML entities, punctuation and formatting marks."""
    return re.findall(r"[^\W_]+", re.sub(r"&\w+;", " ", text).lower())


def _ends_with_page_number(words: list[str]) -> bool:
    return words[-1].isdecimal() and len(words[-1]) < 4 and words[0] not in ("forget", "cancel", "stop")
