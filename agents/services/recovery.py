"""Requeues threads whose run is gone, and isolates crash loops."""

from collections.abc import Collection

from agents.core.entities import Thread
from agents.db.threads import count_crashed_leases
from agents.db.transaction import Transaction
from agents.services.state_machine import requeue_run, set_status

# A thread that was running at several consecutive crashes resumes only on a worker that has stayed up
# without it for this multiple of `lease_seconds`. So a crash loop with another cause stops raising its count.
_UPTIME_FACTOR_BY_CRASH_COUNT = {3: 1, 4: 1, 5: 1, 6: 4, 7: 8}
MAX_CRASH_COUNT = max(_UPTIME_FACTOR_BY_CRASH_COUNT)
# It resumes in ever smaller groups, so that most threads finish their step, which resets their crash count.
_MAX_GROUP_SIZE_BY_CRASH_COUNT = {3: 32, 4: 4}


def get_required_uptime(transaction: Transaction, thread: Thread) -> float:
    """Return the seconds of uptime after which a worker may resume `thread`."""
    return _UPTIME_FACTOR_BY_CRASH_COUNT.get(thread.crash_count, 0) * transaction.policy.lease_seconds


def requires_isolation(thread: Thread) -> bool:
    """After the smallest group, its step runs with no other task, so that a crash is evidence against it."""
    return max(_MAX_GROUP_SIZE_BY_CRASH_COUNT) < thread.crash_count <= MAX_CRASH_COUNT


def is_isolation_group_full(transaction: Transaction, thread: Thread, worker_id: str) -> bool:
    """Return whether `worker_id` already runs as many repeatedly crashed threads as `thread` tolerates."""
    if (max_size := _MAX_GROUP_SIZE_BY_CRASH_COUNT.get(thread.crash_count)) is None:
        return False
    transaction.acquire_lock(f"isolation group of {worker_id}")
    return count_crashed_leases(transaction, worker_id, min(_MAX_GROUP_SIZE_BY_CRASH_COUNT)) >= max_size


def requeue_thread(transaction: Transaction, thread_id: str, epoch: int, *, has_crashed: bool) -> None:
    """Do nothing if the run with `epoch` has already ended."""
    thread = transaction.find_thread(thread_id)
    if thread and thread.epoch == epoch:
        requeue_run(transaction, thread, has_crashed=has_crashed)


def mark_waiting_for_worker(transaction: Transaction, thread_id: str) -> None:
    """Show a task for which no worker has capacity as pending."""
    thread = transaction.find_thread(thread_id)
    if thread and thread.needs_run and thread.status == "running":
        set_status(transaction, thread, "pending")


def report_uncancelled_tools(transaction: Transaction, thread_id: str, tool_names: Collection[str]) -> None:
    thread = transaction.find_thread(thread_id)
    if thread and thread.is_task and thread.status in ("cancelled", "timeout"):
        thread.progress_text = f"{', '.join(sorted(tool_names))} was already running and may still finish."
        transaction.add_outbox_event(thread.id, "task_changed")
