"""What the harness records of a conversation, for a test's assertions."""

from dataclasses import dataclass, field
from typing import Any

from agents.core.entities import InputRequest, Status


@dataclass(frozen=True, slots=True)
class ToolCallRecord:
    """A call that ran, with the arguments that the tool received."""

    name: str
    args: dict[str, Any]
    result: str
    is_error: bool
    task_id: str | None


@dataclass(frozen=True, slots=True)
class TaskRecord:
    id: str
    agent_name: str
    description: str
    status: Status
    result: str


@dataclass(kw_only=True)
class ConversationRecord:
    """All but `replies` include the conversation's tasks."""

    id: str
    channel: str
    replies: list[str] = field(default_factory=list)
    tool_calls: list[ToolCallRecord] = field(default_factory=list)
    tasks: list[TaskRecord] = field(default_factory=list)
    requests: list[InputRequest] = field(default_factory=list)  # the open approvals and questions
    failures: list[str] = field(default_factory=list)
    shared_files: dict[str, bytes] = field(default_factory=dict)  # by name
