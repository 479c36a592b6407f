"""One run of one thread: its fenced writes, its unsaved changes and its step timeout."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Concatenate, Protocol

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.runtime import RunControl

from agents.core.entities import InboxMessage, Thread
from agents.core.steps import Step
from agents.db.database import Database
from agents.db.inbox import find_user_timezone
from agents.db.transaction import Transaction
from agents.runtime.checkpointer import FencedCheckpointSaver, PendingWrite
from agents.runtime.inbox_tracker import InboxTracker
from agents.runtime.progress_reporter import ProgressReporter, describe_step
from agents.runtime.step_recorder import RunObserver, StepRecorder
from agents.runtime.usage_tracker import UsageTracker
from agents.services.askers import NO_ASKER
from agents.services.run_lifecycle import (
    ClaimedRun,
    PendingChanges,
    RunResult,
    check_fencing_token,
    finish_run,
    save_step,
    set_progress_text,
)
from agents.services.step_input import StepInput, load_step_input

# For a project's own graph, where no runtime holds a `RunContext`, and for code that has no runtime.
current_run: ContextVar[Run] = ContextVar("current_run")


class GraphExecutor(Protocol):
    async def execute(self, run: Run) -> RunResult: ...


class Run:
    def __init__(self, database: Database, claim: ClaimedRun, observers: Sequence[RunObserver] = ()) -> None:
        self.database = database
        self.thread = claim.thread  # a snapshot from the claim
        self.initial_messages = claim.step_input.messages
        self.decisions = claim.decisions
        self.latest_step_input = claim.step_input
        self.is_resuming = claim.thread.resume_state == "resumable"
        self.requester_id = claim.thread.requester_id
        self.is_user_initiated = self.is_resuming  # as opposed to woken by a task's result
        self.has_interim_answer = False  # since the latest user message
        self.is_detachable = False  # its graph runs on a remote server, and outlives this process
        self.uncancelled_tools: set[str] = set()  # synchronous tools that still run after a cancel
        self.applied_approval_ids: set[str] = set()  # of the `decisions` whose call has started

        self.pending_changes = PendingChanges()
        self.checkpointer = FencedCheckpointSaver(self, claim.checkpoint_rows)
        self.inbox_tracker = InboxTracker(claim)
        self.step_recorder = StepRecorder(
            claim.thread.agent_name, self.requester_id, _get_turn_user_id(claim.thread)
        )
        self.usage_tracker = UsageTracker(database.policy, self.step_recorder)
        self.progress_reporter = ProgressReporter(lambda line: self.write(set_progress_text, line))
        self.control = RunControl()
        self.step_timeout = asyncio.timeout(database.policy.max_step_seconds)
        self.on_step_saved: Callable[[], None] = lambda: None

        self._observers = observers
        self._is_step_input_fresh = True
        self._has_unsaved_tool_results = False
        self._posted_warnings: set[str] = set()
        self._timezone_by_user = {self.requester_id: claim.requester_timezone}
        self._unreported_response: AIMessage | None = None
        self._save_sequence = claim.thread.save_sequence
        self._save_lock = asyncio.Lock()

    async def write[**P, T](
        self,
        operation: Callable[Concatenate[Transaction, Thread, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Call `operation` with the current thread, or raise `StaleEpochError` if the lease is lost."""

        def run_fenced(transaction: Transaction) -> T:
            thread = check_fencing_token(transaction, self.thread.id, self.thread.epoch)
            return operation(transaction, thread, *args, **kwargs)

        return await self.database.write(run_fenced)

    async def fetch_new_messages(self) -> list[InboxMessage]:
        """Refresh `latest_step_input`, and return its messages that are not yet in flight."""
        if not self._is_step_input_fresh:
            self.latest_step_input = await self.database.read(load_step_input, self.thread)
        self._is_step_input_fresh = False
        return self.inbox_tracker.exclude_in_flight(self.latest_step_input.messages)

    def accept_messages(self, messages: Sequence[InboxMessage]) -> None:
        """Record that the graph is given `messages`, and on whose behalf a conversation now acts."""
        self.inbox_tracker.mark_in_flight(messages)
        self.pending_changes.accepted_messages += messages
        if self.thread.is_task:
            self.add_askers(messages)
            return
        for message in messages:
            if not message.triggers_run:
                continue
            if message.kind != "result" or not self.is_user_initiated:
                self.add_askers([message])
            if message.kind == "message":
                self.requester_id = message.author_id
                self.is_user_initiated = True
                self.has_interim_answer = False
            elif message.kind == "result" and not self.is_user_initiated:
                self.requester_id = message.author_id
        self.step_recorder.user_id = self.step_recorder.requester_id = self.requester_id

    def report_new_steps(self) -> list[Step]:
        """Pass the steps recorded since the last call to the observers, and return them."""
        if records := self.step_recorder.take_steps():
            for observer in self._observers:
                observer.on_steps(self.thread, records)
        return [record.step for record in records]

    def add_askers(self, messages: Sequence[InboxMessage]) -> None:
        for message in messages:
            if message.triggers_run:
                self.pending_changes.asker_ids += message.asker_ids or filter(None, [message.author_id])
                if self.thread.is_task and message.author_id:
                    self.step_recorder.user_id = message.author_id

    async def get_requester_timezone(self) -> str:
        user_id = self.requester_id
        if (timezone := self._timezone_by_user.get(user_id)) is None:
            timezone = await self.database.read(find_user_timezone, self.thread.conversation_id, user_id)
            self._timezone_by_user[user_id] = timezone
        return timezone

    async def post_warning(self, text: str) -> None:
        """Show `text` in the thread now, at most once in this run."""
        if text not in self._posted_warnings:
            self._posted_warnings.add(text)
            await self.write(
                lambda transaction, thread: transaction.add_outbox_event(thread.id, "warning", text)
            )

    def on_checkpoint(self, writes: Sequence[PendingWrite], *, has_tool_calls: bool) -> None:
        """Receive from the checkpointer the `writes` that a new checkpoint holds."""
        for message in _extract_messages(writes):
            self.inbox_tracker.record_checkpointed_message(message)
            if isinstance(message, AIMessage):
                self._unreported_response = message
            self._has_unsaved_tool_results = isinstance(message, ToolMessage)
        response = self._unreported_response
        if has_tool_calls and response and response.tool_calls:
            self._unreported_response = None
            if self.thread.is_task:
                self.pending_changes.progress_text = describe_step(response.text, response.tool_calls)
            elif (text := response.text.strip()) and not self.thread.is_unattended:
                self.pending_changes.interim_answer = text
                self.has_interim_answer = True

    async def save_changes(self) -> None:
        """Store the pending changes, and restart the step timeout."""
        async with self._save_lock:
            self._is_step_input_fresh = False
            precedes_model_call, self._has_unsaved_tool_results = self._has_unsaved_tool_results, False
            sequence, changes = await self._take_pending_changes()
            is_within_budget, step_input = await self.write(
                _save_and_load, sequence, changes, loads_input=precedes_model_call
            )
            if step_input:
                self.latest_step_input, self._is_step_input_fresh = step_input, True
            if not is_within_budget:
                self.control.request_drain("budget")
            if changes.has_finished_step:
                self.on_step_saved()
        if not self.step_timeout.expired():
            now = asyncio.get_running_loop().time()
            self.step_timeout.reschedule(now + self.database.policy.max_step_seconds)

    async def save_result(self, result: RunResult) -> None:
        """Store the pending changes and `result` in one transaction, which releases the lease."""
        has_saved = self._save_sequence != self.thread.save_sequence
        if result.kind == "drained" and not has_saved and not self.is_resuming:
            await self.write(finish_run, result)  # it took no step, so its input stays only in the inbox
            return
        self.step_recorder.interrupt_active_calls()
        sequence, changes = await self._take_pending_changes()
        result = result._replace(
            consumed_message_ids=self.inbox_tracker.consumed_message_ids,
            consumed_decision_ids=self.inbox_tracker.consumed_decision_ids,
        )
        await self.write(_save_and_finish, sequence, changes, result)

    async def _take_pending_changes(self) -> tuple[int, PendingChanges]:
        # Incremented first: after a failed save, the gap stops later ones from storing a partial history.
        self._save_sequence += 1
        usage = await self.usage_tracker.take_usage()
        changes, self.pending_changes = self.pending_changes, PendingChanges()
        changes.deleted_channels, changes.checkpoint_rows = self.checkpointer.take_changes()
        changes.read_message_ids = self.inbox_tracker.take_read_ids()
        changes.usage = usage
        if steps := self.report_new_steps():
            changes.steps = steps
        changes.requester_id = self.requester_id
        return self._save_sequence, changes


