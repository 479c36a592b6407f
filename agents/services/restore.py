"""Makes a restored database safe: any call that it permits may have run since the backup."""

import sys
from collections import defaultdict

from agents.core.entities import FIRING_ID_INFIX, Origin
from agents.db.identity import store_restore_time
from agents.db.input_requests import list_all_open_requests
from agents.db.oauth import delete_restored_grants
from agents.db.restore import list_thread_ids_with_auto_approvals, revoke_unused_approvals
from agents.db.schedules import pause_upcoming_schedules
from agents.db.transaction import Transaction
from agents.services.commands import create_conversation
from agents.services.schedules import show_schedule


def revoke_restored_approvals(transaction: Transaction) -> None:
    store_restore_time(transaction)  # an earlier message, fetched or delivered again, decides nothing
    revoke_unused_approvals(transaction)
    delete_restored_grants(transaction)
    for thread_id in list_thread_ids_with_auto_approvals(transaction):
        transaction.get_thread(thread_id).auto_approved_tools = {}
    for request in list_all_open_requests(transaction, None, limit=sys.maxsize):
        # Its message may show a later decision. This renders it as open again, with its buttons.
        transaction.add_outbox_event(request.thread_id, "request_settled", subject_id=request.id)
        notice = (
            f"I was restored from a backup, so request {request.number} needs a new answer. "
            "If you answered it before, check first: I may already have acted on that."
        )
        transaction.add_outbox_event(request.conversation_id, "notice", notice)


def pause_restored_schedules(transaction: Transaction) -> None:
    """Any schedule may have been deleted or paused since the backup, or have run. Its owner decides."""
    schedules_by_owner_and_channel = defaultdict(list)
    for schedule in pause_upcoming_schedules(transaction):
        schedules_by_owner_and_channel[schedule.owner_id, schedule.channel_id].append(schedule)
    for (owner_id, channel_id), schedules in schedules_by_owner_and_channel.items():
        conversation_id = f"{channel_id}{FIRING_ID_INFIX}restore-{owner_id}-{transaction.now:.0f}"
        conversation = create_conversation(
            transaction, conversation_id, channel_id, owner_id, "Schedules paused after a restore"
        )
        # With an origin, its first answer opens a Slack thread.
        conversation.origin = Origin("schedule", name="", firing_id="", is_attended=True)
        notice = (
            f"<@{owner_id}>, I was restored from a backup, so I have paused your schedules here. "
            "You may have deleted or paused them since, or they may already have run. "
            "Resume the ones in this thread that you still want."
        )
        transaction.add_outbox_event(conversation.id, "answer", notice)
        for schedule in schedules:
            show_schedule(transaction, conversation, schedule)
