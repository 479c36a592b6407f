"""Loading a project directory: agent.py, its modules, instructions, skills, middleware and MCP servers."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from langchain.agents.middleware import PIIMiddleware

from agents.core.errors import ConfigurationError
from tests.support.fake_model import WORKER, CommandModel, call_tool, start_task

MCP_SERVER = Path(__file__).parents[1] / "mcp_servers" / "server.py"

AGENT = """
from agents import coder, define_deep_agent, researcher
from agents.testing import ScriptedModel, call
from tools.weather import forecast

def script(prompt):
    return f"{prompt.text} | {prompt.system}" if prompt.after_tools else call("forecast", city="Oslo")

agent = define_deep_agent(model=ScriptedModel(script), tools=[forecast], subagents=[researcher, coder])
"""


async def test_agent_runs_with_the_project_modules_and_instructions(harness, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "weather.py").write_text(
        'def forecast(city: str):\n    "Tells."\n    return f"Snow in {city}"'
    )
    (tmp_path / "instructions.md").write_bytes("\ufeffAlways mention the café.\r\n".encode())
    await harness.start()
    conversation = await harness.start_conversation("weather?")
    await conversation.wait_for_reply("Snow in Oslo")
    await conversation.wait_for_reply("Always mention the café.")


async def test_skills_are_listed_and_readable_but_not_writable(harness, tmp_path):
    skill = tmp_path / "skills" / "release" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(text := "---\nname: release\ndescription: How we ship.\n---\nTag it first.\n")
    (tmp_path / ".env").write_text("PRIVATE=hunter2")
    await harness.start(CommandModel(), subagents=[WORKER])
    conversation = await harness.start_conversation(
        start_task(call_tool("read_file", file_path="/skills/release/SKILL.md"))
    )
    await conversation.wait_for_reply("Tag it first.")
    assert "How we ship." in harness.model.prompts[0].system
    await conversation.send_message(
        call_tool("write_file", file_path="/skills/release/SKILL.md", content="x")
        + call_tool("delete", file_path="/skills")
        + call_tool("delete", file_path="/")
        + call_tool("read_file", file_path="/skills/../.env")
    )
    await conversation.wait_for_reply("permission denied")
    assert skill.read_text() == text
    assert "hunter2" not in harness.model.history


async def test_input_middleware_sees_messages_injected_during_a_run(harness):
    fake_model = CommandModel()
    await harness.start(fake_model, tools=fake_model.tools, middleware=[PIIMiddleware("email")])
    conversation = await harness.start_conversation(call_tool("wait", name="slow"))
    await fake_model.wait_until_blocked("slow")
    await conversation.send_message("write to ann@example.com")
    await harness.wait_until_ingested()
    fake_model.release("slow")
    await conversation.wait_for_reply("REDACTED_EMAIL")
    assert "ann@example.com" not in harness.model.history


def write_mcp_config(directory):
    entry = {"command": sys.executable, "args": ["server.py"], "env": {"API": "${TRACKER_LOGIN}"}}
    (directory / "mcp.json").write_text(json.dumps({"mcpServers": {"tracker": entry}}))
    os.environ["TRACKER_LOGIN"] = "s3cret-login-0123"


async def test_mcp_tools_are_scoped_to_their_agents_and_need_approval_unless_read_only(harness, tmp_path):
    write_mcp_config(tmp_path)
    (tmp_path / "server.py").symlink_to(MCP_SERVER)
    await harness.start(CommandModel(), mcp_servers=["tracker"], subagents=[WORKER])
    conversation = await wait_until_tool_is_available(harness, "tracker_add")
    await conversation.send_message(call_tool("tracker_add", a=20, b=22))
    await conversation.wait_for_reply("Did: 42")
    await conversation.send_message(call_tool("tracker_get_environment"))
    await harness.slack.click_button(harness.ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await conversation.wait_for_reply("[secret:TRACKER_LOGIN]")
    assert "s3cret" not in harness.model.history
    await conversation.send_message(start_task(call_tool("tracker_add", a=1, b=1)))
    await conversation.wait_for_reply("not a valid tool")


async def test_mcp_server_is_connected_when_it_becomes_available(harness, tmp_path):
    write_mcp_config(tmp_path)
    await harness.start(CommandModel(), mcp_servers=["tracker"], interrupt_on={"tracker_pid": False})
    other_conversation = await harness.start_conversation("hello")
    await other_conversation.wait_for_reply("Heard: hello")
    assert "tracker_pid" not in harness.model.prompts[-1].tools
    (tmp_path / "server.py").symlink_to(MCP_SERVER)
    conversation = await wait_until_tool_is_available(harness, "tracker_pid")
    await conversation.send_message(call_tool("tracker_pid"))
    assert (await conversation.wait_for_reply("Did: ")).content.removeprefix("Did: ").isdigit()


async def wait_until_tool_is_available(harness, tool):
    """Return a conversation whose latest prompt includes `tool`."""
    conversation = await harness.start_conversation("probe 0")
    for attempt in range(1, 59):
        await conversation.wait_for_reply(f"probe {attempt - 1}")
        if tool in harness.model.prompts[-1].tools:
            return conversation
        await asyncio.sleep(1)
        await conversation.send_message(f"probe {attempt}")
    raise AssertionError(f"{tool} did not appear in the model's tools")


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ("tool=[]", "agent.py, line 5: define_deep_agent: there is no field 'tool'. Did you mean 'tools'?"),
        ("subagents=[S | {'asinc': True}]", "subagent 's': there is no field 'asinc'. Did you mean 'async'?"),
        ("subagents=[S, S]", "2 subagents or background tools are named 's'"),
        ("subagents=[{'name': 's'}]", "subagent 's': description: Field required"),
        ("subagents=[S | {'async': True, 'update_strategy': 'queue'}]", "should be 'interrupt' or 'enqueue'"),
        ("subagents=[S | {'url': 'http://x'}]", "needs both 'graph_id' and 'url'"),
        ("subagents=[S | {'graph_id': 'g'}]", "langgraph.json: no graph 'g' is listed"),
        (
            "tools=[deploy], interrupt_on={'deploi': True}",
            "there is no tool 'deploi'. Did you mean 'deploy'?",
        ),
        (
            "tools=[deploy], interrupt_on={'deploy': {'allowed_decision': []}}",
            "Did you mean 'allowed_decisions'?",
        ),
        ("tools=[deploy], background_tools=['Deploy']", "there is no tool 'Deploy'. Did you mean 'deploy'?"),
        ("tools=[deploy], idempotent_tools=['deplo']", "idempotent_tools: there is no tool 'deplo'"),
        ("tools=[deploy, deploy]", "2 tools are named 'deploy'"),
        ("mcp_servers=['tracker']", "mcp.json has no server 'tracker'"),
    ],
)
async def test_configuration_error_fails_startup_with_its_location_and_a_suggestion(
    harness, tmp_path, fields, expected_message
):
    lines = [
        "from agents import define_deep_agent",
        "S = {'name': 's', 'description': 'd'}",
        "def deploy():",
        "    'Ships.'",
    ]
    (tmp_path / "agent.py").write_text("\n".join([*lines, f"agent = define_deep_agent({fields})"]))
    with pytest.raises(ConfigurationError) as raised:
        await harness.start()
    assert expected_message in str(raised.value)
