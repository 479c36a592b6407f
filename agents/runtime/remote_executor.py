"""Runs a graph on an Agent Protocol server, which needs no Sidethread code.

Each remote run's key is stored before the run starts, so a worker that takes over the task finds that run
and starts no other. Servers differ in how they treat a second run on a thread, so the old one is cancelled.
"""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import httpx
from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph_sdk.schema import StreamPart

from agents.core.errors import UpstreamError
from agents.core.redaction import redact_external_text
from agents.core.retry import call_with_retry
from agents.db.transaction import Transaction
from agents.runtime.agent_protocol_client import (
    ACTIVE_RUN_STATUSES,
    AgentProtocolClient,
    RemoteThread,
    get_run_key,
)
from agents.runtime.answers import build_run_result
from agents.runtime.interrupts import build_request_specs, build_resume_values
from agents.runtime.messages import build_repair_messages, convert_inbox_messages
from agents.runtime.progress_reporter import describe_step
from agents.runtime.run import Run
from agents.services.run_lifecycle import RunResult, StaleEpochError

_INITIAL_POLL_DELAY_SECONDS = 0.05
_MAX_POLL_DELAY_SECONDS = 5.0


@dataclass(kw_only=True)
class RemoteRunState:
    """The field names are stored, as the JSON keys of `Thread.remote_run_state`."""

    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    items: list[str] = field(default_factory=list)  # the ids of the inbox messages that it starts with
    decisions: list[str] = field(default_factory=list)  # or of the input requests that it resumes with
    run_id: str = ""
    event: str = "-1"  # the id of the last event processed; "-1" means none
    reply: str | None = None  # the id of the last model response whose usage was recorded


class _RunStillActiveError(Exception):
    """The event stream ended before the remote run did."""


class RemoteGraphExecutor:
    def __init__(self, graph_id: str, url: str, headers: Mapping[str, str]) -> None:
        self.graph_id = graph_id
        self.client = AgentProtocolClient(url, headers)

    async def execute(self, run: Run) -> RunResult:
        run.is_detachable = True
        async with self.client.open_thread(run, self.graph_id) as remote_thread:
            remote_run = RemoteRun(run, remote_thread)
            if run.thread.is_finished:
                return await remote_run.clean_up_cancelled_task()
            return await remote_run.run_to_completion()


