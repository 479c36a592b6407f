"""A task's card, and its row in a list."""

from agents.api import Status, Thread
from bot.slack.types import Json
from bot.text import MessagePayload, escape_mrkdwn, truncate_line
from bot.views.blocks import (
    build_actions,
    build_button,
    build_context,
    build_section,
    format_count,
    format_link,
)

_STATUS_ICONS: dict[Status, str] = {
    "pending": "🕓",
    "running": "⏳",
    "waiting": "✋",
    "success": "✅",
    "error": "❌",
    "cancelled": "🚫",
    "timeout": "⌛",
}


def render_task_card(task: Thread, conversation_url: str | None, now: float) -> MessagePayload:
    agent_name = escape_mrkdwn(task.agent_name)
    title = f"{_get_icon(task)} *{agent_name}* · {task.status}"
    blocks = [build_section(f"{title}\n{escape_mrkdwn(truncate_line(task.description, 200))}")]
    if task.progress_text and (task.status != "waiting" or task.is_sleeping):
        blocks.append(build_context(escape_mrkdwn(task.progress_text)))
    conversation_link = format_link(conversation_url, "original thread")
    blocks.append(build_context(f"`{task.id}`", *_format_usage(task, now), conversation_link))
    blocks.append(build_actions(filter(None, [_build_task_button(task), build_steps_button(task)])))
    return MessagePayload(f"Task {task.id} ({agent_name}): {task.status}", blocks)


def render_task_row(task: Thread, thread_url: str | None) -> Json:
    return build_section(format_task_line(task, thread_url), _build_task_button(task))


def build_steps_button(thread: Thread) -> Json:
    return build_button("Steps", "steps", thread.id)


def format_token_count(count: int) -> str:
    """Return an empty string for 0."""
    if not count:
        return ""
    return f"{count / 1000:,.1f}k tokens" if count >= 1000 else f"{count} tokens"


def format_dollars(dollars: float) -> str:
    """Return an empty string for 0."""
    if not dollars:
        return ""
    return f"${dollars:,.2f}" if dollars >= 0.005 else "under $0.01"


def format_duration(total_seconds: float) -> str:
    minutes, seconds = divmod(max(int(total_seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min" if minutes else f"{seconds} s"


def format_task_line(task: Thread, thread_url: str | None) -> str:
    agent_name = escape_mrkdwn(task.agent_name)
    label = format_link(thread_url, agent_name) or agent_name
    description = escape_mrkdwn(truncate_line(task.description, 60))
    return f"{_get_icon(task)} {label} `{task.id}` {task.status} · {description}"


def _get_icon(task: Thread) -> str:
    return "💤" if task.is_sleeping else _STATUS_ICONS[task.status]


def _build_task_button(task: Thread) -> Json | None:
    if not task.is_finished:
        return build_button("Cancel", "cancel", task.id)
    return build_button("Retry", "retry", task.id) if task.status in ("error", "timeout") else None


def _format_usage(task: Thread, now: float) -> list[str]:
    usage = task.total_usage
    parts = [format_duration((task.ended_at or now) - task.created_at)]
    if usage.calls:
        parts.append(format_count(usage.calls, "model call"))
    return [*parts, format_token_count(usage.tokens), format_dollars(usage.dollars)]
