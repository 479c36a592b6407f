"""The five async-task tools, which serve local, compiled and remote subagents and background tools."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Protocol

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, messages_to_dict
from langchain_core.tools import BaseTool, tool

from agents.core.entities import FINISHED_STATUSES, UNFINISHED_STATUSES, InboxMessage, Thread, UpdateStrategy
from agents.core.errors import NotFoundError, UserFacingError
from agents.db.input_requests import list_open_requests
from agents.db.task_results import get_task_result
from agents.db.threads import find_channel_tasks, list_conversation_tasks, list_requester_tasks
from agents.db.transaction import Transaction
from agents.runtime.context import RunToolRuntime, get_run, get_tool_call_key
from agents.runtime.context_messages import is_context_update
from agents.runtime.inbox_tracker import READ_MESSAGE_KEY
from agents.runtime.messages import escape_tags, strip_reasoning
from agents.runtime.run import Run
from agents.services.commands import TaskSpec, cancel_thread, parse_task_id, send_message, start_task
from agents.services.completion import get_result_message_id
from agents.services.provenance import add_exposure, record_task_output
from agents.tools.closure_tools import closure_tool
from agents.tools.hints import mark_idempotent, mark_read_only

_STATUSES = UNFINISHED_STATUSES + FINISHED_STATUSES
_NO_POLLING_INSTRUCTION = "Its result will reach you by itself. Do not check on it."


class BackgroundSubagent(Protocol):
    """The fields of a subagent's definition that `start_async_task` reads."""

    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def mode(self) -> str: ...
    @property
    def update_strategy(self) -> UpdateStrategy: ...
    @property
    def notify_parent(self) -> bool: ...


def build_task_tools(subagents: Mapping[str, BackgroundSubagent]) -> list[BaseTool]:
    subagent_list = "\n".join(f"- {name}: {subagent.description}" for name, subagent in subagents.items())

    @mark_idempotent
    @closure_tool(
        description="Start a subagent on a task in the background. Returns at once with the task's id."
        f"\n\nSubagents:\n{subagent_list}"
    )
    async def start_async_task(
        description: Annotated[str, "The whole task, with all the context that it needs and what to report."],
        subagent_type: str,
        runtime: RunToolRuntime,
    ) -> str:
        subagent = _get_subagent(subagents, subagent_type)
        if not description.strip():
            raise UserFacingError("The description is empty. Say what the task is.")
        return await start_task_from_tool(
            runtime,
            agent_name=subagent.name,
            description=description,
            update_strategy=subagent.update_strategy,
            notify_parent=subagent.notify_parent,
            forked_history=_serialize_history(runtime.state["messages"]) if subagent.mode == "fork" else "",
        )

    return [start_async_task, check_async_task, update_async_task, cancel_async_task, list_async_tasks]


async def start_task_from_tool(runtime: ToolRuntime[Any, Any], **spec_fields: Any) -> str:
    """Start the task that `spec_fields` describe as a `TaskSpec`, and return the tool's result."""
    run = get_run(runtime)
    spec = TaskSpec(
        requester_id=run.requester_id, parent_tool_call_id=get_tool_call_key(runtime), **spec_fields
    )

    def create_task(transaction: Transaction, conversation: Thread) -> Thread:
        _count_wake(conversation, run)
        return start_task(transaction, conversation, spec)

    task = await run.write(create_task)
    status_text = "It is pending until another task ends." if task.status == "pending" else "It has started."
    instruction = _NO_POLLING_INSTRUCTION if task.notify_parent else "It reports only in its own thread."
    return f"task_id: {task.id}\n{status_text} {instruction}"


@mark_read_only
@tool(response_format="content_and_artifact")
async def check_async_task(task_id: str, runtime: RunToolRuntime) -> tuple[str, dict[str, str]]:
    """Get a task's live status, and its whole result once it has ended."""
    run = runtime.context.run
    return await run.write(_check_task, task_id, run.requester_id)


@mark_idempotent
@tool
async def update_async_task(task_id: str, message: str, runtime: RunToolRuntime) -> str:
    """Send a task a correction or a follow-up. It keeps its id and history; a finished task starts again."""
    if not message.strip():
        raise UserFacingError("The message is empty.")
    run = runtime.context.run

    def send_update(transaction: Transaction, conversation: Thread) -> str:
        task = _get_own_task(transaction, conversation, task_id, run.requester_id)
        is_deferred = task.update_strategy == "enqueue" and not task.is_finished
        instruction = InboxMessage(
            id=get_tool_call_key(runtime),
            kind="brief",
            text=message,
            sent_at=transaction.now,
            author_id=run.requester_id,
            asker_ids=conversation.asker_ids,
        )
        send_message(transaction, task, instruction, overrides_requests=True)
        add_exposure(task, conversation.exposure)
        _count_wake(conversation, run)
        delivery_text = "will read this when its current run ends" if is_deferred else "has the message"
        return f"task_id: {task.id}\nIt {delivery_text}. {_NO_POLLING_INSTRUCTION}"

    return await run.write(send_update)


@mark_idempotent
@tool
async def cancel_async_task(task_id: str, runtime: RunToolRuntime) -> str:
    """Stop a task now, with any follow-ups that are queued for it."""
    run = runtime.context.run

    def cancel_task(transaction: Transaction, conversation: Thread) -> str:
        task = _get_own_task(transaction, conversation, task_id, run.requester_id)
        cancel_thread(transaction, task.id, run.requester_id, notify_parent=False)
        return f"task_id: {task.id}\nIt is cancelled."

    return await run.write(cancel_task)


