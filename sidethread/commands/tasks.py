"""`sidethread tasks`: lists, shows and cancels tasks."""

import asyncio
import re
import textwrap
from argparse import Namespace
from pathlib import Path
from typing import Any

from agents.core.entities import Thread
from agents.core.errors import UserFacingError
from agents.core.steps import Step
from agents.db.input_requests import list_thread_requests
from agents.db.steps import list_steps
from agents.db.task_results import get_task_result
from agents.db.threads import list_conversation_tasks, list_finished_tasks, list_unfinished_tasks
from agents.db.transaction import Transaction
from agents.services.commands import cancel_thread, parse_task_id
from bot.db.slack_threads import find_slack_thread_by_root
from bot.slack.types import MessageRef
from sidethread.commands.output import (
    format_decision,
    format_iso_timestamp,
    format_json,
    format_timestamp,
    print_text,
    serialize_request,
    serialize_step,
)
from sidethread.settings import Settings
from sidethread.storage import check_data_exists, open_storage

_MAX_FINISHED_TASK_COUNT = 20
_MESSAGE_LINK = re.compile(
    r"/archives/(?P<channel_id>\w+)/p(?P<seconds>\d+)(?P<fraction>\d{6})(?:.*thread_ts=(?P<thread_ts>[\d.]+))?"
)


def main(arguments: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    lines = asyncio.run(_run_action(settings, arguments))
    print_text("\n".join(lines))


async def _run_action(settings: Settings, arguments: Namespace) -> list[str]:
    async with open_storage(settings, is_service=False) as storage:
        database = storage.database
        if arguments.action == "show" and arguments.json:
            return [format_json(await database.read(_serialize_task, arguments.id))]
        if arguments.action == "show":
            return await database.read(_show_task, arguments.id)
        if arguments.action == "cancel":
            return await database.write(_cancel_task, arguments.id)
        return await database.read(_list_tasks)


def _list_tasks(transaction: Transaction) -> list[str]:
    tasks = [
        *list_unfinished_tasks(transaction),
        *list_finished_tasks(transaction, limit=_MAX_FINISHED_TASK_COUNT),
    ]
    return [
        f"{task.id}  {task.status:<9}  {format_timestamp(task.created_at)}  "
        f"{task.agent_name:<15}  {task.description[:60]}"
        for task in tasks
    ] or ["There are no tasks."]


def _show_task(transaction: Transaction, id_argument: str) -> list[str]:
    task = _get_thread(transaction, id_argument)
    usage = task.total_usage
    fields = {
        "id": task.id,
        "agent": task.agent_name,
        "status": task.status,
        "step": task.progress_text,
        "description": task.description,
        "conversation": task.is_task and task.conversation_id,
        "requester": task.requester_id,
        "tasks": " ".join(_list_task_ids(transaction, task)),
        "created": format_timestamp(task.created_at),
        "updated": format_timestamp(task.updated_at),
        "checked": task.checked_at and format_timestamp(task.checked_at),
        "usage": f"{usage.calls} calls, {usage.tokens:,} tokens, ${usage.dollars:.4f}, {usage.seconds:.0f} s",
    }
    for request in list_thread_requests(transaction, task.id):
        fields[f"request {request.number}"] = format_decision(request)
    lines = [f"{name + ':':<14}{value}" for name, value in fields.items() if value]
    for step in list_steps(transaction, task.id):
        lines += ["", *_format_step(step)]
    result = _find_result(transaction, task)
    return lines if result is None else [*lines, "", result]


def _format_step(step: Step) -> list[str]:
    details = [step.status, f"{step.duration_seconds:.2f} s", f"{step.agent_name} for {step.user_id}"]
    if step.input_tokens:
        details += [
            f"{step.input_tokens:,} tokens in",
            f"{step.output_tokens:,} out",
            f"${step.cost_usd:.4f}",
        ]
    subject = f"{step.kind} {step.name}".strip()
    texts = filter(None, [step.arguments, step.traceback.rstrip() or step.result])
    return [
        f"{format_timestamp(step.started_at)}  {subject}: {', '.join(details)}",
        *(textwrap.indent(text, "    ") for text in texts),
    ]


def _serialize_task(transaction: Transaction, id_argument: str) -> dict[str, Any]:
    task = _get_thread(transaction, id_argument)
    field_names = (
        "id",
        "conversation_id",
        "channel_id",
        "requester_id",
        "agent_name",
        "status",
        "description",
    )
    return {
        **{name: getattr(task, name) for name in field_names},
        "created_at": format_iso_timestamp(task.created_at),
        "ended_at": format_iso_timestamp(task.ended_at),
        "usage": task.total_usage._asdict(),
        "task_ids": _list_task_ids(transaction, task),
        "requests": [serialize_request(request) for request in list_thread_requests(transaction, task.id)],
        "steps": [serialize_step(step) for step in list_steps(transaction, task.id)],
        "result": _find_result(transaction, task),
    }


def _list_task_ids(transaction: Transaction, thread: Thread) -> list[str]:
    return [task.id for task in list_conversation_tasks(transaction, thread.id)]


def _find_result(transaction: Transaction, thread: Thread) -> str | None:
    return get_task_result(transaction, thread) if thread.is_task and thread.is_finished else None


def _cancel_task(transaction: Transaction, id_argument: str) -> list[str]:
    task = _get_thread(transaction, id_argument)
    cancel_thread(transaction, task.id, user_id="")
    return [f"Cancelled {task.id}."]


def _get_thread(transaction: Transaction, id_argument: str) -> Thread:
    """`id_argument` is the id of a task or a conversation, or a link to a message in its Slack thread."""
    thread_id = id_argument.strip()
    if link := _MESSAGE_LINK.search(thread_id):
        root = MessageRef(link["channel_id"], link["thread_ts"] or f"{link['seconds']}.{link['fraction']}")
        slack_thread = find_slack_thread_by_root(transaction, root)
        thread_id = slack_thread.thread_id if slack_thread else ""
    thread = transaction.find_thread(thread_id) or transaction.find_thread(parse_task_id(thread_id))
    if thread is None:
        raise UserFacingError(f"There is no task {id_argument}. `sidethread tasks` lists them.")
    return thread
