"""A run's three transactions: claim the thread, save each step, and finish."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from agents.core.entities import InboxMessage, InputRequest, InputRequestSpec, RunJob, Thread, Usage
from agents.core.notifications import TaskProgressChanged
from agents.core.redaction import redact_secrets
from agents.core.steps import Step
from agents.db.checkpoints import (
    CheckpointRow,
    delete_checkpoint_channels,
    insert_checkpoint_rows,
    list_checkpoint_rows,
)
from agents.db.inbox import (
    find_user_timezone,
    list_unread_messages,
    mark_context_only,
    mark_deliverable,
    mark_messages_read,
)
from agents.db.input_requests import list_open_requests, list_unresumed_requests, update_request
from agents.db.transaction import Transaction
from agents.services import state_machine
from agents.services.approvers import revoke_auto_approvals
from agents.services.askers import record_askers
from agents.services.budgets import get_exceeded_limit, record_usage, reset_turn_budget
from agents.services.completion import add_answer, end_turn
from agents.services.form_withdrawal import withdraw_forms
from agents.services.input_requests import (
    get_or_create_request,
    list_resumable_requests,
)
from agents.services.origins import record_origin
from agents.services.recovery import (
    MAX_CRASH_COUNT,
    get_required_uptime,
    is_isolation_group_full,
    requires_isolation,
)
from agents.services.step_input import StepInput, list_deliverable_messages, load_step_input
from agents.services.steps import save_steps

log = logging.getLogger(__name__)

_MAX_PROGRESS_LENGTH = 200


class StaleEpochError(Exception):
    """The run's epoch is no longer its thread's, so it may not write."""


class ClaimedRun(NamedTuple):
    thread: Thread
    step_input: StepInput
    decisions: list[InputRequest]
    checkpoint_rows: list[CheckpointRow]
    requester_timezone: str | None  # of a task, whose first model call would otherwise wait for a read


class ClaimDeferred:
    """The thread still needs a run, but must wait for the worker's uptime or for capacity in its group."""


class IsolationRequired:
    """The thread still needs a run, but only a claim with `is_isolated` gets it."""


type ClaimResult = ClaimedRun | ClaimDeferred | IsolationRequired | None


@dataclass(slots=True, kw_only=True)
class PendingChanges:
    """All that a run has done since its last save."""

    deleted_channels: list[tuple[str, str]] = field(default_factory=list)  # each with its namespace first
    checkpoint_rows: list[CheckpointRow] = field(default_factory=list)
    read_message_ids: set[str] = field(default_factory=set)
    usage: Usage = field(default_factory=Usage)
    steps: list[Step] = field(default_factory=list)
    requester_id: str = ""
    accepted_messages: list[InboxMessage] = field(default_factory=list)
    asker_ids: list[str] = field(default_factory=list)  # of the messages that it was given
    progress_text: str | None = None
    interim_answer: str = ""  # the orchestrator's text beside its tool calls
    warnings: list[str] = field(default_factory=list)  # about what the saved history leaves out
    remote_run_state: dict[str, Any] | None = None

    @property
    def has_finished_step(self) -> bool:
        """Whether a whole step has ended, and not only one of its calls."""
        return bool(self.deleted_channels or self.remote_run_state)


class RunResult(NamedTuple):
    # "drained" stopped between steps, and "tidied" only cancelled a remote run. These are metric labels.
    kind: Literal["success", "error", "timeout", "paused", "drained", "tidied"]
    text: str = ""
    request_specs: Sequence[InputRequestSpec] = ()  # from LangGraph interrupts; our own are already stored
    consumed_message_ids: Sequence[str] = ()  # those that the run was given
    consumed_decision_ids: Sequence[str] = ()
    incomplete_answer: str = ""  # of a task that ends in an error


