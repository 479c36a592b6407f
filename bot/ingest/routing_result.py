"""The outcomes of routing a message."""

from dataclasses import dataclass

from bot.text import MessagePayload


class DeliveryPendingError(Exception):
    """The message may refer to another that is in Slack but not yet in the database. Retry it."""


@dataclass(frozen=True, slots=True)
class RoutingResult:
    ephemeral: str | MessagePayload | None = None  # shown only to the author
    has_steered_task: bool = False  # a task's thread has no agent status to confirm receipt
    new_title: str = ""  # of the conversation, after an edit of its first message
