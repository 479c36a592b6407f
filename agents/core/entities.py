"""The stored records. Each field of a dataclass here is a column of the same name."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agents.core.approvers import is_group_id

Status = Literal["pending", "running", "waiting", "success", "error", "cancelled", "timeout"]
UNFINISHED_STATUSES: tuple[Status, ...] = ("pending", "running", "waiting")
FINISHED_STATUSES: tuple[Status, ...] = ("success", "error", "cancelled", "timeout")

# The graph is at its end, is partway and will be resumed, or is partway and will get new input.
ResumeState = Literal["idle", "resumable", "aborted"]
UpdateStrategy = Literal["interrupt", "enqueue"]
WorkerPool = Literal["conversations", "tasks"]
WORKER_POOLS: tuple[WorkerPool, ...] = ("conversations", "tasks")
# "overheard" is context from the thread, "brief" is a task's instruction, and "history" is a fork's copy.
InboxMessageKind = Literal["message", "overheard", "brief", "result", "notice", "history"]
# "unknown" asks whether to repeat an approved call whose outcome a crash left unknown.
# "sign_in" and "consent" ask for a person's account on the MCP server that `tool_name` names.
InputRequestKind = Literal["approval", "question", "limit", "unknown", "sign_in", "consent"]
Resolution = Literal["approved", "rejected", "answered", "expired", "withdrawn"]
SLEEP_PROGRESS_PREFIX = "Sleeping until"  # of the progress text of a task that called `wait`
OriginKind = Literal["schedule", "message", "reaction", "webhook"]
FIRING_ID_INFIX = ":firing:"  # in the id of a conversation that no Slack message started
OutboxEventKind = Literal[
    "answer",
    "failure",
    "stopped",
    "notice",
    "warning",
    "file",
    "memory",
    "memory_erased",
    "request",
    "reminder",
    "task_changed",
    "request_settled",
    "firing",
    "schedule",
]


class Usage(NamedTuple):
    """Stored as a JSON list, so the order of the fields is part of the format."""

    calls: int = 0
    tokens: int = 0
    dollars: float = 0
    seconds: float = 0

    def add_usage(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.tokens + other.tokens,
            self.dollars + other.dollars,
            self.seconds + other.seconds,
        )


FILES_SOURCE = "this conversation's files"


class Exposure(NamedTuple):
    """What a thread's model has read. Stored as a JSON list, like `Usage`."""

    private_sources: tuple[str, ...] = ()  # names each kind of private data
    untrusted_source: str = ""  # names the first text that is not a person's own message; files last
    author_ids: tuple[str, ...] = ()  # of the messages

    def exclude_files(self) -> Exposure:
        """Return this exposure as if the conversation's files were trusted."""
        return self._replace(untrusted_source="") if self.untrusted_source == FILES_SOURCE else self

    def merge_exposure(self, other: Exposure) -> Exposure:
        return Exposure(
            tuple(dict.fromkeys(self.private_sources + other.private_sources)),
            self.exclude_files().untrusted_source or other.untrusted_source or self.untrusted_source,
            tuple(dict.fromkeys(self.author_ids + other.author_ids)),
        )


class Origin(NamedTuple):
    """The schedule or trigger whose firing a thread last read. Stored as a JSON list, like `Usage`."""

    kind: OriginKind
    name: str  # of the trigger, or the id of the schedule
    firing_id: str
    editor_id: str = ""  # who last changed the schedule, if that was not its owner
    is_attended: bool = False  # the thread works for a person; see `agents.services.origins`


def get_worker_pool(thread_id: str, conversation_id: str) -> WorkerPool:
    """Firings share the tasks' pool, so that a burst of them takes no slot from people's conversations."""
    is_background = thread_id != conversation_id or FIRING_ID_INFIX in thread_id
    return "tasks" if is_background else "conversations"


@dataclass(slots=True, kw_only=True)
class Thread:
    """A conversation or a task: an ordered inbox with at most one run."""

    id: str
    conversation_id: str  # equals `id` for a conversation
    channel_id: str  # bounds who sees its tasks and memories
    requester_id: str
    created_at: float
    updated_at: float
    checked_at: float | None = None

    agent_name: str = ""  # empty for the orchestrator
    description: str = ""
    parent_tool_call_id: str = ""
    update_strategy: UpdateStrategy = "interrupt"
    notify_parent: bool = True
    tool_arguments: dict[str, Any] | None = None  # set for a background tool
    remote_run_state: dict[str, Any] | None = None

    # Only `agents.services.state_machine` writes this group.
    status: Status = "success"
    ended_at: float | None = None
    is_ready: bool = False  # needs a run
    worker_id: str | None = None
    epoch: int = 0  # the fencing token: only a run with the current value may write
    resume_state: ResumeState = "idle"
    crash_count: int = 0  # since the last saved step
    completion_count: int = 0

    save_sequence: int = 0
    progress_text: str = ""
    total_usage: Usage = field(default_factory=Usage)
    budget_usage: Usage = field(default_factory=Usage)  # the part that counts against the budgets
    daily_limit_waived: bool = False  # for the current turn
    wake_count: int = 0
    auto_approved_tools: dict[str, str] = field(default_factory=dict)  # tool name -> approver id
    exposure: Exposure = field(default_factory=Exposure)
    origin: Origin | None = None  # a task has that of its conversation when it started
    asker_ids: list[str] = field(default_factory=list)  # see `agents.services.askers`
    askers_version: int = 0  # increases with each turn, and whenever another person steers it

    @property
    def is_sleeping(self) -> bool:
        return self.status == "waiting" and self.progress_text.startswith(SLEEP_PROGRESS_PREFIX)

    @property
    def is_unattended(self) -> bool:
        """Whether it works for a schedule or trigger, with nobody typing."""
        return self.origin is not None and not self.origin.is_attended

    @property
    def is_task(self) -> bool:
        return self.id != self.conversation_id

    @property
    def is_finished(self) -> bool:
        return self.status in FINISHED_STATUSES

    @property
    def pool(self) -> WorkerPool:
        return get_worker_pool(self.id, self.conversation_id)

    @property
    def needs_run(self) -> bool:
        return self.is_ready and self.worker_id is None


