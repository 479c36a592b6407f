"""Ends a turn or a task, and wakes the parent conversation with a task's result."""

from datetime import UTC, datetime

from agents.core.entities import InboxMessage, Status, Thread
from agents.db.inbox import (
    discard_deferred_messages,
    insert_inbox_message,
    list_unread_messages,
    mark_context_only,
)
from agents.db.task_results import append_task_result, get_task_result
from agents.db.transaction import Transaction
from agents.services import state_machine
from agents.services.firing_outcomes import end_finished_firings, record_firing_answer
from agents.services.input_requests import withdraw_requests
from agents.services.provenance import record_task_output
from agents.services.report_files import discard_report_files, enqueue_report_files

MAX_RESULT_MESSAGE_LENGTH = 20_000


def add_answer(transaction: Transaction, thread: Thread, text: str) -> None:
    if text:
        if thread.origin and not thread.is_task:
            text = record_firing_answer(transaction, thread, text)
        transaction.add_outbox_event(thread.id, "answer", text)
        _store_result(transaction, thread, text)


def end_turn(transaction: Transaction, thread: Thread, status: Status, text: str) -> None:
    """Post the answer or failure. The thread finishes too, unless its inbox triggers another run."""
    if status == "success":
        add_answer(transaction, thread, text)
    else:
        transaction.add_outbox_event(thread.id, "failure", text)
        _store_result(transaction, thread, f"Failed: {text}")
    if thread.status == "waiting" or status != "success":
        withdraw_requests(transaction, thread)
        state_machine.set_status(transaction, thread, "running")
    state_machine.reset_turn_state(thread)
    if any(message.triggers_run for message in list_unread_messages(transaction, thread)):
        state_machine.mark_ready(transaction, thread)
    else:
        enqueue_report_files(transaction, thread)
        state_machine.complete_thread(transaction, thread, status)
        _wake_parent(transaction, thread)
        end_finished_firings(transaction, thread)


def terminate_thread(
    transaction: Transaction,
    thread: Thread,
    user_id: str,
    *,
    status: Status = "cancelled",
    notify_parent: bool = True,
) -> None:
    """End the thread's work now, with its deferred messages."""
    discard_deferred_messages(transaction, thread)
    triggers = [message for message in list_unread_messages(transaction, thread) if message.triggers_run]
    results = [message for message in triggers if message.kind == "result"]
    # Results are still reported, unless reporting them is the work that is being stopped.
    unreported = results if thread.resume_state == "resumable" or results != triggers else []
    mark_context_only(transaction, thread, [message.id for message in triggers if message not in unreported])
    state_machine.abort_run(transaction, thread)
    withdraw_requests(transaction, thread)
    state_machine.reset_turn_state(thread)
    if status == "timeout":
        reason = "The work was paused for an answer, and none came in time."
        transaction.add_outbox_event(thread.id, "failure", reason)
    else:
        reason = "A person cancelled this task." if notify_parent else "You cancelled this task."
        transaction.add_outbox_event(thread.id, "stopped", subject_id=user_id)
    _store_result(transaction, thread, reason)
    discard_report_files(transaction, thread)  # they remain in the task's own thread
    state_machine.complete_thread(transaction, thread, status)
    if notify_parent:
        _wake_parent(transaction, thread)
    if unreported:
        state_machine.activate_thread(transaction, thread, is_wake=True)
    if thread.remote_run_state and thread.resume_state == "aborted":
        state_machine.mark_ready(transaction, thread)  # for a run that only cancels the remote one
    end_finished_firings(transaction, thread)


def truncate_result(text: str, max_length: int) -> str:
    suffix = "\n[Cut short here. check_async_task returns all of it.]"
    return text if len(text) <= max_length else text[: max_length - len(suffix)] + suffix


def get_result_message_id(task: Thread) -> str:
    return f"result:{task.id}:{task.completion_count}"


def _store_result(transaction: Transaction, thread: Thread, text: str) -> None:
    if thread.is_task:
        append_task_result(transaction, thread, text)


def _wake_parent(transaction: Transaction, thread: Thread) -> None:
    if not (thread.is_task and thread.notify_parent):
        return
    message = InboxMessage(
        id=get_result_message_id(thread),
        kind="result",
        text=truncate_result(get_task_result(transaction, thread), MAX_RESULT_MESSAGE_LENGTH),
        sent_at=transaction.now,
        author_id=thread.requester_id,
        asker_ids=thread.asker_ids,
        tag_attributes={
            "task_id": thread.id,
            "agent": thread.agent_name,
            "status": thread.status,
            "time": f"{datetime.fromtimestamp(transaction.now, UTC):%a %Y-%m-%d %H:%M %:z}",
        },
    )
    conversation = transaction.get_thread(thread.conversation_id)
    insert_inbox_message(transaction, conversation, message)
    record_task_output(conversation, thread)
    state_machine.activate_thread(transaction, conversation, is_wake=True)
