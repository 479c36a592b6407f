"""The harness and the fixture with which projects test their agents."""

import asyncio
import time

import pytest

from agents.core.errors import ConfigurationError, PermissionDeniedError
from agents.testing import AgentFailedError, Harness, ScriptedModel, call
from sidethread.pytest_plugin import start_agent  # noqa: F401
from tests.support.fake_model import CommandModel, block_model, call_tool, start_task
from tests.support.fake_provider import FakeProvider

AGENT = '''
from datetime import UTC, datetime

from agents import caller, define_deep_agent

def deploy(version: str) -> str:
    """Deploy."""
    return f"Deployed {version} for {caller().user}."

def get_time() -> str:
    """Get the time."""
    return f"{datetime.now(UTC):%d %H:%M}"

def explode() -> str:
    """Fail."""
    raise RuntimeError("boom")

agent = define_deep_agent(
    tools=[deploy, get_time, explode],
    interrupt_on={"deploy": {"approvers": ["S0ONCALL"]}},
    subagents=[{"name": "worker", "description": "Works.", "async": True, "model": "openai:gpt-5.5"}],
    triggers=[
        {"type": "schedule", "name": "daily", "channel": "C01", "owner": "U01",
         "prompt": "!get_time {}", "cron": "0 9 * * *"}
    ],
)
'''


@pytest.fixture
def project_directory(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    return tmp_path


def test_people_decide_requests_under_the_real_rules(project_directory):
    with Harness(
        project_directory, ScriptedModel(CommandModel()), user_groups={"S0ONCALL": ["U0BOB"]}
    ) as agent:
        conversation = agent.start_conversation(call_tool("deploy", version="1"), user="U0ANN")
        assert [(request.tool_name, request.args) for request in conversation.requests] == [
            ("deploy", {"version": "1"})
        ]
        with pytest.raises(PermissionDeniedError):
            conversation.approve_request()
        assert conversation.tool_calls == []
        conversation.approve_request(user="U0BOB", args={"version": "2"})
        [tool_call] = conversation.tool_calls
        assert (tool_call.args, tool_call.result) == ({"version": "2"}, "Deployed 2 for U0ANN.")
        with pytest.raises(AssertionError, match="Expected 1 open request, and found 0"):
            conversation.approve_request()

        conversation.send_message(start_task(call_tool("deploy", version="3")))
        assert conversation.tasks[0].status == "waiting"
        conversation.reject_request(user="U0BOB", reason="Not on Friday")
        assert conversation.tasks[0].status == "success"
        assert "Not on Friday" in conversation.replies[-1]

        conversation.send_message(start_task(call_tool("ask_user", question="Which?")))
        conversation.answer_question("The blue one")
        assert "The blue one" in conversation.tasks[1].result
        assert [(each.name, each.task_id) for each in conversation.tool_calls[2:]] == [
            ("start_async_task", None),
            ("ask_user", conversation.tasks[1].id),
        ]


def test_advancing_the_clock_fires_schedules_waits_and_expiries_at_their_times(project_directory):
    with Harness(project_directory, ScriptedModel(CommandModel()), start_time="2040-01-01 08:00") as agent:
        sleeper = agent.start_conversation(start_task(call_tool("wait", seconds=7200)))
        unanswered = agent.start_conversation(call_tool("deploy", version="1"))
        agent.advance_clock(minutes=55)
        assert (sleeper.tasks[0].status, len(agent.conversations)) == ("waiting", 2)
        agent.advance_clock(hours=2)
        assert (sleeper.tasks[0].status, len(unanswered.requests)) == ("success", 1)
        agent.advance_clock(days=2)
        assert (unanswered.requests, unanswered.tool_calls, len(unanswered.replies)) == ([], [], 1)
        assert [each.replies for each in agent.conversations[2:]] == [
            [f"Did: 0{day} 09:00"] for day in (1, 2, 3)
        ]
    assert time.gmtime().tm_year < 2040


def test_files_and_slack_history_reach_the_tools(project_directory):
    model = ScriptedModel(
        [call("read_channel", channel="here"), call("share_file", path="/workspace/a.txt"), "Done."]
    )
    with Harness(project_directory, model, slack_history={"C01": "We ship today."}) as agent:
        conversation = agent.start_conversation("Go.", channel="C01", files={"a.txt": "café"})
    assert "We ship today." in conversation.tool_calls[0].result
    assert conversation.shared_files == {"a.txt": "café".encode()}


def test_a_failed_turn_fails_the_test_and_a_failed_tool_does_not(project_directory):
    with Harness(project_directory, ScriptedModel([call("explode"), "It broke."])) as agent:
        conversation = agent.start_conversation("Go.")
        assert [(each.is_error, each.result) for each in conversation.tool_calls] == [
            (True, "RuntimeError: boom")
        ]
        with pytest.raises(AgentFailedError, match="has used its 2 responses"):
            conversation.send_message("Again.")
        agent.allow_failures = True
        conversation.send_message("Again.")
        assert len(conversation.failures) == 2


def test_an_agent_that_never_becomes_idle_times_out(project_directory):
    with (
        Harness(project_directory, ScriptedModel(CommandModel()), timeout_seconds=0.2) as agent,
        pytest.raises(TimeoutError, match="timeout_seconds"),
    ):
        agent.start_conversation(block_model("forever"))


def test_a_model_for_an_unknown_subagent_is_rejected(project_directory):
    with (
        pytest.raises(ConfigurationError, match="Did you mean 'worker'"),
        Harness(project_directory, subagent_models={"wroker": ScriptedModel([])}),
    ):
        pass


async def test_the_fixture_uses_the_model_and_limits_in_dotenv(project_directory, start_agent):  # noqa: F811
    async with FakeProvider(lambda request: "From the provider.") as provider:
        (project_directory / ".env").write_text(
            f"MODEL=openai:gpt-5.5\nOPENAI_BASE_URL={provider.openai_url}\nMAX_WAKES=3"
        )
        agent = await asyncio.to_thread(
            start_agent, project_directory=project_directory, settings={"max_tokens": 9000}
        )
        conversation = await asyncio.to_thread(agent.start_conversation, "Hello.")
    assert conversation.replies == ["From the provider."]
    assert (agent.policy.max_wakes, agent.policy.max_tokens) == (3, 9000)
