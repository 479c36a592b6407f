"""The stored records of work that starts by itself. Each field is a column of the same name."""

from dataclasses import dataclass, field
from typing import Literal

from agents.core.entities import Exposure, OriginKind

# A "pending" firing waits for its owner's access to be checked.
FiringStatus = Literal["pending", "running", "answered", "silent", "failed", "cancelled", "denied"]


@dataclass(frozen=True, slots=True, kw_only=True)
class FiringSpec:
    """One activation of a schedule or trigger: an instruction on behalf of `owner_id`, who is not typing."""

    id: str  # the idempotency key, across all schedules and triggers
    kind: OriginKind
    name: str  # of the trigger, or the id of the schedule
    owner_id: str
    prompt: str
    editor_id: str = ""  # see `Origin`
    notifies_owner: bool = False  # the first answer mentions the owner
    footnote: str = ""  # Markdown, appended to the first answer
    due_at: float | None = None  # of a schedule


@dataclass(frozen=True, slots=True, kw_only=True)
class Firing(FiringSpec):
    conversation_id: str
    created_at: float
    status: FiringStatus = "pending"
    detail: str = ""  # the latest answer, or the reason for silence or denial
    has_answer: bool = False
    dollars: float = 0  # of its conversation and tasks
    budget_dollars: float = 0  # the part that counts against MAX_SCHEDULE_DOLLARS


@dataclass(frozen=True, slots=True, kw_only=True)
class Schedule:
    id: str  # the trigger's name, if it is declared
    channel_id: str
    owner_id: str
    task: str
    cron: str  # empty for a one-time schedule
    timezone: str
    next_run_at: float | None  # None once a one-time schedule has fired
    created_at: float
    conversation_id: str = ""  # where it was created; empty if it is declared in `triggers`
    is_paused: bool = False
    is_running: bool = False  # its last firing has not ended, so the next must wait
    editor_id: str = ""  # see `Origin`
    exposure: Exposure = field(default_factory=Exposure)  # of the models that wrote `task` and `last_report`
    known_urls: list[str] = field(default_factory=list)  # those in `task` that no model wrote
    last_run_at: float | None = None
    last_status: FiringStatus | None = None
    last_dollars: float = 0
    last_report: str = ""
    failure_count: int = 0  # consecutive

    @property
    def is_declared(self) -> bool:
        return not self.conversation_id
