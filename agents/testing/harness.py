"""The test's side of the harness. It is synchronous: the agent runs on an event loop in another thread."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Self
from zoneinfo import ZoneInfo

import time_machine
from anyio.from_thread import start_blocking_portal

from agents.core.entities import InputRequest, Thread
from agents.core.policy import RuntimePolicy
from agents.core.suggestions import suggest_name
from agents.core.trigger_definitions import ReactionTrigger, ScheduleTrigger
from agents.core.trigger_entities import FiringSpec
from agents.db.transaction import Transaction
from agents.project.loader import load_agent
from agents.services.blobs import iter_bytes, store_blob
from agents.services.decisions import Decision, fire_request_timers
from agents.services.timers import fire_due_timers
from agents.testing import operations
from agents.testing.chat_history import StaticChatReader
from agents.testing.deployment import Model, replace_models, run_worker
from agents.testing.records import ConversationRecord, ToolCallRecord

DEFAULT_USER_ID = "U0USER"
DEFAULT_CHANNEL_ID = "C0TEST"
_POLL_INTERVAL_SECONDS = 0.01

type Files = Mapping[str, bytes | str]  # by name


class AgentFailedError(AssertionError):
    """A turn or a task failed, and the harness does not have `allow_failures`."""


@dataclass(kw_only=True)
class Conversation(ConversationRecord):
    """Each method returns once the agent is idle. A decision is by the requester, unless `user` is given."""

    harness: Harness = field(repr=False, compare=False)

    def send_message(self, text: str, *, user: str = DEFAULT_USER_ID, files: Files | None = None) -> None:
        self.harness.submit_message(self, text, user, files or {})

    def approve_request(
        self, request: InputRequest | None = None, *, user: str = "", args: dict[str, Any] | None = None
    ) -> None:
        """With `args`, approve an edited call."""
        decision: Decision = "approve" if args is None else "edit"
        self.harness.submit_decision(request or self._get_only_request(), user, decision, "", args)

    def reject_request(
        self, request: InputRequest | None = None, *, user: str = "", reason: str = ""
    ) -> None:
        self.harness.submit_decision(request or self._get_only_request(), user, "reject", reason, None)

    def answer_question(self, text: str, request: InputRequest | None = None, *, user: str = "") -> None:
        self.harness.submit_decision(request or self._get_only_request(), user, "answer", text, None)

    def _get_only_request(self) -> InputRequest:
        if len(self.requests) != 1:
            raise AssertionError(
                f"Expected 1 open request, and found {len(self.requests)}. With several, pass one of "
                f"`requests`. The conversation is: {self!r}"
            )
        return self.requests[0]


@dataclass(eq=False)
class Harness:
    """Runs the project in `project_directory` while entered. docs/testing.md explains each field."""

    project_directory: Path | str = "."
    model: Model | None = None
    subagent_models: Mapping[str, Model] = field(default_factory=dict)
    policy: RuntimePolicy = field(default_factory=RuntimePolicy)
    slack_history: Mapping[str, str] = field(default_factory=dict)
    user_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    start_time: str | None = None
    timezone: str = "UTC"
    allow_failures: bool = False
    timeout_seconds: float = 60

    def __enter__(self) -> Self:
        directory = Path(self.project_directory).resolve()
        self._conversations: dict[str, Conversation] = {}
        self._zone = ZoneInfo(self.timezone)
        self._agent = replace_models(load_agent(directory), self.model, self.subagent_models)
        policy = replace(self.policy, shutdown_seconds=0, fallback_model=None)
        with ExitStack() as stack:
            self._clock = stack.enter_context(time_machine.travel(self._get_start_timestamp()))
            self._portal = stack.enter_context(start_blocking_portal())
            reader = StaticChatReader(self.slack_history)
            worker = run_worker(directory, self._agent, policy, reader, self._add_tool_call)
            self._database = stack.enter_context(self._portal.wrap_async_context_manager(worker))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def conversations(self) -> list[Conversation]:
        """Oldest first, including those that schedules and triggers started."""
        return list(self._conversations.values())

    def start_conversation(
        self,
        text: str,
        *,
        user: str = DEFAULT_USER_ID,
        channel: str = DEFAULT_CHANNEL_ID,
        files: Files | None = None,
    ) -> Conversation:
        conversation = self._get_conversation(f"{channel}:{uuid.uuid4().hex}", channel)
        conversation.send_message(text, user=user, files=files)
        return conversation

    def fire_trigger(self, name: str, event_text: str, *, user: str = DEFAULT_USER_ID) -> Conversation:
        """Fire a message, reaction or webhook trigger, without its filters. `user` is who reacted."""
        triggers = {each.name: each for each in self._agent.triggers if not isinstance(each, ScheduleTrigger)}
        if (trigger := triggers.get(name)) is None:
            raise LookupError(f"No event trigger is named {name!r}. {suggest_name(name, triggers)}")
        owner_id = user if isinstance(trigger, ReactionTrigger) else trigger.owner
        spec = FiringSpec(
            id=uuid.uuid4().hex, kind=trigger.type, name=name, owner_id=owner_id, prompt=trigger.prompt
        )
        thread = self._run_transaction(operations.start_trigger_firing, spec, trigger.channel, event_text)
        self._wait_until_idle()
        return self._conversations[thread.id]

    def advance_clock(self, **duration: float) -> None:
        """Takes the arguments of `timedelta`. The clock stops at each due time until the agent is idle."""
        if (seconds := timedelta(**duration).total_seconds()) < 0:
            raise ValueError(f"The clock cannot move backwards: {duration}.")
        end_time, due_time = time.time() + seconds, 0.0
        while due_time < end_time:
            due_time = self._run_transaction(operations.find_next_due_time, end_time)
            self._clock.shift(max(due_time - time.time(), 0))
            self._portal.call(fire_request_timers, self._database)
            self._wait_until_idle()

    def submit_message(self, conversation: Conversation, text: str, user_id: str, files: Files) -> None:
        contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
        blobs = {
            name: self._portal.call(store_blob, self._database, iter_bytes(content))
            for name, content in contents.items()
        }
        self._run_transaction(operations.send_user_message, conversation, user_id, text, blobs, self._zone)
        self._wait_until_idle()

    def submit_decision(
        self, request: InputRequest, user_id: str, decision: Decision, reply: str, args: dict[str, Any] | None
    ) -> None:
        user_id = user_id or request.requester_id
        self._run_transaction(
            operations.decide_request, request.id, user_id, decision, reply, args, self.user_groups
        )
        self._wait_until_idle()

    def _wait_until_idle(self) -> None:
        deadline = time.monotonic() + self.timeout_seconds
        failures: list[str] = []
        while not self._portal.call(self._database.read, operations.is_idle):
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"The agent is still working after timeout_seconds={self.timeout_seconds}."
                )
            self._portal.call(fire_due_timers, self._database)
            failures += self._deliver_events()
            time.sleep(_POLL_INTERVAL_SECONDS)
        self._run_transaction(self._load_requests_and_tasks)
        if failures and not self.allow_failures:
            raise AgentFailedError("\n".join(failures))

    def _deliver_events(self) -> list[str]:
        """Return the text of each failure among them."""
        failures = []
        for event, thread, content in self._run_transaction(operations.deliver_events, self._zone):
            conversation = self._get_conversation(thread.conversation_id, thread.channel_id)
            if event.kind == "answer" and not thread.is_task:
                conversation.replies.append(event.text)
            elif event.kind == "failure":
                conversation.failures.append(event.text)
                failures.append(event.text)
            elif content is not None:
                conversation.shared_files[event.text] = content
        return failures

    def _load_requests_and_tasks(self, transaction: Transaction) -> None:
        requests = operations.list_requests(transaction)
        for conversation in self.conversations:
            conversation.requests = [each for each in requests if each.conversation_id == conversation.id]
            conversation.tasks = operations.list_task_records(transaction, conversation.id)

    def _add_tool_call(self, thread: Thread, tool_call: ToolCallRecord) -> None:
        self._get_conversation(thread.conversation_id, thread.channel_id).tool_calls.append(tool_call)

    def _get_conversation(self, conversation_id: str, channel_id: str) -> Conversation:
        conversation = Conversation(id=conversation_id, channel=channel_id, harness=self)
        return self._conversations.setdefault(conversation_id, conversation)

    def _get_start_timestamp(self) -> float:
        if self.start_time is None:
            return time.time()
        start_time = datetime.fromisoformat(self.start_time)
        return start_time.replace(tzinfo=start_time.tzinfo or self._zone).timestamp()

    def _run_transaction[**P, T](
        self, operation: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self._portal.call(partial(self._database.write, operation, *args, **kwargs))
