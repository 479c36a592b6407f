"""A schedule's card, and the lists of schedules."""

from collections.abc import Sequence
from math import ceil

from agents.api import FiringStatus, Schedule, describe_timing, format_next_runs
from bot.slack.types import Json, is_direct_message
from bot.text import MessagePayload, escape_mrkdwn, truncate_line
from bot.views.blocks import (
    build_actions,
    build_button,
    build_context,
    build_header,
    build_section,
    build_text_message,
    format_count,
)

PAUSE_ACTION, RESUME_ACTION, DELETE_ACTION = ACTIONS = (
    "pause_schedule",
    "resume_schedule",
    "delete_schedule",
)
_SCHEDULES_PER_PAGE = 15
_MAX_HOME_COUNT = 6
_OUTCOMES: dict[FiringStatus | None, str] = {
    "answered": "posted",
    "silent": "nothing to report",
    "failed": "failed",
    "cancelled": "stopped",
    "denied": "not allowed",
}


def render_schedule_card(schedule: Schedule) -> MessagePayload:
    title = _format_title(schedule)
    next_runs = format_next_runs(schedule, 3)
    blocks = [
        build_section(title),
        build_section(_format_task(schedule.task, 550)),
        build_context(f"`{schedule.id}`", next_runs and f"Next: {next_runs}"),
        _render_buttons(schedule),
    ]
    return MessagePayload(title, blocks)


def render_deleted_schedule(task: str) -> MessagePayload:
    title = "⏰ This schedule is no longer active."
    return MessagePayload(title, [build_context(title), build_section(_format_task(task, 550))])


def render_schedule_list(schedules: Sequence[Schedule], command: str, page_number: int) -> MessagePayload:
    if not schedules:
        return build_text_message("There are no schedules. Ask me for one: “remind me in 2 hours”.")
    page_count = ceil(len(schedules) / _SCHEDULES_PER_PAGE)
    page_number = max(min(page_number, page_count), 1)
    end_index = page_number * _SCHEDULES_PER_PAGE
    blocks = _render_rows(schedules[end_index - _SCHEDULES_PER_PAGE : end_index])
    if page_number < page_count:
        blocks.append(build_context(f"`{command} schedules {page_number + 1}` shows more."))
    return MessagePayload(format_count(len(schedules), "schedule"), blocks)


def render_home_schedules(schedules: Sequence[Schedule]) -> list[Json]:
    omitted_count = len(schedules) - _MAX_HOME_COUNT
    footer = [build_context(f"And {omitted_count} more.")] if omitted_count > 0 else []
    return (
        [build_header("Schedules"), *_render_rows(schedules[:_MAX_HOME_COUNT]), *footer] if schedules else []
    )


def _render_rows(schedules: Sequence[Schedule]) -> list[Json]:
    blocks = []
    for schedule in schedules:
        channel = "our DM" if is_direct_message(schedule.channel_id) else f"<#{schedule.channel_id}>"
        next_run = format_next_runs(schedule, 1)
        details = [
            f"`{schedule.id}` for <@{schedule.owner_id}> in {channel}",
            next_run and f"Next: {next_run}",
            _format_last_run(schedule),
        ]
        lines = [_format_title(schedule), _format_task(schedule.task, 150), " · ".join(filter(None, details))]
        blocks += [build_section("\n".join(lines)), _render_buttons(schedule)]
    return blocks


def _format_title(schedule: Schedule) -> str:
    timing = escape_mrkdwn(truncate_line(describe_timing(schedule), 300))
    return f"⏸️ Paused: {timing}" if schedule.is_paused else f"⏰ {timing}"


def _format_task(task: str, max_length: int) -> str:
    return escape_mrkdwn(truncate_line(task, max_length))


def _format_last_run(schedule: Schedule) -> str:
    if schedule.is_running:
        return "Running now"
    if schedule.last_status is None:
        return ""
    dollars = schedule.last_dollars
    cost = f", ${dollars:,.2f}" if dollars >= 0.005 else ", under $0.01" if dollars else ""
    return f"Last run: {_OUTCOMES[schedule.last_status]}{cost}"


def _render_buttons(schedule: Schedule) -> Json:
    label, action_id = ("Resume", RESUME_ACTION) if schedule.is_paused else ("Pause", PAUSE_ACTION)
    delete_buttons = (
        [] if schedule.is_declared else [build_button("Delete", DELETE_ACTION, schedule.id, "danger")]
    )
    return build_actions([build_button(label, action_id, schedule.id), *delete_buttons])