class RunJob(NamedTuple):
    """A job in the queue: run the thread that became ready at `epoch`. That run's epoch is `epoch + 1`."""

    pool: WorkerPool
    epoch: int
    thread_id: str

    @property
    def is_task(self) -> bool:
        return self.pool == "tasks" and FIRING_ID_INFIX not in self.thread_id

    @property
    def key(self) -> str:
        return f"{self.pool} {self.epoch} {self.thread_id}"

    @classmethod
    def from_key(cls, key: str) -> RunJob:
        pool, epoch, thread_id = key.split(" ", 2)
        return cls("tasks" if pool == "tasks" else "conversations", int(epoch), thread_id)


class TimerJob(NamedTuple):
    """A deferred job in the queue: fire every schedule and wait that is due at the Unix time `due_at`."""

    due_at: int

    @property
    def pool(self) -> WorkerPool:
        return "conversations"  # which long work never fills

    @property
    def key(self) -> str:
        return f"timer {self.due_at}"


@dataclass(frozen=True, slots=True, kw_only=True)
class InboxMessage:
    """Its `id` becomes the id of its message in the history."""

    id: str
    kind: InboxMessageKind
    text: str
    sent_at: float
    author_id: str = ""  # the person on whose behalf the agent acts once it has read this
    asker_ids: Sequence[str] = ()  # unless its only asker is `author_id`
    tag_attributes: dict[str, str] = field(default_factory=dict)
    triggers_run: bool = True  # otherwise it is context for the next turn
    is_deferred: bool = False  # waits for a turn of its own
    entry_ids: Sequence[str] = ()  # if `text` is a transcript: the id of the message in each entry


@dataclass(frozen=True, slots=True, kw_only=True)
class InputRequestSpec:
    """What an agent needs from a person before it can continue."""

    kind: InputRequestKind
    idempotency_key: str  # the same whenever the same step asks again
    text: str = ""
    tool_name: str = ""  # for a limit, the name of its setting
    args: dict[str, Any] = field(default_factory=dict)
    args_schema: dict[str, Any] | None = None
    allowed_decisions: list[str] = field(default_factory=lambda: ["approve", "reject"])
    interrupt_id: str = ""  # the LangGraph interrupt to resume; cleared once it has been
    is_batched: bool = False  # that interrupt takes a list of decisions
    approvers: list[str] = field(default_factory=list)  # member and user group ids that replace APPROVERS
    allow_self_approval: bool = True
    disclosure_scope: list[str] = field(default_factory=list)  # the private data that its call could send out

    @property
    def is_form(self) -> bool:
        """Whether an MCP server asks it, during a call of `tool_name`. `args_schema` has its fields."""
        return self.kind == "question" and bool(self.tool_name)

    @property
    def group_ids(self) -> list[str]:
        return list(filter(is_group_id, self.approvers))


@dataclass(frozen=True, slots=True, kw_only=True)
class InputRequest(InputRequestSpec):
    """A stored request, with its decision."""

    id: str
    thread_id: str
    conversation_id: str
    number: int  # what people type to select one of several
    requester_id: str
    created_at: float
    next_timer_at: float  # its reminder, and then its expiry
    status: Resolution | Literal["open"] = "open"
    reply: str = ""
    reply_message_id: str = ""  # the person's message that `reply` was taken from, if any
    edited_args: dict[str, Any] | None = None
    decided_by: str = ""
    decided_at: float | None = None
    is_auto_approved: bool = False  # through "Allow for this task"
    reminder_sent: bool = False
    call_started: bool = False
    group_member_ids: list[str] = field(default_factory=list)  # as the bot last fetched them
    asker_ids: list[str] = field(default_factory=list)  # who had instructed or steered its turn

    @property
    def final_args(self) -> dict[str, Any]:
        return self.args if self.edited_args is None else self.edited_args


@dataclass(frozen=True, slots=True, kw_only=True)
class OutboxEvent:
    """Something to show people. It is stored until it has been delivered."""

    seq: int
    id: str
    thread_id: str
    kind: OutboxEventKind
    text: str
    subject_id: str  # a request, user or memory id, or a file path, depending on `kind`
    created_at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    id: int
    channel_id: str
    text: str
    author_id: str
    created_at: float
