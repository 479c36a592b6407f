"""Your agent. instructions.md tells it how to behave, and `sidethread playground` lets you try it."""

import os
from datetime import date
from pathlib import Path

from agents import caller, coder, define_deep_agent, researcher

# In a container, only DATA_DIR survives a redeploy.
DECISIONS_PATH = Path(os.environ.get("DATA_DIR") or Path(__file__).parent) / "decisions.md"


def read_decisions() -> str:
    """Read the team's log of decisions."""
    return DECISIONS_PATH.read_text("utf-8") if DECISIONS_PATH.exists() else "The log is empty."


def record_decision(decision: str) -> str:
    """Add one line to the team's log of decisions."""
    with DECISIONS_PATH.open("a", encoding="utf-8") as log:
        log.write(f"- {date.today()} ({caller().user}): {decision}\n")
    return "Recorded."


agent = define_deep_agent(
    # The model is MODEL in .env, unless you pass `model` here.
    tools=[read_decisions, record_decision],
    # Each call of these tools requires approval.
    interrupt_on={"record_decision": True},
    # Only these tools run again if a restart cuts their call off.
    idempotent_tools=["read_decisions"],
    # These subagents run as background tasks, each task in its own Slack thread.
    subagents=[
        researcher,
        coder,
        {
            "name": "reviewer",
            "description": "Reviews a plan or a document against the team's past decisions.",
            "system_prompt": "List the problems that you find, the most serious first.",
            "tools": [read_decisions],
            "async": True,
        },
    ],
)
