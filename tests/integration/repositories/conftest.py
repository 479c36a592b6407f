import asyncio

import pytest

from agents import coder
from agents.testing import ScriptedModel, call
from tests.support.fake_model import CommandModel, start_task
from tests.support.git_host import GitHost

PROJECT_FILES = {
    ".gitignore": "build/\n*.log\n",
    "README.md": "# Shop\n",
    "shop/prices.py": "def add(a, b):\n\n\treturn a - b\n",
    "shop/old/legacy.py": "LEGACY = True\n",
}


class CoderClient:
    """Makes a coder task call tools, one message at a time, and returns each result exactly."""

    def __init__(self, harness):
        self.harness = harness
        self.prompts = []
        self._calls = []
        self._results = asyncio.Queue()

    async def start_bot(self, *repositories, **definition):
        subagent = coder | {"model": ScriptedModel(self._respond), "interrupt_on": {"execute": False}}
        await self.harness.start(
            CommandModel(), subagents=[subagent], repositories=repositories, **definition
        )

    async def start_task(self, name="Work."):
        await self.harness.start_conversation(start_task(name, agent="coder"))
        self.task = await self.harness.wait_for_task(name)
        await self.task.wait_for_reply("Done.")
        return self.task

    async def call_tool(self, tool_name, /, **args):
        await self.start_call(tool_name, **args)
        return await self.wait_for_result()

    async def start_call(self, tool_name, /, **args):
        self._calls.append(call(tool_name, **args))
        await self.task.send_message("Continue.")

    async def wait_for_result(self):
        result = await asyncio.wait_for(self._results.get(), 60)
        await self.harness.wait_until_idle()  # otherwise the next message would interrupt this turn
        return result

    async def run_command(self, command):
        return await self.call_tool("execute", command=f"cd shop && {command}")

    async def request_pull_request(self, title="Fix add", body="It subtracted."):
        """Return the approval request."""
        occurrence = self.task.count_replies("asks to run") + 1
        await self.start_call("open_pull_request", repository="shop", title=title, body=body)
        return await self.task.wait_for_reply("asks to run", occurrence, timeout=60)

    async def approve_request(self, request):
        await self.harness.slack.click_button(self.harness.ann, request, "Approve")
        return await self.wait_for_result()

    async def open_pull_request(self, **fields):
        return await self.approve_request(await self.request_pull_request(**fields))

    def _respond(self, prompt):
        self.prompts.append(prompt)
        for message in prompt.new:
            if message.type == "tool":
                self._results.put_nowait(message.text)
        return self._calls.pop() if self._calls else "Done."


@pytest.fixture
async def git_host(tmp_path):
    async with GitHost(tmp_path / "host") as host:
        host.commit_files(PROJECT_FILES)
        yield host


@pytest.fixture
def client(harness):
    return CoderClient(harness)