class RemoteRun:
    def __init__(self, run: Run, remote_thread: RemoteThread) -> None:
        self._run = run
        self._remote_thread = remote_thread
        self._state = _load_or_create_state(run)
        self._error_text = ""

    async def clean_up_cancelled_task(self) -> RunResult:
        try:
            await self._cancel_active_runs(await self._remote_thread.list_recent_runs())
        except UpstreamError:
            self._run.uncancelled_tools.add("The remote run")
        return RunResult("tidied")

    async def run_to_completion(self) -> RunResult:
        run, state = self._run, self._state
        run.inbox_tracker.set_remote_input(state.items, state.decisions)
        run.add_askers(run.initial_messages)
        if run.thread.remote_run_state is None:
            await self._remote_thread.create_if_missing()
        try:
            if not state.run_id:
                await self._remote_thread.call_with_retry(self._find_or_start_run)
            return await self._build_result(await self._wait_for_final_status())
        except asyncio.CancelledError:
            if run.step_timeout.expired() and state.run_id:
                with suppress(UpstreamError):
                    await self._remote_thread.cancel_run(state.run_id)
            raise

    async def _find_or_start_run(self) -> None:
        server_runs = await self._remote_thread.list_recent_runs()
        for server_run in server_runs:
            if get_run_key(server_run) == self._state.key:
                self._state.run_id = server_run["run_id"]
                return
        await self._cancel_active_runs(server_runs)
        payload = await self._build_payload()
        await self._save_state()
        start_task = asyncio.ensure_future(self._remote_thread.start_run(self._state.key, payload))
        try:
            self._state.run_id = await asyncio.shield(start_task)
            await self._save_state()
        except asyncio.CancelledError, StaleEpochError:
            # The next worker may list the runs before this one exists, so this worker completes the request.
            with suppress(httpx.HTTPError, UpstreamError):
                self._state.run_id = await start_task
                if not await self._run.database.read(self._is_current_remote_run):
                    await self._remote_thread.cancel_run(self._state.run_id)
            raise

    def _is_current_remote_run(self, transaction: Transaction) -> bool:
        thread = transaction.find_thread(self._run.thread.id)
        if thread is None or not thread.remote_run_state or thread.resume_state != "resumable":
            return False
        return bool(thread.remote_run_state["key"] == self._state.key)

    async def _cancel_active_runs(self, server_runs: list[Any]) -> None:
        for server_run in server_runs:
            if server_run["status"] in ACTIVE_RUN_STATUSES:
                await self._run.save_changes()  # checks the epoch: this may be a successor's run
                await self._remote_thread.cancel_run(server_run["run_id"])

    async def _build_payload(self) -> dict[str, Any]:
        run = self._run
        graph_state = await self._remote_thread.fetch_state() if run.thread.remote_run_state else {}
        if decisions := [request for request in run.decisions if request.id in self._state.decisions]:
            return {"command": {"resume": build_resume_values(decisions)}}
        has_pending_writes = any(task.get("result") for task in graph_state.get("tasks") or ())
        repairs = build_repair_messages(_get_history(graph_state), has_pending_writes=has_pending_writes)
        inbox_messages = [message for message in run.initial_messages if message.id in self._state.items]
        return {"input": {"messages": [*repairs, *convert_inbox_messages(inbox_messages)]}}

    async def _wait_for_final_status(self) -> str:
        """Rejoin the stream until the run ends. If the server has no stream, this polls the run's status."""
        return await call_with_retry(
            self._consume_stream,
            is_retryable=lambda error: isinstance(error, _RunStillActiveError),
            initial_delay=_INITIAL_POLL_DELAY_SECONDS,
            max_delay=_MAX_POLL_DELAY_SECONDS,
        )

    async def _consume_stream(self) -> str:
        """Return the run's final status, or raise `_RunStillActiveError`."""
        events = self._remote_thread.stream_events(self._state.run_id, self._state.event)
        async with aclosing(events):
            async for event in events:
                await self._handle_event(event)
        server_run = await self._remote_thread.fetch_run(self._state.run_id)
        if server_run["status"] in ACTIVE_RUN_STATUSES:
            raise _RunStillActiveError
        self._error_text = server_run.get("error_message") or self._error_text
        return str(server_run["status"])

    async def _handle_event(self, event: StreamPart) -> None:
        self._state.event = event.id or self._state.event
        match event.event.partition("|")[0], event.data:  # a subgraph's events have its name as a suffix
            case "custom", chunk:
                self._run.progress_reporter.report_custom_chunk(chunk)
            case "error", {"error": error_type, "message": message}:
                self._error_text = f"{error_type}: {message}"
            case "updates", dict(updates) if any(updates.values()):
                for update in updates.values():
                    self._record_response(update)
                # Only now is the input in the remote history: a run that is cancelled while queued drops it.
                self._run.inbox_tracker.mark_input_read()
                await self._save_state()

    def _record_response(self, update: object) -> None:
        """Record the usage and progress of the model response, if any, that ends a node's `update`."""
        match update:
            case {"messages": [*_, {"type": "ai"} as response]} if response.get("id") != self._state.reply:
                self._state.reply = response.get("id")
                metadata = response.get("response_metadata") or {}
                self._run.usage_tracker.record_remote_call(
                    response.get("usage_metadata"),
                    metadata.get("model_provider", ""),
                    metadata.get("model_name", ""),
                )
                if tool_calls := response.get("tool_calls"):
                    text = convert_to_messages([response])[0].text
                    self._run.pending_changes.progress_text = describe_step(text, tool_calls)

    def _record_missed_responses(self, history: list[Any]) -> None:
        """Record the responses that arrived while the stream was disconnected."""
        message_ids = [message.get("id") for message in history]
        last_id = self._state.reply
        start_index = message_ids.index(last_id) + 1 if last_id in message_ids else -1
        for message in history[start_index:]:
            self._record_response({"messages": [message]})

    async def _build_result(self, status: str) -> RunResult:
        graph_state = await self._remote_thread.fetch_state()
        pending_tasks = [task for task in graph_state.get("tasks") or () if not task.get("result")]
        interrupts = [interrupt for task in pending_tasks for interrupt in task.get("interrupts") or ()]
        if status == "interrupted":
            # Aegra reports a pause with the status of a cancel. A cancel keeps the resumed interrupts.
            if not interrupts or self._includes_resumed_interrupt(interrupts):
                return RunResult("error", "The run was stopped on the remote server.")
        elif status != "success":
            task_error = next((str(task["error"]) for task in pending_tasks if task.get("error")), status)
            text = f"The remote run failed: {redact_external_text(self._error_text or task_error)}"
            return RunResult("timeout" if status == "timeout" else "error", text)
        self._run.inbox_tracker.mark_input_read()
        if interrupts:
            return RunResult("paused", request_specs=build_request_specs(interrupts, self._run.thread.epoch))
        if graph_state.get("next"):
            return RunResult("error", "The remote graph has a static breakpoint. Call interrupt() instead.")
        result = build_run_result(_get_history(graph_state), is_task=True)
        if not result.text:
            return RunResult("error", "The remote graph ended without an answer in its `messages`.")
        self._record_missed_responses(graph_state["values"]["messages"])
        return result

    def _includes_resumed_interrupt(self, interrupts: list[Any]) -> bool:
        resumed_ids = {
            request.interrupt_id for request in self._run.decisions if request.id in self._state.decisions
        }
        return any(interrupt["id"] in resumed_ids for interrupt in interrupts)

    async def _save_state(self) -> None:
        self._run.pending_changes.remote_run_state = asdict(self._state)
        await self._run.save_changes()


def _load_or_create_state(run: Run) -> RemoteRunState:
    if not run.is_resuming or run.thread.remote_run_state is None:
        return RemoteRunState(items=[message.id for message in run.initial_messages])
    stored_state = RemoteRunState(**run.thread.remote_run_state)
    decision_ids = [request.id for request in run.decisions]
    if decision_ids and set(decision_ids).isdisjoint(stored_state.decisions):
        return RemoteRunState(decisions=decision_ids, reply=stored_state.reply)
    return stored_state


def _get_history(graph_state: Mapping[str, Any]) -> list[BaseMessage]:
    return convert_to_messages((graph_state.get("values") or {}).get("messages", []))
