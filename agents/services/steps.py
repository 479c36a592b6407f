"""Saves a run's steps, and decides whose private data they may repeat."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agents.core.entities import Thread
from agents.core.errors import NotFoundError
from agents.core.steps import Step
from agents.db.steps import (
    find_first_private_time,
    has_deletion_notice,
    insert_steps,
    list_start_times,
    list_steps,
)
from agents.db.threads import list_threads
from agents.db.transaction import Transaction
from agents.services.askers import NO_ASKER

_NO_VIEWER = "nobody"


class VisibleSteps(NamedTuple):
    steps: list[Step]
    has_hidden_text: bool


def save_steps(transaction: Transaction, thread: Thread, steps: Sequence[Step]) -> None:
    insert_steps(transaction, thread, [_restrict_viewer(thread, step) for step in steps])


def save_remaining_steps(transaction: Transaction, thread_id: str, steps: Sequence[Step]) -> None:
    """Save those of `steps` that are not yet stored. Their run has lost its lease, so this is not fenced."""
    if (thread := transaction.find_thread(thread_id)) is None:
        return
    start_times = list_start_times(transaction, thread_id, min(step.started_at for step in steps))
    steps = [step for step in steps if step.started_at not in start_times]
    if has_deletion_notice(transaction, thread_id):  # the next run may already have read it
        steps = [_remove_texts(step) for step in steps]
    save_steps(transaction, thread, steps)


def list_visible_steps(transaction: Transaction, thread_id: str, viewer_id: str, limit: int) -> VisibleSteps:
    """Omit the texts of every step that follows a read of another person's private data."""
    if not (threads := list_threads(transaction, [thread_id])):
        raise NotFoundError("That conversation or task no longer exists.")
    steps = list_steps(transaction, thread_id, limit)
    cutoff = find_first_private_time(transaction, threads[0].conversation_id, viewer_id) or math.inf
    # By its end, because a call to a subagent starts before the subagent's reads.
    visible_steps = [
        step if step.started_at + step.duration_seconds < cutoff else _remove_texts(step) for step in steps
    ]
    return VisibleSteps(visible_steps, visible_steps != steps)


def _restrict_viewer(thread: Thread, step: Step) -> Step:
    """A turn can use the access of its requester and the grant of its latest asker, who may be two people."""
    if not (step.private_user_id or thread.exposure.private_sources):
        return step
    user_ids = {step.user_id, thread.requester_id, *thread.asker_ids[-1:]} - {"", NO_ASKER}
    return replace(step, private_user_id=user_ids.pop() if len(user_ids) == 1 else _NO_VIEWER)


def _remove_texts(step: Step) -> Step:
    return replace(step, arguments="", result="", traceback="")
