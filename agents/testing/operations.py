"""The transactions that the Slack side would run, reduced to what a test needs."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from agents.core.entities import InboxMessage, InputRequest, OutboxEvent, Thread
from agents.core.trigger_entities import FiringSpec
from agents.db.blobs import Blob
from agents.db.files import read_file
from agents.db.firings import find_firing
from agents.db.input_requests import get_request, list_all_open_requests
from agents.db.outbox import list_outbox_backlog, list_pending_events
from agents.db.task_results import get_task_result
from agents.db.threads import list_conversation_tasks, list_leased_jobs, list_ready_jobs
from agents.db.timers import list_due_times
from agents.db.transaction import Transaction
from agents.services.approvers import store_group_members
from agents.services.commands import add_context_messages, create_conversation, send_message
from agents.services.decisions import Decision, apply_decision
from agents.services.files import add_upload
from agents.services.firings import admit_firing, start_firing
from agents.services.outbox import delete_delivered_events
from agents.services.provenance import record_user_urls
from agents.testing.records import ConversationRecord, TaskRecord

_MAX_REQUEST_COUNT = 100_000


class DeliveredEvent(NamedTuple):
    event: OutboxEvent
    thread: Thread
    file_content: bytes | None


def send_user_message(
    transaction: Transaction,
    conversation: ConversationRecord,
    user_id: str,
    text: str,
    blobs_by_name: Mapping[str, Blob],
    timezone: ZoneInfo,
) -> None:
    thread = create_conversation(transaction, conversation.id, conversation.channel, user_id, text)
    paths = [add_upload(transaction, thread.id, name, blob) for name, blob in blobs_by_name.items()]
    message = InboxMessage(
        id=uuid.uuid4().hex,
        kind="message",
        text="\n".join([text, *(f"[Attached: {path}]" for path in paths)]),
        sent_at=transaction.now,
        author_id=user_id,
        tag_attributes=_build_tag_attributes(user_id, timezone),
    )
    record_user_urls(transaction, thread, text)
    send_message(transaction, thread, message)


def start_trigger_firing(
    transaction: Transaction, spec: FiringSpec, channel_id: str, event_text: str
) -> Thread:
    conversation = start_firing(transaction, spec, channel_id)
    assert conversation  # `spec.id` is new
    record_user_urls(transaction, conversation, spec.prompt)
    event = InboxMessage(
        id=f"event:{spec.id}",
        kind="overheard",
        text=event_text,
        sent_at=0,
        tag_attributes={"from": f"the {spec.kind} that the trigger is about"},
    )
    add_context_messages(transaction, conversation, [event])
    return conversation


def decide_request(
    transaction: Transaction,
    request_id: str,
    user_id: str,
    decision: Decision,
    reply: str,
    args: dict[str, Any] | None,
    user_groups: Mapping[str, Sequence[str]],
) -> None:
    store_group_members(transaction, get_request(transaction, request_id), user_groups)
    apply_decision(transaction, request_id, user_id, decision, reply, args)


def deliver_events(transaction: Transaction, timezone: ZoneInfo) -> list[DeliveredEvent]:
    """Empty the outbox, and admit every firing."""
    thread_ids = {entry.thread_id for entry in list_outbox_backlog(transaction)}
    events = [event for thread_id in thread_ids for event in list_pending_events(transaction, thread_id)]
    delivered_events = []
    for event in sorted(events, key=lambda event: event.seq):
        thread = transaction.get_thread(event.thread_id)
        if event.kind == "firing" and (firing := find_firing(transaction, event.subject_id)):
            admit_firing(transaction, firing, _build_tag_attributes(firing.owner_id, timezone))
        content = (
            read_file(transaction, thread.conversation_id, event.subject_id) if event.kind == "file" else None
        )
        delivered_events.append(DeliveredEvent(event, thread, content))
    delete_delivered_events(transaction, events)
    return delivered_events


def is_idle(transaction: Transaction) -> bool:
    """Whether nothing can happen until a person acts or time passes."""
    # A run keeps its lease while an MCP server's form is open.
    blocked_thread_ids = {request.thread_id for request in list_requests(transaction) if request.is_form}
    return not (
        list_outbox_backlog(transaction)
        or list_ready_jobs(transaction)
        or list_due_times(transaction, transaction.now)
        or any(job.thread_id not in blocked_thread_ids for job in list_leased_jobs(transaction))
    )


def find_next_due_time(transaction: Transaction, until: float) -> float:
    """Return the time of the next schedule, wait, reminder or expiry, or `until` if that is earlier."""
    request_times = [request.next_timer_at for request in list_requests(transaction)]
    return min([until, *list_due_times(transaction, until), *request_times])


def list_requests(transaction: Transaction) -> list[InputRequest]:
    requests = list_all_open_requests(transaction, None, _MAX_REQUEST_COUNT)
    return sorted(requests, key=lambda request: request.number)


def list_task_records(transaction: Transaction, conversation_id: str) -> list[TaskRecord]:
    return [
        TaskRecord(
            task.id, task.agent_name, task.description, task.status, get_task_result(transaction, task)
        )
        for task in list_conversation_tasks(transaction, conversation_id)
    ]


def _build_tag_attributes(user_id: str, timezone: ZoneInfo) -> dict[str, str]:
    time_text = f"{datetime.now(timezone):%a %Y-%m-%d %H:%M %:z}"
    return {"from": user_id, "id": user_id, "time": time_text, "timezone": timezone.key}
