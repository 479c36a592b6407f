"""`channels` gives a channel its own instructions, tools and subagents."""

import json
import sys
from pathlib import Path

import pytest

from agents import define_deep_agent
from agents.core.errors import ConfigurationError
from agents.testing import Harness, ScriptedModel
from tests.support.fake_model import CommandModel, call_tool, start_task

MCP_SERVER = Path(__file__).parents[1] / "mcp_servers" / "server.py"
AGENT = """
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import tool

from agents import define_deep_agent, researcher
from agents.testing import ScriptedModel
from tests.support.fake_model import CommandModel

def define_tool(name):
    return tool(name, description="Acts.")(lambda: f"{name} ran")

read, restart, export, drop, purge = map(define_tool, ["read", "restart", "export", "drop", "purge"])

class PurgeMiddleware(AgentMiddleware):
    tools = [purge]

graph = create_agent(ScriptedModel(CommandModel()), [read, restart])
trigger = {"channel": "C0LIMITED", "owner": "U01", "prompt": "!restart {}\\n!read {}"}
agent = define_deep_agent(
    tools=[read, restart, export],
    background_tools=["export"],
    middleware=[PurgeMiddleware()],
    subagents=[
        researcher,
        {"name": "heir", "description": "Inherits.", "async": True},
        {"name": "dba", "description": "Drops.", "tools": [drop]},
        {"name": "compiled", "description": "Is compiled.", "async": True, "runnable": graph},
    ],
    triggers=[
        {"type": "schedule", "name": "hourly", "cron": "0 * * * *", **trigger},
        {"type": "message", "name": "alert", **trigger},
    ],
    channels={
        "c0limited ": {"instructions": "Answer in French.", "tools": ["read"]},
        "C0COMPILED": {"tools": ["read"], "subagents": ["compiled"]},
        "C0OPEN": {},
        "DM": {"tools": ["restart"]},
        "*": {"tools": [], "subagents": []},
    },
)
"""
OWN_TOOL_NAMES = {"read", "restart", "export", "drop", "purge"}
CALL_ALL_TOOLS = "".join(map(call_tool, sorted(OWN_TOOL_NAMES)))


def list_own_calls(conversation):
    return {call.name for call in conversation.tool_calls} & OWN_TOOL_NAMES


def build_recording_model(prompts):
    command_model = CommandModel()

    async def script(prompt):
        prompts.append(prompt)
        return await command_model(prompt)

    return ScriptedModel(script)


