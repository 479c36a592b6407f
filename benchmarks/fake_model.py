"""The zero-latency fake model. Messages contain numbered commands, so every system gets the same answers.

| Input        | Response                                           |
|--------------|----------------------------------------------------|
| `reply 7`    | `Replied 7.`                                       |
| `stream 7`   | `Streamed 7.` and 100 words, at a realistic pace   |
| `delegate 7` | starts a task `work 7`, and then says `Started 7.` |
| `work 7`     | `result 7`, once the task is released              |
| `result 7`   | `Reported 7.`                                      |
"""

import asyncio
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

from tests.support.fake_provider import Call, Request, Turn, Wait

FIRST_TOKEN_SECONDS = 0.3
WORD_INTERVAL_SECONDS = 0.02

_ANSWER_BY_COMMAND = {"reply": "Replied", "delegate": "Started", "result": "Reported"}
_COMMAND = re.compile(r"\b(reply|delegate|result) (\d+)\b")
_STREAM_COMMAND = re.compile(r"\bstream (\d+)\b")
_TASK_NUMBER = re.compile(r"\bwork (\d+)\b")
_SENTENCE = "The quarterly figures rose in most regions and fell in a few of them. "


def generate_text(length: int) -> str:
    paragraph = _SENTENCE * 5 + "\n\n"
    return (paragraph * (length // len(paragraph) + 1))[:length]


def is_summary_request(request: Request) -> bool:
    """A summary is requested with no tools, or with an instruction appended to the history."""
    return not request.tools or "about to be replaced by a summary" in request.messages[-1].text


def get_unanswered_turns(request: Request) -> list[Turn]:
    """Return the turns after the last final answer, newest first. Notices can follow a user's message."""
    turns = reversed(request.messages)
    return list(itertools.takewhile(lambda turn: turn.role != "assistant" or turn.calls, turns))


def _find_task_command(request: Request) -> str:
    return next((match[0] for turn in request.messages if (match := _TASK_NUMBER.search(turn.text))), "")


def _pace_words(text: str) -> list[str | Wait]:
    parts: list[str | Wait] = []
    for word in text.split():
        delay = WORD_INTERVAL_SECONDS if parts else FIRST_TOKEN_SECONDS
        parts += [Wait(partial(asyncio.sleep, delay)), f"{word} "]
    return parts


class TimestampedEvent:
    """An `asyncio.Event` that records the `perf_counter` time at which it was first set."""

    def __init__(self) -> None:
        self._timestamp = 0.0
        self._event = asyncio.Event()

    def set(self) -> float:
        self._timestamp = self._timestamp or perf_counter()
        self._event.set()
        return self._timestamp

    def is_set(self) -> bool:
        return self._event.is_set()

    async def wait(self, timeout: float | None = 60) -> float:
        async with asyncio.timeout(timeout):
            await self._event.wait()
        return self._timestamp


@dataclass(kw_only=True)
class BenchmarkTask:
    """One subagent task. Its last model call blocks until `released` is set."""

    agent_name: str = "worker"
    tool_call: Call | None = None  # requested before the final answer
    get_next_call: Callable[[str], Call | None] = lambda _: None  # from the previous call's output
    description_padding: str = ""
    result_padding: str = ""
    number: int = 0
    tool_output: str = ""
    started: TimestampedEvent = field(default_factory=TimestampedEvent)
    tool_returned: TimestampedEvent = field(default_factory=TimestampedEvent)
    released: TimestampedEvent = field(default_factory=TimestampedEvent)
    cancelled: TimestampedEvent = field(default_factory=TimestampedEvent)

    @property
    def description(self) -> str:
        return f"work {self.number} {self.description_padding}"


class FakeModel:
    def __init__(self) -> None:
        self.numbers = itertools.count(1)
        self.summary_count = 0
        self.answer_padding = ""  # appended to each orchestrator answer
        self._tasks: dict[int, BenchmarkTask] = {}

    def register_task(self, task: BenchmarkTask) -> str:
        """Assign `task` a number, and return the command that makes the orchestrator start it."""
        task.number = next(self.numbers)
        self._tasks[task.number] = task
        return f"delegate {task.number}"

    def release_all_tasks(self) -> None:
        for task in self._tasks.values():
            task.released.set()

    async def __call__(self, request: Request) -> str | Call | list[Call] | list[str | Wait]:
        if is_summary_request(request):
            self.summary_count += 1
            # A task is still known by its number after a summary.
            return f"{_find_task_command(request)} {generate_text(1000)}"
        if "start_async_task" in request.tools:
            return self._answer_orchestrator(request)
        return await self._answer_subagent(request)

    async def _answer_subagent(self, request: Request) -> str | Call:
        task = self._tasks[int(_find_task_command(request).removeprefix("work "))]
        task.started.set()
        if outputs := [turn.text for turn in get_unanswered_turns(request) if turn.role == "tool"]:
            task.tool_output = outputs[0]
            if next_call := task.get_next_call(task.tool_output):
                return next_call
            task.tool_returned.set()
        elif task.tool_call:
            return task.tool_call
        try:
            await task.released.wait(None)
        except asyncio.CancelledError:
            task.cancelled.set()
            raise
        return f"result {task.number} {task.result_padding}"

    def _answer_orchestrator(self, request: Request) -> str | list[Call] | list[str | Wait]:
        turns = get_unanswered_turns(request)
        if match := _STREAM_COMMAND.search(" ".join(turn.text for turn in turns if turn.role == "user")):
            return _pace_words(f"Streamed {match[1]}. {generate_text(550)}")
        commands = [
            command for turn in turns if turn.role == "user" for command in _COMMAND.findall(turn.text)
        ]
        requested_tasks = [self._tasks[int(number)] for verb, number in commands if verb == "delegate"]
        if requested_tasks and not any(turn.calls for turn in turns):
            return [
                Call("start_async_task", {"subagent_type": task.agent_name, "description": task.description})
                for task in requested_tasks
            ]
        answer = " ".join(f"{_ANSWER_BY_COMMAND[verb]} {number}." for verb, number in commands) or "Noted."
        return answer + self.answer_padding
