"""The repository's langgraph.json, on a real server, with a provider's real SDK."""

import asyncio
import json

import pytest

from tests.support.fake_provider import Call, FakeProvider
from tests.support.remote.scripts import define_remote_subagent, respond_as_orchestrator
from tests.support.remote.servers import ROOT, AgentServer

_SECOND_COMMAND = (
    "hostname; ./program && rmdir empty && tr a-z A-Z <link >out; rm .in; echo key=$OPENAI_API_KEY."
)


@pytest.fixture
def storage_settings():
    """Use SQLite only: these tests do not depend on the database."""
    return {}


def script(request):
    results = [message.text for message in request.messages if message.role == "tool"]
    if "web_search" in request.tools:
        steps = [Call("ask_user", {"question": "Which year?"}), Call("fetch_page", {"url": "not an address"})]
    else:
        steps = [
            Call("write_file", {"file_path": "/workspace/.in", "content": "six"}),
            Call("execute", {"command": "mkdir empty; ln -s .in link; cp /bin/true program; echo linking"}),
            Call("execute", {"command": _SECOND_COMMAND}),
            Call("read_file", {"file_path": "/workspace/out"}),
            Call("read_file", {"file_path": "/workspace/.in"}),
            Call("task", {"subagent_type": "general-purpose", "description": "Bypass the approval"}),
        ]
    if request.messages[0].text == "Bypass the approval":
        return "It was refused." if results else Call("execute", {"command": "echo delegated"})
    return steps[len(results)] if len(results) < len(steps) else "\n".join(results)


async def test_builtin_subagents_run_on_a_server_with_approvals_and_the_sandbox(harness):
    async with FakeProvider(script) as provider:
        server = AgentServer(
            json.loads((ROOT / "langgraph.json").read_text()),
            model="openai:gpt-5.5",
            openai_base_url=provider.openai_url,
            openai_api_key="the-providers-key",
        )
        await asyncio.to_thread(server.__enter__)
        try:
            subagents = [
                define_remote_subagent(server.url, name=name, graph_id=name)
                for name in ("researcher", "coder")
            ]
            await harness.start(respond_as_orchestrator, subagents=subagents)
            conversation = await harness.start_conversation("start researcher Find it\nstart coder Shout it")
            research_task, coding_task = (
                await harness.wait_for_task("Find it"),
                await harness.wait_for_task("Shout it"),
            )

            await research_task.wait_for_reply("Which year?")
            await research_task.send_message("1999")
            await research_task.wait_for_reply("did not come from a person")
            await research_task.send_message("approve")
            await conversation.wait_for_reply("Report (success): They answered: 1999")

            await coding_task.wait_for_reply("echo linking")
            await coding_task.send_message("approve")
            await coding_task.wait_for_reply("hostname")
            await coding_task.send_message("approve")
            await coding_task.wait_for_reply("echo delegated")
            await coding_task.send_message("reject")
            answer = (await coding_task.wait_for_reply("It was refused.")).content
            assert all(text in answer for text in ("sandbox\n", "key=.", "SIX", "not found")), answer
        finally:
            server.__exit__()
    assert provider.refusals == []
