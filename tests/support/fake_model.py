"""A fake model that executes the commands in its input, so that each test contains its own script."""

import asyncio
import json
import re
from collections import defaultdict

from langchain_core.tools import tool
from pydantic import BaseModel

from agents.testing import call
from agents.tools.hints import mark_idempotent

WORKER = {"name": "worker", "description": "Works.", "async": True}
QUEUER = {"name": "queuer", "description": "Works in turn.", "async": True, "update_strategy": "enqueue"}


def call_tool(name, /, **args):
    """Return a command line that makes the model call tool `name`. Several lines make parallel calls."""
    return f"!{name} {json.dumps(args)}\n"


def start_task(description, agent="worker"):
    return call_tool("start_async_task", subagent_type=agent, description=description)


def block_model(name):
    """Return a command line that blocks the model call until `fake_model.release(name)`."""
    return f"?{name}\n"


# Declared once, because inferring a schema from each signature is a measurable part of every test.
class _WaitArguments(BaseModel):
    name: str


class _NoteArguments(BaseModel):
    text: str


class _DeployArguments(BaseModel):
    target: str
    replicas: int = 1


class CommandModel:
    """Replies "Heard: ..." to text, "Did: ..." to tool results and "Report: ..." to task results."""

    def __init__(self):
        self.executed = []
        self.cancelled = []
        self._blocked_events = defaultdict(asyncio.Event)
        self._release_events = defaultdict(asyncio.Event)

        @mark_idempotent
        @tool(args_schema=_WaitArguments)
        async def wait(name: str) -> str:
            """Block until the test releases `name`."""
            await self.block(name)
            self.executed.append(name)
            return f"waited for {name}"

        @tool(args_schema=_NoteArguments)
        async def note(text: str) -> str:
            """Needs no approval."""
            self.executed.append(text)
            return f"noted {text}"

        @tool(args_schema=_DeployArguments)
        async def deploy(target: str, replicas: int = 1) -> str:
            """Needs approval."""
            self.executed.append(target)
            return f"deployed {target} x{replicas}"

        self.tools = [wait, note, deploy]

    @property
    def definition(self):
        return {"tools": self.tools, "interrupt_on": {"deploy": True}, "subagents": [WORKER, QUEUER]}

    async def __call__(self, prompt):
        inputs = [m.text for m in prompt.new if m.type == "human" and not m.text.startswith("<overheard")]
        task_results = [text for text in inputs if text.startswith("<task_result")]
        user_text = "\n".join(_strip_tags(text) for text in inputs if text not in task_results)
        for name in re.findall(r"^(?:@\S+ )?\?(\w+)$", user_text, re.MULTILINE):
            await self.block(name)
        if "FAIL" in user_text and "!" not in user_text:
            raise RuntimeError("the model broke")
        if calls := re.findall(r"^(?:@\S+ )?!([\w-]+) (\{.*\})$", user_text, re.MULTILINE):
            return [call(name, **json.loads(args)) for name, args in calls]
        lines = [f"Did: {m.text}" for m in prompt.new if m.type == "tool"]
        lines += [f"Report: {_strip_tags(text)}" for text in task_results]
        return "\n\n".join([*lines, f"Heard: {user_text}"] if user_text else lines)

    async def wait_until_blocked(self, name):
        await asyncio.wait_for(self._blocked_events[name].wait(), 20)

    def release(self, *names):
        for name in names:
            self._release_events[name].set()

    async def block(self, name):
        self._blocked_events[name].set()
        try:
            await self._release_events[name].wait()
        except asyncio.CancelledError:
            self.cancelled.append(name)
            raise


def _strip_tags(text):
    """Remove the enclosing tag and a leading mention from `text`."""
    return re.sub(r"\A<\w+[^>]*>\n(@\S+ )?|\n</\w+>\Z", "", text)
