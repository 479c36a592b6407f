"""Keeps each thread's steps in memory, with the exact prompts, which the database does not store."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict

from langchain_core.messages import AIMessage, BaseMessage

from agents.core.entities import Thread
from agents.core.redaction import redact_secrets, redact_strings
from agents.db.database import Database
from agents.runtime.step_recorder import ModelPrompt, RecordedStep
from bot.db.slack_threads import find_slack_thread_by_root
from bot.slack.types import MessageRef
from sidethread.fake_slack.message_text import Json


class Inspector:
    """A `RunObserver`."""

    def __init__(self, notify_change: Callable[[], None]) -> None:
        self.database: Database | None = None  # set once the bot has started
        self._notify_change = notify_change
        self._records: list[RecordedStep] = []  # a step's id is its index
        self._step_ids_by_thread: defaultdict[str, list[int]] = defaultdict(list)

    def on_run_start(self, thread: Thread) -> None:
        pass

    def on_steps(self, thread: Thread, records: Sequence[RecordedStep]) -> None:
        first_id = len(self._records)
        self._records += records
        self._step_ids_by_thread[thread.id] += range(first_id, len(self._records))
        self._notify_change()

    def on_run_end(self, thread: Thread, outcome: str) -> None:
        self._notify_change()

    async def render_steps(self, root: MessageRef) -> list[Json]:
        """Return the steps of the conversation or task whose Slack thread starts at `root`."""
        if self.database is None:
            return []
        slack_thread = await self.database.read(find_slack_thread_by_root, root)
        step_ids = self._step_ids_by_thread[slack_thread.thread_id] if slack_thread else []
        steps = [
            {"id": step_id, "has_prompt": bool(prompt), **asdict(step)}
            for step_id in step_ids
            for step, prompt in [self._records[step_id]]
        ]
        return sorted(steps, key=lambda step: step["started_at"])

    def format_prompt(self, step_id: int) -> str | None:
        prompt = self._records[step_id].prompt if step_id < len(self._records) else None
        return prompt and redact_secrets(_format_prompt(prompt))


def _format_prompt(prompt: ModelPrompt) -> str:
    tool_sections = [f"[tools]\n{_format_json(prompt.tools)}"] if prompt.tools else []
    return "\n\n".join([*map(_format_message, prompt.messages), *tool_sections])


def _format_message(message: BaseMessage) -> str:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return "\n".join([f"[{message.type}]", *(_format_block(block) for block in [*blocks, *calls] if block)])


def _format_block(block: object) -> str:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
    return _format_json(block)


def _format_json(value: object) -> str:
    return json.dumps(redact_strings(value), indent=2, ensure_ascii=False, default=str)
