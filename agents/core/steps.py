"""The record of one model call or tool call, and the totals of such records."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

StepKind = Literal["model", "tool"]
StepStatus = Literal["success", "error", "interrupted"]
UsageGrouping = Literal["user", "channel", "agent", "day"]

ORCHESTRATOR_NAME = "orchestrator"
# Keys in the LangChain `metadata` of a tool or a model call.
OMITS_TEXT_KEY = "sidethread_omits_text"  # neither its result nor its prompt is recorded
IS_PRIVATE_KEY = "sidethread_is_private"  # its result is private, although no approval rule counts it so


@dataclass(slots=True, kw_only=True)
class Step:
    """Each field is a column of the same name. The texts are redacted and truncated."""

    kind: StepKind
    name: str  # of the model or the tool
    agent_name: str
    user_id: str  # who caused the turn
    started_at: float
    duration_seconds: float = 0
    status: StepStatus = "success"
    arguments: str = ""  # of a tool call, as JSON
    result: str = ""  # or the error
    traceback: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    private_user_id: str = ""  # once private data has been read: the only person who may see the texts


class UsageTotal(NamedTuple):
    key: str  # a user id, a channel id, an agent's name or a UTC date
    model_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float
