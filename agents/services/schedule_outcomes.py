"""Updates a schedule as one of its firings ends."""

from agents.core.entities import Exposure
from agents.core.trigger_entities import Firing
from agents.db.schedules import delete_schedule, lock_schedule, update_schedule
from agents.db.transaction import Transaction

WARNING_FAILURE_COUNT = 2
PAUSE_FAILURE_COUNT = 5


def record_schedule_outcome(transaction: Transaction, firing: Firing) -> None:
    conversation = transaction.get_thread(firing.conversation_id)
    if (schedule := lock_schedule(transaction, firing.name)) is None:
        return
    if schedule.next_run_at is None:
        delete_schedule(transaction, schedule.id)
        return
    failure_count = schedule.failure_count + 1 if firing.status in ("failed", "denied") else 0
    has_report = firing.has_answer and conversation.channel_id == schedule.channel_id
    update_schedule(
        transaction,
        schedule,
        is_running=False,
        is_paused=schedule.is_paused or failure_count >= PAUSE_FAILURE_COUNT,
        failure_count=failure_count,
        last_status=firing.status,
        last_dollars=firing.dollars,
        last_report=firing.detail if has_report else schedule.last_report,
        exposure=schedule.exposure.merge_exposure(conversation.exposure if has_report else Exposure()),
    )
    transaction.request_timer(schedule.next_run_at)  # its timer may have elapsed during this firing
    if failure_count in (WARNING_FAILURE_COUNT, PAUSE_FAILURE_COUNT):
        consequence = (
            "I have paused it."
            if failure_count == PAUSE_FAILURE_COUNT
            else f"I will pause it after {PAUSE_FAILURE_COUNT}."
        )
        failures = f"your schedule `{schedule.id}` has failed {failure_count} times in a row."
        transaction.add_outbox_event(
            conversation.id, "notice", f"<@{schedule.owner_id}>, {failures} {consequence}"
        )
        transaction.add_outbox_event(conversation.id, "schedule", schedule.task, schedule.id)  # its buttons