def claim_job(
    transaction: Transaction,
    job: RunJob,
    worker_id: str,
    *,
    uptime_seconds: float = math.inf,
    is_isolated: bool = False,
) -> ClaimResult:
    """Return None if `job` has nothing left to do."""
    thread = transaction.find_thread(job.thread_id)
    if thread is None:
        return None
    if thread.worker_id is not None:
        if thread.epoch == job.epoch + 1:  # this job's earlier delivery claimed it
            log.warning("A run's lease expired; requeueing: thread=%s", thread.id)
            state_machine.requeue_run(transaction, thread, has_crashed=True)
        return None
    if thread.epoch != job.epoch:
        return None
    if thread.is_ready and uptime_seconds < get_required_uptime(transaction, thread):
        return ClaimDeferred()
    if thread.is_ready and requires_isolation(thread) and not is_isolated:
        return IsolationRequired()
    claim = claim_thread(transaction, thread.id, worker_id)
    if thread.epoch == job.epoch:
        if thread.is_ready:
            return ClaimDeferred()
        # Otherwise the thread's next job would have this one's key, and could be dropped as a duplicate.
        state_machine.release_lease(thread)
    return claim


def claim_thread(transaction: Transaction, thread_id: str, worker_id: str) -> ClaimedRun | None:
    """Return None if the thread needs no run, has one, or may not run now."""
    thread = transaction.find_thread(thread_id)
    if thread is None or not thread.needs_run:
        return None
    if is_isolation_group_full(transaction, thread, worker_id):
        return None
    state_machine.clear_ready(thread)
    if thread.status == "pending":
        state_machine.set_status(transaction, thread, "running")
    elif thread.status == "waiting":
        withdraw_forms(transaction, thread)  # their calls ended with the previous run
    is_resuming = thread.resume_state == "resumable"
    messages = (
        list_deliverable_messages(transaction, thread) if is_resuming else _start_turn(transaction, thread)
    )
    if not thread.is_finished and not _admit_run(transaction, thread, messages):
        return None
    state_machine.acquire_lease(thread, worker_id)
    decisions = list_resumable_requests(transaction, thread) if is_resuming else []
    rows = list_checkpoint_rows(transaction, thread.id) if thread.save_sequence else []
    timezone = (
        find_user_timezone(transaction, thread.conversation_id, thread.requester_id)
        if thread.is_task
        else None
    )
    return ClaimedRun(thread, load_step_input(transaction, thread, messages), decisions, rows, timezone)


def check_fencing_token(transaction: Transaction, thread_id: str, epoch: int) -> Thread:
    """Raise `StaleEpochError` unless `epoch` is the thread's current epoch."""
    thread = transaction.find_thread(thread_id)
    if thread is None or thread.epoch != epoch:
        raise StaleEpochError
    return thread


def save_step(transaction: Transaction, thread: Thread, sequence: int, changes: PendingChanges) -> bool:
    """Return whether the run is within its budgets."""
    # Any other `sequence` repeats a commit whose reply was lost, or follows a save that failed.
    if sequence == thread.save_sequence + 1:
        thread.save_sequence = sequence
        _apply_changes(transaction, thread, changes)
    return get_exceeded_limit(transaction, thread) is None


def set_progress_text(transaction: Transaction, thread: Thread, text: str) -> None:
    if thread.is_task:
        thread.progress_text = " ".join(redact_secrets(text)[:1000].split())[:_MAX_PROGRESS_LENGTH]
        transaction.publish_after_commit(TaskProgressChanged(thread.id))


def finish_run(transaction: Transaction, thread: Thread, result: RunResult) -> None:
    state_machine.release_lease(thread)
    if result.kind in ("success", "paused") and result.consumed_decision_ids:
        for request in list_unresumed_requests(transaction, thread):
            if request.id in result.consumed_decision_ids:
                update_request(transaction, request, interrupt_id="")
    if thread.is_finished:  # the run only had a remote run to cancel
        state_machine.clear_ready(thread)
        if result.kind == "drained":
            state_machine.mark_ready(transaction, thread)
    elif result.kind == "success":
        state_machine.mark_idle(thread)
        end_turn(transaction, thread, "success", result.text)
    elif result.kind in ("error", "timeout"):
        state_machine.mark_aborted(thread)
        add_answer(transaction, thread, result.incomplete_answer)
        # Otherwise they would trigger the same failure for ever.
        mark_context_only(transaction, thread, result.consumed_message_ids)
        end_turn(transaction, thread, result.kind, result.text)
    elif result.kind == "paused":
        _suspend_run(transaction, thread, result.request_specs)
    elif not _pause_at_limit(transaction, thread):
        state_machine.mark_ready(transaction, thread)


