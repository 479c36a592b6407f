"""Starts, steers and cancels threads, for people and the orchestrator alike."""

import hashlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from agents.core.entities import InboxMessage, Thread, UpdateStrategy
from agents.core.errors import UserFacingError
from agents.core.redaction import redact_secrets
from agents.db.inbox import insert_inbox_message
from agents.db.input_requests import list_open_requests
from agents.db.transaction import Transaction
from agents.services.approvers import revoke_auto_approvals
from agents.services.completion import terminate_thread
from agents.services.input_requests import withdraw_requests
from agents.services.origins import record_origin
from agents.services.provenance import record_message_author
from agents.services.state_machine import abort_run, activate_thread, mark_ready, set_status

# Without the characters that are mistaken for each other.
_ID_ALPHABET = "23456789abcdefghjkmnpqrstuvwxyz"
_TASK_ID_LENGTH = 6
_MAX_DESCRIPTION_LENGTH = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskSpec:
    parent_tool_call_id: str
    agent_name: str
    description: str
    requester_id: str
    update_strategy: UpdateStrategy = "interrupt"
    notify_parent: bool = True
    tool_arguments: dict[str, Any] | None = None
    forked_history: str = ""  # the conversation's messages, as JSON


def create_conversation(
    transaction: Transaction, conversation_id: str, channel_id: str, requester_id: str, description: str = ""
) -> Thread:
    """Return the existing conversation if there is one."""
    transaction.acquire_lock(conversation_id)
    conversation = Thread(
        id=conversation_id,
        conversation_id=conversation_id,
        channel_id=channel_id,
        requester_id=requester_id,
        description=normalize_description(description),
        created_at=transaction.now,
        updated_at=transaction.now,
        ended_at=transaction.now,
    )
    transaction.insert_thread(conversation)
    return transaction.get_thread(conversation_id)


def start_task(transaction: Transaction, conversation: Thread, spec: TaskSpec) -> Thread:
    """The task's id is derived from its tool call, so a repeated call starts nothing new."""
    for attempt in itertools.count():
        task = Thread(
            id=derive_short_id(f"{conversation.id} {spec.parent_tool_call_id} {attempt}", _TASK_ID_LENGTH),
            conversation_id=conversation.id,
            channel_id=conversation.channel_id,
            requester_id=spec.requester_id,
            created_at=transaction.now,
            updated_at=transaction.now,
            ended_at=transaction.now,
            agent_name=spec.agent_name,
            description=normalize_description(spec.description),
            parent_tool_call_id=spec.parent_tool_call_id,
            update_strategy=spec.update_strategy,
            notify_parent=spec.notify_parent,
            tool_arguments=spec.tool_arguments,
            exposure=conversation.exposure,  # the brief can repeat anything that the conversation has read
            origin=conversation.origin,
            asker_ids=conversation.asker_ids,
        )
        if transaction.insert_thread(task):
            break
        existing_task = transaction.get_thread(task.id)
        if existing_task.parent_tool_call_id == spec.parent_tool_call_id:
            return existing_task
    if spec.forked_history:
        history = InboxMessage(id="history", kind="history", text=spec.forked_history, sent_at=0)
        add_context_messages(transaction, task, [history])
    instruction = InboxMessage(
        id=f"brief:{task.id}", kind="brief", text=spec.description, sent_at=0, asker_ids=task.asker_ids
    )
    insert_inbox_message(transaction, task, instruction)
    activate_thread(transaction, task)
    return task


def add_context_messages(transaction: Transaction, thread: Thread, messages: Sequence[InboxMessage]) -> None:
    """They are read at the next turn, and trigger no run."""
    for message in messages:
        insert_inbox_message(transaction, thread, replace(message, triggers_run=False))
        record_message_author(thread, message)


def send_message(
    transaction: Transaction, thread: Thread, message: InboxMessage, *, overrides_requests: bool = False
) -> None:
    """Deliver `message` to a conversation, or steer a task under its update strategy."""
    if thread.tool_arguments is not None:
        raise UserFacingError(
            "That task is a tool running in the background, with no model to read a message."
        )
    is_deferred = thread.is_task and thread.update_strategy == "enqueue" and not thread.is_finished
    if not insert_inbox_message(transaction, thread, replace(message, is_deferred=is_deferred)):
        return
    thread.updated_at = transaction.now
    record_message_author(thread, message)
    if message.kind == "message":
        transaction.get_thread(thread.conversation_id).wake_count = 0
    if thread.is_finished:  # `message` starts its next turn
        record_origin(transaction, thread, [message])
    revoke_auto_approvals(transaction, thread, [message])
    awaits_person = thread.status == "waiting" and bool(list_open_requests(transaction, thread))
    if _is_interruptible(thread) and (not awaits_person or overrides_requests):
        abort_run(transaction, thread)
        withdraw_requests(transaction, thread)
        set_status(transaction, thread, "running")
        mark_ready(transaction, thread)
    activate_thread(transaction, thread)


def cancel_thread(
    transaction: Transaction, thread_id: str, user_id: str, *, notify_parent: bool = True
) -> Thread:
    """`user_id` is empty for the operator."""
    thread = transaction.get_thread(thread_id)
    if thread.is_finished:
        raise UserFacingError(
            f"Task {thread.id} has already ended ({thread.status})."
            if thread.is_task
            else "I am not working on anything here. To cancel a task, say stop in its own thread."
        )
    terminate_thread(transaction, thread, user_id, notify_parent=notify_parent)
    return thread


def retry_thread(transaction: Transaction, thread_id: str) -> None:
    thread = transaction.get_thread(thread_id)
    if thread.status not in ("error", "timeout"):
        raise UserFacingError("There is no failure to retry any more.")
    text = "Your last attempt failed, and a person asked you to try again. Carry on from where you were."
    notice = InboxMessage(
        id=f"retry:{thread.completion_count}", kind="notice", text=text, sent_at=transaction.now
    )
    insert_inbox_message(transaction, thread, notice)
    activate_thread(transaction, thread)


def parse_task_id(text: str) -> str:
    """Accept an id as people and models write it: in any case, quoted, or after `task_id:`."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    return words[-1] if words else ""


def derive_short_id(seed: str, length: int) -> str:
    digest = hashlib.blake2s(seed.encode(errors="replace"), digest_size=length).digest()
    return "".join(_ID_ALPHABET[byte % len(_ID_ALPHABET)] for byte in digest)


def _is_interruptible(thread: Thread) -> bool:
    # A task that waits for a worker is `pending`, even partway through a turn.
    has_started = thread.status in ("running", "waiting") or thread.resume_state == "resumable"
    return thread.is_task and thread.update_strategy == "interrupt" and has_started


def normalize_description(text: str) -> str:
    return " ".join(redact_secrets(text).split())[:_MAX_DESCRIPTION_LENGTH]