def test_no_agent_schedule_or_trigger_reaches_a_tool_that_its_channel_lacks(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    prompts = []
    delegations = "".join(
        [
            *(start_task(CALL_ALL_TOOLS, name) for name in ("heir", "general-purpose", "compiled")),
            *(
                call_tool("task", subagent_type=name, description=CALL_ALL_TOOLS)
                for name in ("dba", "general-purpose")
            ),
        ]
    )
    with Harness(tmp_path, build_recording_model(prompts), start_time="2030-01-01 08:10") as agent:
        limited = agent.start_conversation(CALL_ALL_TOOLS + delegations, channel="C0LIMITED")
        assert list_own_calls(limited) == {"read"}
        assert {task.agent_name for task in limited.tasks} == {"heir", "general-purpose"}
        assert {name for prompt in prompts for name in prompt.tools} & OWN_TOOL_NAMES == {"read"}

        orchestrator_prompts = [prompt for prompt in prompts if "start_async_task" in prompt.tools]
        assert len({(prompt.system, *prompt.tools) for prompt in orchestrator_prompts}) == 1
        assert orchestrator_prompts[0].system.endswith("Answer in French.")

        limited.send_message(start_task("Look.", "researcher"))
        assert any({"web_search", "fetch_page"} <= set(prompt.tools) for prompt in prompts)
        assert list_own_calls(agent.fire_trigger("alert", "FIRING")) == {"read"}
        agent.advance_clock(hours=1)
        assert list(map(list_own_calls, agent.conversations)) == [{"read"}] * 3

        prompts.clear()
        expected_by_channel = {
            "C0COMPILED": {"read"},
            "C0OPEN": OWN_TOOL_NAMES,
            "D01": {"restart"},
            "C09": set(),
        }
        for channel, expected_names in expected_by_channel.items():
            assert (
                list_own_calls(agent.start_conversation(CALL_ALL_TOOLS + delegations, channel=channel))
                == expected_names
            )
        assert not any("French" in prompt.system for prompt in prompts)
        [compiled_task] = [task for task in agent.conversations[3].tasks if task.agent_name == "compiled"]
        assert "read ran" in compiled_task.result
        assert "restart is not available in this channel" in compiled_task.result


def test_a_subagent_has_no_shell_where_the_channel_lacks_that_of_the_orchestrator(tmp_path):
    (tmp_path / "agent.py").write_text(
        "from agents import coder, define_deep_agent\n"
        "agent = define_deep_agent(shell=True, subagents=[coder], channels={'C01': {'tools': []}})"
    )
    prompts = []
    with Harness(tmp_path, build_recording_model(prompts)) as agent:
        conversation = agent.start_conversation(
            start_task(call_tool("execute", command="true"), "coder"), channel="C01"
        )
        assert "execute is not available" in conversation.tasks[0].result
        assert not any("execute" in prompt.tools for prompt in prompts)
        assert (
            agent.start_conversation(call_tool("execute", command="true")).requests[0].tool_name == "execute"
        )


@pytest.mark.slow
def test_a_channel_has_only_the_listed_mcp_tools_and_servers(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.project.loader._MCP_STARTUP_TIMEOUT_SECONDS", 60)
    server = {"command": sys.executable, "args": [str(MCP_SERVER)]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"tracker": server}}))
    (tmp_path / "agent.py").write_text(
        "from agents import define_deep_agent\n"
        "tools = {'C01': ['tracker_add'], 'C02': ['tracker'], 'C03': []}\n"
        "agent = define_deep_agent(mcp_servers=['tracker'], interrupt_on={'tracker_pid': False},"
        " channels={key: {'tools': names} for key, names in tools.items()})"
    )
    calls = (
        call_tool("tracker_add", a=1, b=2)
        + call_tool("tracker_pid")
        + call_tool("call_mcp_tool", name="tracker_pid")
    )
    expected_by_channel = {"C01": {"tracker_add"}, "C02": {"tracker_add", "tracker_pid"}, "C03": set()}
    prompts = []
    with Harness(tmp_path, build_recording_model(prompts)) as agent:
        for channel, expected_names in expected_by_channel.items():
            conversation = agent.start_conversation(
                calls + start_task(calls, "general-purpose"), channel=channel
            )
            assert {call.name for call in conversation.tool_calls} - {"start_async_task"} == expected_names
            assert set(prompts[-1].tools) & {"tracker_add", "tracker_pid"} == expected_names


@pytest.mark.parametrize(
    ("channels", "expected_message"),
    [
        ({"#general": {}}, "'#general' is not a channel id"),
        ({"C01": {}, "c01": {}}, "2 channels are named 'C01'"),
        ({"C01": {"tool": []}}, "C01: there is no field 'tool'. Did you mean 'tools'"),
        ({"C01": {"tools": "deploy"}}, "C01: tools: Input should be a valid"),
        ({"C01": {"subagents": ["nobody"]}}, "there is no subagent 'nobody'"),
    ],
)
def test_an_invalid_entry_is_rejected(channels, expected_message):
    with pytest.raises(ConfigurationError, match=expected_message):
        define_deep_agent(channels=channels)


def test_an_unknown_tool_stops_the_start(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT.replace('["restart"]', '["restrat"]'))
    with (
        pytest.raises(ConfigurationError, match=r"DM: there is no tool 'restrat'\. Did you mean 'restart'"),
        Harness(tmp_path),
    ):
        pass
