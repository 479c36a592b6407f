"""A conversation's summary of its tasks: a `plan` block, with lines of text as its fallback."""

from collections.abc import Mapping, Sequence
from itertools import batched

from agents.api import Status, Thread
from bot.slack.types import Json
from bot.text import MessagePayload, truncate_line
from bot.views.blocks import build_context, format_count
from bot.views.tasks import format_task_line

MAX_SUMMARY_TASK_COUNT = 24
_LINES_PER_BLOCK = 3

# Slack has only these four, so each title also has the task's exact status.
_PLAN_STATUSES: dict[Status, str] = {
    "pending": "pending",
    "running": "in_progress",
    "waiting": "pending",
    "success": "complete",
    "error": "error",
    "cancelled": "error",
    "timeout": "error",
}


def render_task_summary(
    unfinished_tasks: Sequence[Thread], finished_tasks: Sequence[Thread], thread_urls: Mapping[str, str]
) -> MessagePayload:
    tasks = [*unfinished_tasks, *finished_tasks]
    listed_tasks = sorted(tasks[:MAX_SUMMARY_TASK_COUNT], key=lambda task: (task.created_at, task.id))
    has_more = len(tasks) > len(listed_tasks)
    footer = [build_context("There are more. The slash command lists them all.")] if has_more else []
    plan = {
        "type": "plan",
        "title": _format_plan_title(listed_tasks),
        "tasks": [_build_plan_task(task, thread_urls.get(task.id)) for task in listed_tasks],
    }
    lines = [format_task_line(task, thread_urls.get(task.id)) for task in listed_tasks]
    line_blocks = [
        build_context("\n".join(batch)) for batch in batched(lines, _LINES_PER_BLOCK, strict=False)
    ]
    text = "Tasks: in progress" if unfinished_tasks else "Tasks: finished"
    return MessagePayload(text, [plan, *footer], fallback_blocks=[*line_blocks, *footer])


def _format_plan_title(tasks: Sequence[Thread]) -> str:
    """A collapsed plan shows only this, so it counts the tasks that need attention."""
    finished_count = sum(task.is_finished for task in tasks)
    title = f"{finished_count} of {format_count(len(tasks), 'task')} finished"
    if failed_count := sum(task.status in ("error", "timeout") for task in tasks):
        title += f", {failed_count} failed"
    if waiting_count := sum(task.status == "waiting" for task in tasks):
        title += f", {waiting_count} waiting for an answer"
    return title


def _build_plan_task(task: Thread, thread_url: str | None) -> Json:
    spans: list[Json] = [{"type": "text", "text": task.id, "style": {"code": True}}]
    if thread_url:
        spans += [{"type": "text", "text": " · "}, {"type": "link", "url": thread_url, "text": "thread"}]
    return {
        "type": "task_card",
        "task_id": task.id,
        "title": f"{task.agent_name} · {task.status} · {truncate_line(task.description, 60)}",
        "status": _PLAN_STATUSES[task.status],
        "details": {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": spans}]},
    }