def _start_turn(transaction: Transaction, thread: Thread) -> list[InboxMessage]:
    """Return all deliverable messages and, if none of them triggers a run, the first deferred one."""
    unread = list_unread_messages(transaction, thread)
    messages = [message for message in unread if not message.is_deferred]
    deferred = next((message for message in unread if message.is_deferred), None)
    if deferred and not any(message.triggers_run for message in messages):
        mark_deliverable(transaction, thread, deferred.id)
        messages.append(replace(deferred, is_deferred=False))
    record_origin(transaction, thread, messages)
    return messages


def _admit_run(transaction: Transaction, thread: Thread, messages: list[InboxMessage]) -> bool:
    """Return False after failing a thread in a crash loop, or pausing one at a limit."""
    if thread.crash_count > MAX_CRASH_COUNT:
        reason = f"The worker died {thread.crash_count} times in a row at the same step, so I gave up on it."
        message_ids = [message.id for message in messages]
        finish_run(transaction, thread, RunResult("error", reason, consumed_message_ids=message_ids))
        return False
    if thread.resume_state != "resumable":
        reset_turn_budget(thread)
    return not _pause_at_limit(transaction, thread)


def _apply_changes(transaction: Transaction, thread: Thread, changes: PendingChanges) -> None:
    record_askers(thread, changes.asker_ids)
    record_origin(transaction, thread, changes.accepted_messages)
    delete_checkpoint_channels(transaction, thread.id, changes.deleted_channels)
    insert_checkpoint_rows(transaction, thread.id, changes.checkpoint_rows)
    if changes.checkpoint_rows or changes.remote_run_state:
        state_machine.mark_resumable(thread)
    if changes.has_finished_step:
        state_machine.reset_crash_count(thread)
    thread.remote_run_state = changes.remote_run_state or thread.remote_run_state
    thread.requester_id = changes.requester_id or thread.requester_id
    if thread.auto_approved_tools and changes.read_message_ids:
        # A message may have been in the inbox since before the tool was auto-approved.
        unread = list_unread_messages(transaction, thread)
        revoke_auto_approvals(transaction, thread, [m for m in unread if m.id in changes.read_message_ids])
    save_steps(transaction, thread, changes.steps)  # while a deletion notice is still unread
    mark_messages_read(transaction, thread, changes.read_message_ids)
    record_usage(transaction, thread, changes.usage)
    for warning in changes.warnings:
        transaction.add_outbox_event(thread.id, "warning", warning)
    if changes.interim_answer:
        transaction.add_outbox_event(thread.id, "answer", changes.interim_answer)
    if changes.progress_text is not None:
        set_progress_text(transaction, thread, changes.progress_text)


def _suspend_run(transaction: Transaction, thread: Thread, specs: Sequence[InputRequestSpec]) -> None:
    stored_interrupt_ids = {request.interrupt_id for request in list_unresumed_requests(transaction, thread)}
    for spec in specs:
        if spec.interrupt_id not in stored_interrupt_ids:
            get_or_create_request(transaction, thread, spec)
    # People may have decided while the run was still stopping, or have auto-approved these calls.
    if (
        thread.is_ready
        or thread.status != "waiting"
        or (specs and list_resumable_requests(transaction, thread))
    ):
        state_machine.mark_ready(transaction, thread)


def _pause_at_limit(transaction: Transaction, thread: Thread) -> bool:
    if (limit := get_exceeded_limit(transaction, thread)) is None:
        return False
    state_machine.clear_ready(thread)
    if not any(request.kind == "limit" for request in list_open_requests(transaction, thread)):
        state_machine.release_lease(thread)  # the new epoch gives the next limit its own idempotency key
        get_or_create_request(transaction, thread, limit)
    return True