def _get_turn_user_id(thread: Thread) -> str:
    """A task keeps its requester, but a turn that another person steered is theirs, also once resumed."""
    is_resuming_task = thread.is_task and thread.resume_state == "resumable"
    latest_asker_id = thread.asker_ids[-1] if is_resuming_task and thread.asker_ids else ""
    return thread.requester_id if latest_asker_id in ("", NO_ASKER) else latest_asker_id


def _save_and_load(
    transaction: Transaction, thread: Thread, sequence: int, changes: PendingChanges, *, loads_input: bool
) -> tuple[bool, StepInput | None]:
    """With `loads_input`, the next model call needs no transaction of its own."""
    is_within_budget = save_step(transaction, thread, sequence, changes)
    return is_within_budget, load_step_input(transaction, thread) if loads_input else None


def _save_and_finish(
    transaction: Transaction, thread: Thread, sequence: int, changes: PendingChanges, result: RunResult
) -> None:
    save_step(transaction, thread, sequence, changes)
    finish_run(transaction, thread, result)


def _extract_messages(writes: Sequence[PendingWrite]) -> Iterator[BaseMessage]:
    for write in writes:
        if write.channel == "messages":
            values: list[Any] = write.value if isinstance(write.value, list) else [write.value]
            yield from (value for value in values if isinstance(value, BaseMessage))
