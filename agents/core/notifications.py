"""Messages published after a commit. SQL holds the state, so losing one costs only time."""

from dataclasses import dataclass

from agents.core.entities import OutboxEventKind


@dataclass(frozen=True, slots=True)
class TaskCompleted:
    """A task's result is in the inbox of an idle conversation, which needs a run."""

    conversation_id: str
    epoch: int


@dataclass(frozen=True, slots=True)
class CancelRun:
    thread_id: str
    epoch: int


@dataclass(frozen=True, slots=True)
class OutboxEventAdded:
    thread_id: str
    kind: OutboxEventKind


@dataclass(frozen=True, slots=True)
class ConversationStatusChanged:
    conversation_id: str


@dataclass(frozen=True, slots=True)
class TaskProgressChanged:
    task_id: str


@dataclass(frozen=True, slots=True)
class PartialAnswer:
    """All the text so far of an answer that is still being written."""

    conversation_id: str
    epoch: int
    text: str


@dataclass(frozen=True, slots=True)
class ChannelShared:
    """Another organisation can now read the channel."""

    channel_id: str


@dataclass(frozen=True, slots=True)
class PubSubConnected:
    """Local to a process: notifications may have been missed."""


Notification = (
    TaskCompleted
    | CancelRun
    | OutboxEventAdded
    | ConversationStatusChanged
    | TaskProgressChanged
    | PartialAnswer
    | ChannelShared
    | PubSubConnected
)
