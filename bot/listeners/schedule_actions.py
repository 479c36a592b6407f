"""The Pause, Resume and Delete buttons of a schedule."""

from agents.api import Transaction, lock_editable_schedule, remove_schedule, set_schedule_paused
from bot.listeners.context import ListenerContext
from bot.slack.types import Json
from bot.text import MessagePayload
from bot.views import schedules


async def execute_schedule_action(context: ListenerContext, action: Json, body: Json) -> str:
    """Return a confirmation."""
    card = await context.database.write(
        _apply_action, action["action_id"], action["value"], body["user"]["id"]
    )
    container = body.get("container", {})
    if container.get("channel_id") and not container.get("is_ephemeral"):
        context.supervisor.spawn_task(context.update_message(container, card))
    return "Deleted." if action["action_id"] == schedules.DELETE_ACTION else card.text


def _apply_action(transaction: Transaction, action_id: str, schedule_id: str, user_id: str) -> MessagePayload:
    """Return the schedule's new card."""
    schedule = lock_editable_schedule(transaction, schedule_id, user_id)
    if action_id == schedules.DELETE_ACTION:
        remove_schedule(transaction, schedule)
        return schedules.render_deleted_schedule(schedule.task)
    is_paused = action_id == schedules.PAUSE_ACTION
    return schedules.render_schedule_card(set_schedule_paused(transaction, schedule, is_paused=is_paused))
