"""The demo agent, for a playground with no model. Only its models are scripted; the runtime is real."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from agents.graph.agent_definition import AgentDefinition
from agents.project.definition import define_deep_agent
from agents.runtime.context import report_progress
from agents.testing import Prompt, ScriptedModel, call
from sidethread.playground import demo_alerts
from sidethread.playground.demo_reading import respond_to_slack_results
from sidethread.playground.demo_reminders import respond_to_reminder
from sidethread.playground.view_model import AgentDescription

_RELEASE_NOTES_PATH = "/workspace/release-notes.md"
_STEP_SECONDS = 2
_FEATURES = ["Export reports as CSV", "Dark mode"]
_FIXES = ["Sign-in no longer loops on Safari", "Totals round to the cent"]

_EXPLANATION = """\
I stay in the conversation and hand long work to **subagents**, so you never wait for me.

1. Each job becomes a **task**, with a card in the channel and a thread of its own.
2. Reply in that thread to **steer** it, or say `stop`.
3. Before a risky step it asks for your **approval**, in both threads.
4. When it ends, its result **wakes** me, and I report back where you asked.

| Type | To see |
|---|---|
| `/tasks` | this channel's tasks |
| `/tasks all` | all of your own |
"""
_STATUS_LABELS = {"running": "at work", "waiting": "waiting for your approval"}
_FALLBACK_REPLY = (
    "I am a script, not a model, so I know only the suggested prompts. Try one, or attach a text file. "
    "With `MODEL` set in `.env`, you can ask anything."
)


def build_description(hint: str) -> AgentDescription:
    return AgentDescription(
        "Scripted demo",
        f"No model is answering, and the release is make-believe. {hint}",
        is_demo=True,
        prompts={
            "channel": [
                "Get release 2.4 ready",
                "What happened in #incidents?",
                "Remind me in 10 seconds to stretch",
                "/alert",
                "Explain how you work",
            ],
            "conversation": ["How is it going?", "Remember that we ship on Tuesdays", "Explain how you work"],
            "writer": ["Only the bug fixes, please", "stop"],
            "deployer": ["approve", "reject: not today"],
        },
        tour_steps=[
            "Send “@Sidethread Get release 2.4 ready”. Two tasks start, and the bot stays free to talk.",
            "Open the writer’s thread and steer it while it works.",
            "Approve the deploy, or edit it first.",
            "Watch each result wake the bot in your first thread.",
            "Ask “What is in #hiring?” here, then in Ann’s DM. A private channel is read only in private.",
            "Send “/alert”. A task triages it with nobody typing. Switch to Bob to approve its restart.",
        ],
    )


def build_agent() -> AgentDefinition:
    return define_deep_agent(
        model=ScriptedModel(_respond_as_orchestrator),
        subagents=[
            {
                "name": "writer",
                "description": "Drafts release notes.",
                "model": ScriptedModel(_respond_as_writer),
                "tools": [read_changes],
                "async": True,
            },
            {
                "name": "deployer",
                "description": "Tests and deploys a release.",
                "model": ScriptedModel(_respond_as_deployer),
                "tools": [run_tests, deploy],
                "interrupt_on": {"deploy": True},
                "async": True,
            },
            {
                "name": "responder",
                "description": "Triages an alert.",
                "model": ScriptedModel(demo_alerts.respond_as_responder),
                "tools": [demo_alerts.restart_service],
                "interrupt_on": {"restart_service": demo_alerts.RESTART_GATE},
                "async": True,
            },
        ],
        triggers=[demo_alerts.ALERT_TRIGGER],
    )


@tool
async def read_changes(only_fixes: bool) -> str:
    """List what changed since the last release."""
    kind, count = ("bug fix", 2) if only_fixes else ("change", 24)
    await _simulate_work([f"Reading {kind} {number} of {count}" for number in range(1, count + 1)])
    return "\n".join(f"- {change}" for change in (_FIXES if only_fixes else _FEATURES + _FIXES))


@tool
async def run_tests() -> str:
    """Run the test suite."""
    await _simulate_work([f"Running the {suite} tests" for suite in ("unit", "API", "browser")])
    return "All tests passed."


@tool
async def deploy(version: str, environment: Literal["staging", "production"]) -> str:
    """Deploy a version."""
    await _simulate_work([f"Rolling out to {environment}"])
    return f"Release {version} is live on {environment}."


async def _simulate_work(steps: Sequence[str]) -> None:
    for step in steps:
        report_progress(step)
        await asyncio.sleep(_STEP_SECONDS)


def _respond_as_orchestrator(prompt: Prompt) -> Any:
    if results := re.findall(r'<task_result [^>]*agent="(\w+)"[^>]*>\n(.*?)\n</', prompt.text, re.DOTALL):
        return "\n\n".join(f"The **{name}** reports: {result}" for name, result in results)
    if tool_result := _get_last_tool_result(prompt):
        if tool_result.name == "start_async_task":
            if demo_alerts.has_started_triage(prompt):
                return "I am looking into this alert."
            return "I started two tasks, each in its own thread. We can keep talking while they work."
        if tool_result.name in ("read_channel", "read_thread"):
            return respond_to_slack_results(prompt, tool_result)
        if tool_result.name == "remember":
            return tool_result.text
        if tool_result.name == "create_schedule":
            return tool_result.text if tool_result.status == "error" else "I will remind you here."
        if tool_result.status == "error":
            return "I cannot read that file. This demo reads only text."
        return f"I can read that file. It starts:\n```\n{tool_result.text[:500]}\n```"
    if demo_alerts.is_alert(prompt.text):
        return demo_alerts.start_triage()
    user_text = _extract_user_text(prompt)
    if response := respond_to_reminder(user_text, is_firing=' trigger="schedule ' in prompt.text):
        return response
    if attachment_match := re.search(r"\[Attached: (.+)\]", user_text):
        return call("read_file", file_path=attachment_match[1], limit=5)
    if note_match := re.search(r"\bremember (?:that )?(.+)", user_text, re.IGNORECASE):
        return call("remember", note=note_match[1])
    if channel_match := re.search(r"\bin #([\w-]+)", user_text):
        return call("read_channel", channel=channel_match[1])
    if re.search("release|deploy", user_text, re.IGNORECASE):
        return [
            call("start_async_task", subagent_type="writer", description="Draft the notes for release 2.4"),
            call("start_async_task", subagent_type="deployer", description="Test release 2.4 and deploy it"),
        ]
    if re.search("going|status", user_text, re.IGNORECASE):
        unfinished_tasks = re.findall(r"^- \w+ \((\w+), (\w+)", prompt.context, re.MULTILINE)
        return (
            " ".join(
                f"The **{name}** is {_STATUS_LABELS.get(status, status)}."
                for name, status in unfinished_tasks
            )
            or "Nothing is running."
        )
    return (
        _stream_words(_EXPLANATION)
        if re.search("explain|help", user_text, re.IGNORECASE)
        else _FALLBACK_REPLY
    )


def _respond_as_writer(prompt: Prompt) -> Any:
    tool_result = _get_last_tool_result(prompt)
    if tool_result is None:
        return call(
            "read_changes", only_fixes=bool(re.search("fix|bug", _extract_user_text(prompt), re.IGNORECASE))
        )
    if tool_result.name == "read_changes":
        return call(
            "write_file", file_path=_RELEASE_NOTES_PATH, content=f"# Release 2.4\n\n{tool_result.text}\n"
        )
    if tool_result.name == "write_file":
        return call("share_file", path=_RELEASE_NOTES_PATH)
    changes = [message.text for message in prompt.messages if message.name == "read_changes"][-1]
    return f"The notes for 2.4 are ready.\n\n{changes}"


def _respond_as_deployer(prompt: Prompt) -> Any:
    tool_result = _get_last_tool_result(prompt)
    if tool_result is None:
        return call("run_tests")
    if tool_result.name == "run_tests":
        return call("deploy", version="2.4", environment="staging")
    return f"The tests passed. {tool_result.text.splitlines()[-1]}"


def _get_last_tool_result(prompt: Prompt) -> ToolMessage | None:
    last_message = prompt.messages[-1]
    return last_message if isinstance(last_message, ToolMessage) else None


def _extract_user_text(prompt: Prompt) -> str:
    return "\n".join(re.findall(r"<message [^>]*>\n(.*?)\n</message>", prompt.text, re.DOTALL))


async def _stream_words(text: str) -> AsyncIterator[str]:
    for word in re.findall(r"\S+\s*", text):
        yield word
        await asyncio.sleep(0.05)
