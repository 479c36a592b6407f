"""The trust rules of the schedule tools: a schedule later speaks with its owner's authority."""

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool

from agents.core.cron import describe_cron
from agents.core.errors import UserFacingError
from agents.core.trigger_entities import Schedule
from agents.db.inbox import find_user_timezone
from agents.db.schedules import find_schedule
from agents.db.transaction import Transaction
from agents.runtime.run import Run
from agents.services.provenance import find_untrusted_source
from agents.services.schedule_timing import TimingArguments, parse_timing
from agents.tools.schedules import create_schedule, delete_schedule, parse_schedule_id, update_schedule


def is_schedule_change(tool: BaseTool | None) -> bool:
    """By identity, because a project's own tool may have one of these names."""
    return any(tool is built_in for built_in in (create_schedule, update_schedule, delete_schedule))


def list_schedule_approvers(run: Run) -> list[str]:
    """The request confirms the asker's wish, so the asker may decide it even if APPROVERS is set."""
    return sorted(run.database.policy.approvers | {run.requester_id})


def check_schedule_change(transaction: Transaction, run: Run, call: ToolCall) -> str:
    """Return why the call needs approval, or an empty string."""
    conversation, args = transaction.get_thread(run.thread.id), call["args"]
    schedule = None
    if call["name"] != "create_schedule":
        schedule = find_schedule(transaction, parse_schedule_id(str(args.get("schedule_id"))))
        if schedule is None or schedule.channel_id != conversation.channel_id:
            return ""  # the tool refuses it
    reasons = [_describe_recurrence(transaction, run, call, schedule)]
    if source := find_untrusted_source(conversation, run.requester_id):
        reasons.append(f"I have read {source}, so this may not be your wish.")
    elif conversation.is_unattended:  # or a run could schedule its successor for ever
        reasons.append("Nobody asked for this just now.")
    if schedule and any(reasons):
        reasons.append(f"The schedule is now: {schedule.task}")
    return " ".join(filter(None, reasons))


def _describe_recurrence(
    transaction: Transaction, run: Run, call: ToolCall, schedule: Schedule | None
) -> str:
    """Return an empty string unless the call creates or edits a recurring schedule."""
    args = call["args"]
    cron, timezone = str(args.get("cron") or ""), str(args.get("timezone") or "")
    if schedule and (args.get("task") or timezone):
        cron = cron or schedule.cron
    if not cron:
        return ""
    timezone = timezone or (
        schedule.timezone if schedule else find_user_timezone(transaction, run.thread.id, run.requester_id)
    )
    try:
        timing = parse_timing(TimingArguments(cron=cron), timezone, transaction.now)
    except UserFacingError:
        return ""  # the tool reports the same error
    return f"This repeats until someone stops it: {describe_cron(timing.cron, timing.timezone)}."