@mark_read_only
@tool
async def list_async_tasks(
    runtime: RunToolRuntime,
    status_filter: Annotated[str | None, f"One of {', '.join(_STATUSES)}."] = None,
) -> str:
    """List this conversation's tasks, and the asker's others in this channel, with live statuses."""
    status = (status_filter or "all").strip().lower()
    if status not in ("all", *_STATUSES):
        raise UserFacingError(f"There is no status {status_filter}. Use one of: {', '.join(_STATUSES)}.")
    run = runtime.context.run
    return await run.write(_list_tasks, status, run.requester_id)


def _get_subagent(subagents: Mapping[str, BackgroundSubagent], name: str) -> BackgroundSubagent:
    by_normalized_name = {normalize_agent_name(key): subagent for key, subagent in subagents.items()}
    subagent = subagents.get(name) or by_normalized_name.get(normalize_agent_name(name))
    if subagent is None:
        raise NotFoundError(f"There is no subagent named {name}. Use one of: {', '.join(subagents)}.")
    return subagent


def normalize_agent_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _count_wake(conversation: Thread, run: Run) -> None:
    """Count a wake-up once, and only if it delegates more work: no other can be part of a loop."""
    if not run.is_user_initiated:
        conversation.wake_count = run.thread.wake_count + 1


def _list_tasks(transaction: Transaction, conversation: Thread, status: str, requester_id: str) -> str:
    tasks = [
        *list_conversation_tasks(transaction, conversation.id),
        *list_requester_tasks(transaction, conversation, requester_id, is_finished=False),
        *list_requester_tasks(transaction, conversation, requester_id, is_finished=True),
    ]
    tasks = [task for task in tasks if status in ("all", task.status)]
    for task in tasks:
        if task.conversation_id != conversation.id:
            add_exposure(conversation, task.exposure)  # its description can repeat what its author had read
    return _format_task_list(conversation, tasks)


def _check_task(
    transaction: Transaction, conversation: Thread, task_id: str, requester_id: str
) -> tuple[str, dict[str, str]]:
    """Return the tool's content and artifact."""
    task = _get_visible_task(transaction, conversation, task_id, requester_id)
    record_task_output(conversation, task)
    lines = [f"task_id: {task.id}", f"agent: {task.agent_name}", f"status: {task.status}"]
    is_own_task = task.conversation_id == conversation.id
    if is_own_task:
        transaction.get_thread(task.id).checked_at = transaction.now
    else:
        lines.append(f"description: {task.description}")
    if task.is_finished:
        lines.append(f"result, in the subagent's words:\n{get_task_result(transaction, task)}")
        return escape_tags("\n".join(lines)), {READ_MESSAGE_KEY: get_result_message_id(task)}
    for request in list_open_requests(transaction, task):
        if request.args:
            summary = f"{request.tool_name} {json.dumps(request.args)}"
        else:
            summary = request.text or request.tool_name
        lines.append(f"waiting for a person, who has been asked; you cannot decide it: {summary[:2000]}")
    if task.progress_text:
        lines.append(f"step: {task.progress_text}")
    lines.append(_NO_POLLING_INSTRUCTION if is_own_task else "It reports in the thread that started it.")
    return escape_tags("\n".join(lines)), {}


def _get_visible_task(
    transaction: Transaction, conversation: Thread, task_id: str, requester_id: str
) -> Thread:
    """Return a snapshot of a task of `conversation`, or of one that `requester_id` has in its channel."""
    for task in find_channel_tasks(transaction, conversation.channel_id, [parse_task_id(task_id)]):
        if task.conversation_id == conversation.id or task.requester_id == requester_id:
            return task
    task_list = _format_task_list(conversation, list_conversation_tasks(transaction, conversation.id)[-50:])
    raise NotFoundError(f"This conversation has no task {task_id}. Its tasks:\n{task_list}")


def _get_own_task(transaction: Transaction, conversation: Thread, task_id: str, requester_id: str) -> Thread:
    task = _get_visible_task(transaction, conversation, task_id, requester_id)
    if task.conversation_id != conversation.id:
        raise UserFacingError(
            f"Task {task.id} belongs to another thread. A reply to its card steers or stops it."
        )
    return transaction.get_thread(task.id)


def _format_task_list(conversation: Thread, tasks: Sequence[Thread]) -> str:
    lines = []
    for task in tasks:
        origin = "" if task.conversation_id == conversation.id else ", from another thread"
        lines.append(f"- {task.id} ({task.agent_name}, {task.status}{origin}): {task.description[:100]}")
    return escape_tags("\n".join(lines)) or "No tasks."


def _serialize_history(history: Sequence[AnyMessage]) -> str:
    """Return `history` as JSON, without the current step, whose tool calls have no results yet."""
    step_index = max(index for index, message in enumerate(history) if isinstance(message, AIMessage))
    # Reasoning is bound to the orchestrator's prefix, and context updates are about its own tasks.
    messages = strip_reasoning(
        [message for message in history[:step_index] if not is_context_update(message)]
    )
    return json.dumps(messages_to_dict(messages), default=str)
