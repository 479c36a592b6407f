"""The schedule tools. Their descriptions are short, because every request carries them."""

from typing import Annotated

from langchain_core.tools import tool
from pydantic import BeforeValidator

from agents.core.entities import Exposure, Thread
from agents.core.trigger_entities import Schedule
from agents.db import schedules as schedule_rows
from agents.db.transaction import Transaction
from agents.runtime.context import RunToolRuntime, get_tool_call_key
from agents.services import schedules
from agents.services.provenance import add_exposure
from agents.services.schedule_timing import TimingArguments, describe_timing, format_next_runs
from agents.tools.data_flow import declare_data_flow
from agents.tools.hints import mark_idempotent, mark_read_only

# Models send null for an argument that they omit. A nullable type would lengthen each schema.
_OptionalText = Annotated[str, BeforeValidator(lambda value: value or "")]
_OptionalNumber = Annotated[float, BeforeValidator(lambda value: value or 0)]
# `list_schedules` records the exposure of each schedule itself.
_declare_no_flow = declare_data_flow(returns_untrusted_text=False)


@mark_idempotent
@_declare_no_flow
@tool
async def create_schedule(
    task: str,
    runtime: RunToolRuntime,
    in_minutes: _OptionalNumber = 0,
    at: _OptionalText = "",
    cron: _OptionalText = "",
    timezone: _OptionalText = "",
) -> str:
    """Do task (a full instruction to yourself) later. Give in_minutes, at (ISO local time) or, to repeat, \
cron. timezone defaults to the asker's."""
    run, timing = runtime.context.run, TimingArguments(in_minutes, at, cron, timezone)
    call_key = get_tool_call_key(runtime)
    schedule = await run.write(schedules.create_schedule, call_key, run.requester_id, task, timing)
    return _format_confirmation(schedule)


@mark_read_only
@_declare_no_flow
@tool
async def list_schedules(runtime: RunToolRuntime) -> str:
    """List this channel's schedules."""
    return await runtime.context.run.write(_list_channel_schedules)


@_declare_no_flow
@tool
async def update_schedule(
    schedule_id: str,
    runtime: RunToolRuntime,
    task: _OptionalText = "",
    in_minutes: _OptionalNumber = 0,
    at: _OptionalText = "",
    cron: _OptionalText = "",
    timezone: _OptionalText = "",
    paused: bool | None = None,
) -> str:
    """Change the given fields."""
    run, timing = runtime.context.run, TimingArguments(in_minutes, at, cron, timezone)

    def update_and_show(transaction: Transaction, conversation: Thread) -> str:
        schedule = _lock_schedule(transaction, conversation, schedule_id, run.requester_id)
        if task or any(timing):
            schedule = schedules.edit_schedule(
                transaction, conversation, schedule, run.requester_id, task, timing
            )
        if paused is not None:
            schedule = schedules.set_schedule_paused(transaction, schedule, is_paused=paused)
        schedules.show_schedule(transaction, conversation, schedule)
        return _format_confirmation(schedule)

    return await run.write(update_and_show)


@_declare_no_flow
@tool
async def delete_schedule(schedule_id: str, runtime: RunToolRuntime) -> str:
    """Delete a schedule."""
    run = runtime.context.run

    def delete_and_show(transaction: Transaction, conversation: Thread) -> None:
        schedule = _lock_schedule(transaction, conversation, schedule_id, run.requester_id)
        schedules.remove_schedule(transaction, schedule)
        schedules.show_schedule(transaction, conversation, schedule)

    await run.write(delete_and_show)
    return "Deleted."


SCHEDULE_TOOLS = (create_schedule, list_schedules, update_schedule, delete_schedule)


def parse_schedule_id(text: str) -> str:
    return text.strip(" `'\"\n")


def _lock_schedule(
    transaction: Transaction, conversation: Thread, schedule_id: str, user_id: str
) -> Schedule:
    schedule_id = parse_schedule_id(schedule_id)
    return schedules.lock_editable_schedule(transaction, schedule_id, user_id, conversation.channel_id)


def _list_channel_schedules(transaction: Transaction, conversation: Thread) -> str:
    lines = []
    for schedule in schedule_rows.list_schedules(transaction, channel_id=conversation.channel_id):
        add_exposure(
            conversation, schedule.exposure.merge_exposure(Exposure(author_ids=(schedule.owner_id,)))
        )
        outcome = f", last run {schedule.last_status}" if schedule.last_status else ""
        lines.append(f"{_format_timing(schedule)}, owner <@{schedule.owner_id}>{outcome}: {schedule.task!r}")
    return "\n".join(lines) or "There are no schedules here."


def _format_confirmation(schedule: Schedule) -> str:
    return f"{_format_timing(schedule)}. The thread shows its details."


def _format_timing(schedule: Schedule) -> str:
    next_run = format_next_runs(schedule, 1)
    state = ", paused" if schedule.is_paused else next_run and f", next {next_run}"
    return f"Schedule {schedule.id}: {describe_timing(schedule)}{state}"
