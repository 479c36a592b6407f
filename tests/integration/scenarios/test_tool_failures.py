"""Nothing that a tool raises or returns ends the process or the run."""

import asyncio
import logging
import re
import sys

import pytest
from langchain_core.tools import BaseTool

from agents.core.redaction import register_secret
from agents.services import files
from agents.testing import call
from sidethread.logging_config import RedactingFormatter
from tests.support.fake_model import call_tool
from tests.support.fake_provider import Call, FakeProvider

pytestmark = pytest.mark.parametrize("storage_settings", ["default"], indirect=True)


async def export_rows(label: str) -> str:
    """Return a result that is too large for a model request."""
    return "header\n" * 10_000 + f"middle of {label}\n" + "footer\n" * 10_000


async def test_sys_exit_fails_only_the_call(harness, start_bot):
    def exit_in_thread() -> str:
        """Exit."""
        sys.exit(1)

    async def exit_in_coroutine() -> str:
        """Exit."""
        sys.exit(2)

    async def exit_in_child_task() -> str:
        """Exit."""
        return await asyncio.create_task(exit_in_coroutine())

    class ExitingTool(BaseTool):
        def _run(self):
            sys.exit(3)

    tools = [
        exit_in_thread,
        exit_in_coroutine,
        exit_in_child_task,
        ExitingTool(name="cli", description="Exit."),
    ]
    await start_bot(tools=tools, interrupt_on={})
    names = ["exit_in_thread", "exit_in_coroutine", "exit_in_child_task", "cli"]
    conversation = await harness.start_conversation("".join(map(call_tool, names)))
    reply = await conversation.wait_for_reply("Did:")
    assert re.findall(r"(?:SystemExit: |sys.exit\()(\d)", reply.content) == ["1", "2", "2", "3"]


async def test_cancellation_inside_a_tool_fails_only_the_call(harness, start_bot):
    async def await_cancelled_task() -> str:
        """Fail."""
        task = asyncio.create_task(asyncio.Event().wait())
        task.cancel()
        return await task

    await start_bot(tools=[await_cancelled_task], interrupt_on={})
    conversation = await harness.start_conversation(call_tool("await_cancelled_task"))
    await conversation.wait_for_reply("Did: CancelledError")


async def test_exception_is_logged_with_its_traceback_and_no_secret(harness, start_bot, caplog):
    register_secret("LEDGER_TOKEN", secret := "ledger-81c2e5d0")

    async def open_ledger() -> str:
        """Fail."""
        raise ConnectionError(f"{secret} was refused")

    await start_bot(tools=[open_ledger], interrupt_on={})
    conversation = await harness.start_conversation(call_tool("open_ledger"))
    await conversation.wait_for_reply("ConnectionError: [secret:LEDGER_TOKEN] was refused")
    [record] = [record for record in caplog.records if "tool=open_ledger" in record.getMessage()]
    assert record.levelno == logging.WARNING
    for include_error_messages in (False, True):
        record.exc_text = None  # the formatters' cache
        text = RedactingFormatter(include_error_messages=include_error_messages).format(record)
        assert re.search(r'test_tool_failures.py", line \d+, in open_ledger', text)
        assert secret not in text


async def test_lone_surrogate_in_a_result_or_an_error_reaches_the_provider(harness, monkeypatch):
    async def list_names(fails: bool) -> str:
        """Return an undecodable file name."""
        if fails:
            raise OSError("cannot open caf\udce9")
        return "found caf\udce9"

    def respond(request):
        if results := [turn.text for turn in request.messages if turn.role == "tool"]:
            return " and ".join(results)
        return [Call("list_names", {"fails": False}), Call("list_names", {"fails": True})]

    async with FakeProvider(respond) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        await harness.start(model="openai:local", tools=[list_names])
        conversation = await harness.start_conversation("go")
        await conversation.wait_for_reply("found caf\ufffd and OSError: cannot open caf\ufffd")


async def test_large_results_with_the_same_call_id_can_both_be_read(harness):
    def script(prompt):
        results = [message.text for message in prompt.messages if message.type == "tool"]
        if len(results) < 2:
            return call("export_rows", label=f"export {len(results)}") | {"id": "call_0"}
        if len(results) == 2:
            paths = [re.search(r"is in (/\S+)\.\n", result)[1] for result in results]
            return [call("read_file", file_path=path, offset=10_000, limit=1) for path in paths]
        return ", ".join(re.findall("middle of .*", prompt.text))

    await harness.start(script, tools=[export_rows])
    conversation = await harness.start_conversation("go")
    await conversation.wait_for_reply("middle of export 0, middle of export 1")


async def test_large_result_in_a_full_workspace_is_shown_in_part(harness, start_bot, monkeypatch):
    monkeypatch.setattr(files, "MAX_CONVERSATION_BYTES", 1000)
    await start_bot(tools=[export_rows], interrupt_on={})
    conversation = await harness.start_conversation(call_tool("export_rows", label="all"))
    await conversation.wait_for_reply("It could not be saved as a file. A conversation holds at most")
    assert "header" in harness.model.history
    assert "footer" in harness.model.history
    assert len(harness.model.history) < 10_000
