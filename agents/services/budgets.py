"""The limits at which a run pauses to ask whether to continue."""

from typing import NamedTuple

from agents.core.entities import InputRequestSpec, Thread, Usage
from agents.core.policy import RuntimePolicy
from agents.db.daily_costs import add_todays_cost, get_todays_cost
from agents.db.firings import add_firing_cost, get_budget_dollars, reset_budget_dollars
from agents.db.transaction import Transaction

_SCHEDULE_BUDGET_SECONDS = 86_400


class _ExceededLimit(NamedTuple):
    setting_name: str
    message: str


def record_usage(transaction: Transaction, thread: Thread, usage: Usage) -> None:
    thread.total_usage = thread.total_usage.add_usage(usage)
    thread.budget_usage = thread.budget_usage.add_usage(usage)
    if usage.dollars and transaction.policy.max_daily_dollars is not None:
        add_todays_cost(transaction, usage.dollars)
    if usage.dollars and thread.origin and thread.is_unattended:
        add_firing_cost(transaction, thread.origin.firing_id, usage.dollars)


def renew_schedule_budget(transaction: Transaction, thread: Thread) -> None:
    if thread.origin:
        reset_budget_dollars(transaction, thread.origin.name, transaction.now - _SCHEDULE_BUDGET_SECONDS)


def reset_turn_budget(thread: Thread) -> None:
    """Cost is not reset, because its limit applies to the whole task."""
    thread.budget_usage = Usage(dollars=thread.budget_usage.dollars)


def get_exceeded_limit(transaction: Transaction, thread: Thread) -> InputRequestSpec | None:
    """Return the request to continue past the first limit that `thread` has reached."""
    limit = (
        _check_thread_limits(transaction.policy, thread)
        or _check_schedule_limit(transaction, thread)
        or _check_daily_limit(transaction, thread)
    )
    if limit is None:
        return None
    return InputRequestSpec(
        kind="limit",
        idempotency_key=f"limit:{thread.epoch}",
        tool_name=limit.setting_name,
        text=limit.message,
    )


def _check_thread_limits(policy: RuntimePolicy, thread: Thread) -> _ExceededLimit | None:
    usage = thread.budget_usage
    if usage.calls >= policy.max_model_calls:
        return _ExceededLimit(
            "max_model_calls", f"This run has reached its limit of {policy.max_model_calls:,} model calls."
        )
    if usage.tokens >= policy.max_tokens:
        return _ExceededLimit(
            "max_tokens", f"This run has reached its limit of {policy.max_tokens:,} tokens."
        )
    if usage.seconds >= policy.max_run_seconds:
        minutes = policy.max_run_seconds / 60
        return _ExceededLimit("max_run_seconds", f"This run has reached its limit of {minutes:.3g} minutes.")
    if thread.is_task and policy.max_task_dollars is not None and usage.dollars >= policy.max_task_dollars:
        return _ExceededLimit(
            "max_task_dollars", f"This task has reached its limit of ${policy.max_task_dollars:,.2f}."
        )
    if thread.resume_state != "resumable" and thread.wake_count >= policy.max_wakes:
        return _ExceededLimit(
            "max_wakes", f"Results have led to more work {thread.wake_count} times with nobody speaking."
        )
    return None


def _check_schedule_limit(transaction: Transaction, thread: Thread) -> _ExceededLimit | None:
    if not (thread.origin and thread.is_unattended):
        return None
    name, max_dollars = thread.origin.name, transaction.policy.max_schedule_dollars
    if get_budget_dollars(transaction, name, transaction.now - _SCHEDULE_BUDGET_SECONDS) < max_dollars:
        return None
    noun = "schedule" if thread.origin.kind == "schedule" else "trigger"
    return _ExceededLimit(
        "max_schedule_dollars", f"This {noun} has reached its limit of ${max_dollars:,.2f} in 24 hours."
    )


def _check_daily_limit(transaction: Transaction, thread: Thread) -> _ExceededLimit | None:
    max_dollars = transaction.policy.max_daily_dollars
    if max_dollars is None or thread.daily_limit_waived or get_todays_cost(transaction) < max_dollars:
        return None
    return _ExceededLimit(
        "max_daily_dollars", f"Today's spending has reached its limit of ${max_dollars:,.2f}."
    )
