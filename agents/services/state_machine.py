"""Every change of a thread's status, readiness, lease, resume state, crash count and completion count."""

import math
from typing import NamedTuple

from agents.core.entities import FINISHED_STATUSES, Status, Thread
from agents.core.notifications import CancelRun, ConversationStatusChanged
from agents.db.threads import list_task_states
from agents.db.timers import deactivate_waits
from agents.db.transaction import Transaction

LEGAL_TRANSITIONS: dict[Status, set[Status]] = {
    "pending": {"running", "cancelled"},
    "running": {"pending", "waiting", *FINISHED_STATUSES},
    "waiting": {"running", "cancelled", "error", "timeout"},
    **{status: {"pending", "running"} for status in FINISHED_STATUSES},
}


class _TaskSlots(NamedTuple):
    free_count: int
    queued_task_ids: list[str]


# Status


def set_status(transaction: Transaction, thread: Thread, status: Status) -> None:
    if status == thread.status:
        return
    if status not in LEGAL_TRANSITIONS[thread.status]:
        raise ValueError(f"Illegal transition of thread {thread.id} from {thread.status} to {status}")
    thread.status = status
    thread.updated_at = transaction.now
    thread.ended_at = transaction.now if thread.is_finished else None
    if not thread.is_task:
        transaction.publish_after_commit(ConversationStatusChanged(thread.id))
        return
    transaction.add_outbox_event(thread.id, "task_changed")
    if status not in ("pending", "running"):
        _admit_pending_tasks(transaction, thread.conversation_id)


def activate_thread(transaction: Transaction, thread: Thread, *, is_wake: bool = False) -> None:
    """Make a finished thread read its inbox. An unfinished one will read it anyway."""
    if not thread.is_finished:
        return
    thread.progress_text = ""
    if thread.is_task and _get_task_slots(transaction, thread.conversation_id).free_count <= 0:
        set_status(transaction, thread, "pending")
    else:
        set_status(transaction, thread, "running")
        mark_ready(transaction, thread, is_wake=is_wake)


def complete_thread(transaction: Transaction, thread: Thread, status: Status) -> None:
    """Move to the finished `status`."""
    thread.completion_count += 1
    thread.auto_approved_tools = {}
    thread.progress_text = ""
    set_status(transaction, thread, status)


# Readiness


def mark_ready(transaction: Transaction, thread: Thread, *, is_wake: bool = False) -> None:
    """Request a run. Its job is enqueued by the transaction that leaves the thread ready and not leased."""
    thread.is_ready = True
    if is_wake and thread.pool == "conversations":
        transaction.woken_thread_ids.add(thread.id)


def clear_ready(thread: Thread) -> None:
    thread.is_ready = False


def reset_turn_state(thread: Thread) -> None:
    thread.is_ready = False
    thread.crash_count = 0
    thread.daily_limit_waived = False


# Lease


def acquire_lease(thread: Thread, worker_id: str) -> None:
    thread.epoch += 1
    thread.worker_id = worker_id


def release_lease(thread: Thread) -> None:
    """Advance the fencing token, so that the thread's run can write nothing more."""
    thread.worker_id = None
    thread.epoch += 1


def requeue_run(transaction: Transaction, thread: Thread, *, has_crashed: bool) -> None:
    """Release the lease. The next run resumes from the last saved step."""
    release_lease(thread)
    if has_crashed:
        thread.crash_count += 1
    mark_ready(transaction, thread)


def abort_run(transaction: Transaction, thread: Thread) -> None:
    """Release the lease and cancel its run. The next run starts with new input."""
    if thread.worker_id is not None:
        transaction.publish_after_commit(CancelRun(thread.id, thread.epoch))
    if thread.is_task:
        deactivate_waits(transaction, thread.id, until=math.inf)
    if thread.is_sleeping:
        thread.progress_text = ""
    release_lease(thread)
    mark_aborted(thread)
    thread.crash_count = 0


# Resume state


def mark_resumable(thread: Thread) -> None:
    thread.resume_state = "resumable"


def mark_idle(thread: Thread) -> None:
    thread.resume_state = "idle"


def mark_aborted(thread: Thread) -> None:
    if thread.resume_state == "resumable":
        thread.resume_state = "aborted"


def reset_crash_count(thread: Thread) -> None:
    thread.crash_count = 0


def _get_task_slots(transaction: Transaction, conversation_id: str) -> _TaskSlots:
    tasks = list_task_states(transaction, conversation_id)
    # A pending task that is ready has its slot, and waits only for a worker.
    used_count = sum(
        task.status == "running" or (task.status == "pending" and task.is_ready) for task in tasks
    )
    queued_ids = [task.id for task in tasks if task.status == "pending" and not task.is_ready]
    return _TaskSlots(transaction.policy.max_tasks_per_conversation - used_count, queued_ids)


def _admit_pending_tasks(transaction: Transaction, conversation_id: str) -> None:
    slots = _get_task_slots(transaction, conversation_id)
    for task_id in slots.queued_task_ids[: max(slots.free_count, 0)]:
        task = transaction.get_thread(task_id)
        set_status(transaction, task, "running")
        mark_ready(transaction, task)
