"""Tests a project's agent without Slack or a provider. docs/testing.md shows how."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agents.testing.scripted_model import Prompt, ScriptedModel, call

if TYPE_CHECKING:
    from agents.testing.harness import AgentFailedError, Conversation, Harness

__all__ = ["AgentFailedError", "Conversation", "Harness", "Prompt", "ScriptedModel", "call"]


def __getattr__(name: str) -> Any:
    """The harness is imported on first use, because the runtime that it runs imports `ScriptedModel`."""
    if name not in __all__:
        raise AttributeError(f"module 'agents.testing' has no attribute {name!r}")
    return getattr(import_module("agents.testing.harness"), name)
