"""Decides which inbox messages a run has consumed.

- A message is in flight from the moment it is given to the graph, and is not given to it again.
- It is read once the graph's history holds it. The transaction that saves that step marks it so.
- It is consumed if the run was given it, read or not. After a failure, it triggers no further run.
"""

from collections.abc import Iterable, Sequence

from langchain_core.messages import BaseMessage, ToolMessage

from agents.core.entities import InboxMessage
from agents.services.run_lifecycle import ClaimedRun

# In a tool message's artifact: the id of the inbox message whose content the tool returned. Checkpoints
# store this key.
READ_MESSAGE_KEY = "inbox_item"


class InboxTracker:
    def __init__(self, claim: ClaimedRun) -> None:
        messages = claim.step_input.messages
        is_resuming = claim.thread.resume_state == "resumable"
        self._input_ids = [] if is_resuming else [message.id for message in messages]
        self._forked_history_ids = [message.id for message in messages if message.kind == "history"]
        self._in_flight_ids: set[str] = set()
        self._read_ids: set[str] = set()  # since the last save
        # Set now, so that a failure before the graph starts consumes them too.
        self.consumed_message_ids = list(self._input_ids)
        self.consumed_decision_ids = [request.id for request in claim.decisions]

    def exclude_in_flight(self, messages: Iterable[InboxMessage]) -> list[InboxMessage]:
        return [message for message in messages if message.id not in self._in_flight_ids]

    def mark_in_flight(self, messages: Sequence[InboxMessage]) -> None:
        message_ids = [message.id for message in messages]
        self._in_flight_ids.update(message_ids)
        self.consumed_message_ids += message_ids

    def set_remote_input(self, message_ids: Sequence[str], decision_ids: Sequence[str]) -> None:
        """A remote run's input is fixed at its start. Whatever came later is for the next remote run."""
        self._input_ids = list(message_ids)
        self.consumed_message_ids = list(message_ids)
        self.consumed_decision_ids = list(decision_ids)

    def release_decisions(self) -> None:
        """Leave the decisions for a later run, because this one stops before it resumes the graph."""
        self.consumed_decision_ids = []

    def record_checkpointed_message(self, message: BaseMessage) -> None:
        if message.id in self._in_flight_ids:
            self._read_ids.add(message.id)
            # A forked history expands to messages with other ids, which are in the same input.
            self._read_ids.update(self._forked_history_ids)
        elif isinstance(message, ToolMessage):
            artifact = message.artifact
            if isinstance(artifact, dict) and READ_MESSAGE_KEY in artifact:
                self._read_ids.add(artifact[READ_MESSAGE_KEY])

    def mark_input_read(self) -> None:
        """Mark the messages that the graph started with, whether or not its history keeps them."""
        self._read_ids.update(self._input_ids)

    def take_read_ids(self) -> set[str]:
        """Return the ids that the next save must mark as read, and reset them."""
        read_ids, self._read_ids = self._read_ids, set()
        self._in_flight_ids -= read_ids
        return read_ids
