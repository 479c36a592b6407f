"""The demo's trigger, and its script for an alert."""

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from agents.testing import Prompt, call

# `replace_workspace_ids` replaces these ids.
ALERT_TRIGGER = {
    "type": "message",
    "name": "triage",
    "channel": "C0",
    "owner": "U0",
    "from_bots": ["B0"],
    "prompt": "Triage this alert.",
}
RESTART_GATE = {"approvers": ["S0"], "allow_self_approval": False}


@tool
async def restart_service(service: str) -> str:
    """Restart a service."""
    return f"I restarted {service}, and its error rate is back to normal."


def is_alert(text: str) -> bool:
    return ' trigger="message ' in text


def has_started_triage(prompt: Prompt) -> bool:
    last_response = next(message for message in reversed(prompt.messages) if isinstance(message, AIMessage))
    return last_response.tool_calls[0]["args"].get("subagent_type") == "responder"


def start_triage() -> Any:
    return call("start_async_task", subagent_type="responder", description="Find the cause of the alert")


def respond_as_responder(prompt: Prompt) -> Any:
    last_message = prompt.messages[-1]
    if isinstance(last_message, ToolMessage):
        return f"The connection pool was full. {last_message.text.splitlines()[-1]}"
    return call("restart_service", service="checkout")
