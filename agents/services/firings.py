"""Starts a conversation for an owner who is not typing. `firing_outcomes` records how it ends.

Only the Slack side can check the owner's access. So `start_firing` adds a "firing" event to the outbox, and
its handler calls `admit_firing` or `deny_firing`.
"""

import hashlib
from dataclasses import replace

from agents.core.entities import FIRING_ID_INFIX, InboxMessage, Thread
from agents.core.redaction import redact_secrets
from agents.core.trigger_entities import Firing, FiringSpec
from agents.db.firings import find_firing, insert_firing, list_firings, update_firing
from agents.db.schedules import find_schedule
from agents.db.transaction import Transaction, convert_to_row
from agents.services.askers import get_firing_asker_id
from agents.services.commands import create_conversation, send_message
from agents.services.firing_outcomes import end_firing
from agents.services.origins import build_origin
from agents.services.schedule_timing import format_late_note

_UNATTENDED_NOTE = (
    "Set up earlier and due now: do it, and do not schedule it again. Nobody is typing, and people may not "
    "see your tasks' results. If you have nothing to tell them yet, call no_reply."
)


def start_firing(
    transaction: Transaction, spec: FiringSpec, channel_id: str, conversation_id: str = ""
) -> Thread | None:
    """Return the conversation, or None if `spec.id` has fired before.

    Without `conversation_id` it is a new one, whose first message opens its Slack thread. The caller may add
    context messages, exposure and known URLs in the same transaction.
    """
    digest = hashlib.blake2s(spec.id.encode(errors="replace"), digest_size=10).hexdigest()
    conversation_id = conversation_id or f"{channel_id}{FIRING_ID_INFIX}{digest}"
    transaction.acquire_lock(conversation_id)
    if find_firing(transaction, spec.id):
        return None
    conversation = create_conversation(transaction, conversation_id, channel_id, spec.owner_id, spec.prompt)
    values = convert_to_row(replace(spec, prompt=redact_secrets(spec.prompt)))
    firing = Firing(**values, conversation_id=conversation.id, created_at=transaction.now)
    if not insert_firing(transaction, firing):
        return None
    transaction.add_outbox_event(conversation.id, "firing", subject_id=firing.id)
    return conversation


def admit_firing(transaction: Transaction, firing: Firing, tag_attributes: dict[str, str]) -> None:
    """Send the prompt as the owner's message. `tag_attributes` describe the owner and the time."""
    conversation = transaction.get_thread(firing.conversation_id)
    if not _is_pending(transaction, firing):
        return
    footnote = firing.footnote
    if firing.kind == "schedule":
        schedule = find_schedule(transaction, firing.name)
        if schedule is None or (schedule.cron and schedule.is_paused):  # changed while the firing was pending
            end_firing(transaction, firing, "cancelled")
            return
        # A schedule that fired on time still starts late after a burst, or an outage of Slack.
        footnote = format_late_note(firing.due_at or firing.created_at, transaction.now, schedule.timezone)
    update_firing(transaction, firing, status="running", footnote=footnote)
    message = InboxMessage(
        id=firing.id,
        kind="message",
        text=firing.prompt,
        sent_at=transaction.now,
        author_id=firing.owner_id,
        asker_ids=[get_firing_asker_id(firing)],
        tag_attributes={
            **tag_attributes,
            "trigger": f"{firing.kind} {firing.name}",
            "note": _UNATTENDED_NOTE,
        },
    )
    # Only a conversation with an origin ends its firings, and it can be stopped before it reads this one.
    conversation.origin = conversation.origin or build_origin(firing, is_attended=True)
    send_message(transaction, conversation, message)


def deny_firing(transaction: Transaction, firing: Firing, reason: str) -> None:
    transaction.get_thread(firing.conversation_id)
    if _is_pending(transaction, firing):
        end_firing(transaction, update_firing(transaction, firing, detail=reason), "denied")


def cancel_pending_firings(transaction: Transaction, conversation_id: str) -> None:
    """Call this before deleting the conversation, or its schedule would wait for the firing for ever."""
    for firing in list_firings(transaction, conversation_id, "pending"):
        end_firing(transaction, firing, "cancelled")


def _is_pending(transaction: Transaction, firing: Firing) -> bool:
    current = find_firing(transaction, firing.id)
    return current is not None and current.status == "pending"
