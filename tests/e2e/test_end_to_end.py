"""Delegation, steering, approval and cancellation, through the installed command and each provider's SDK."""

import asyncio
import re

import pytest

from tests.support.fake_provider import Call, FakeProvider, assert_append_only
from tests.support.processes import Process
from tests.support.provider_scripts import (
    build_start_call,
    get_history_text,
    get_new_text,
    has_tool_results,
    is_orchestrator,
)

# A base URL alone selects chat completions.
RESPONSES_AGENT = """\
from langchain_openai import ChatOpenAI

from agents import coder, define_deep_agent, researcher

model = ChatOpenAI(model="gpt-5.5", use_responses_api=True)
agent = define_deep_agent(model=model, subagents=[researcher, coder])
"""


def respond(request):
    text = get_new_text(request)
    if is_orchestrator(request):
        return respond_as_orchestrator(request, text)
    if "execute" in request.tools:
        return (
            f"It printed {text.split()[0]}."
            if has_tool_results(request)
            else Call("execute", {"command": "echo 42"})
        )
    return "Europe has 44 countries." if "only Europe" in text else asyncio.Event().wait()


def respond_as_orchestrator(request, text):
    if has_tool_results(request):
        return "I will remember." if "Noted" in text else "On it."
    if results := re.findall(r"<task_result[^>]*>\n(.*)", text):
        return f"Report: {' '.join(results)}"
    if "two things" in text:
        return [
            build_start_call("Count the countries", "researcher"),
            build_start_call("Print the answer", "coder"),
        ]
    if "one more" in text:
        return build_start_call("Read the whole web", "researcher")
    if "keep in mind" in text:
        return Call("remember", {"note": "Ann prefers tables."})
    return "It is Paris."


@pytest.mark.parametrize("api", ["anthropic", "responses", "chat"])
async def test_installed_command_runs_the_main_workflow_with_append_only_requests(workspace, tmp_path, api):
    slack, ann = workspace.slack, workspace.ann
    if api == "responses":
        (tmp_path / "agent.py").write_text(RESPONSES_AGENT)
    async with (
        FakeProvider(respond) as provider,
        Process(
            tmp_path,
            "run",
            **workspace.slack_settings,
            model="anthropic:claude-sonnet-5-5" if api == "anthropic" else "openai:gpt-5.5",
            openai_base_url=provider.openai_url,
            openai_api_key="none",
            anthropic_base_url=provider.anthropic_url,
            anthropic_api_key="none",
        ) as bot,
    ):
        conversation = await workspace.start_conversation("I need two things")
        research_task = await workspace.wait_for_task("Count the countries")
        coding_task = await workspace.wait_for_task("Print the answer")
        await conversation.wait_for_reply("On it.")
        home = await slack.open_home(ann)

        await conversation.send_message("Meanwhile, what is the capital of France?")
        await conversation.wait_for_reply("It is Paris.")

        await conversation.send_message("keep in mind that I prefer tables")
        await conversation.wait_for_reply("I will remember.")

        await research_task.send_message("only Europe, please")
        await conversation.wait_for_reply("Report: Europe has 44 countries.")

        request = await conversation.wait_for_reply("echo 42")
        await coding_task.wait_for_reply("echo 42")
        await coding_task.send_message("approve")
        await conversation.wait_for_reply("Report: It printed 42.")
        await slack.wait_until(lambda: f"Approved by <@{ann}>" in request.content)

        await conversation.send_message("one more")
        third_task = await workspace.wait_for_task("Read the whole web")
        await conversation.wait_for_reply("On it.", 2)
        assert third_task.id in (await slack.run_slash_command(ann, workspace.channel, "/tasks")).content
        await slack.run_slash_command(ann, workspace.channel, "/tasks", f"cancel {third_task.id}")
        await third_task.wait_for_card_text("cancelled")
        await conversation.wait_for_reply("Report: A person cancelled this task.")
        await slack.wait_until(lambda: "3 of 3 tasks finished" in conversation.summary.content)
        await slack.wait_until(lambda: f"`{third_task.id}` cancelled" in home.content)

        assert await bot.terminate() == 0
    assert conversation.count_replies("Report:") == 3
    assert provider.refusals == []
    assert provider.dropped_thinking_blocks == 0
    assert {request.api for request in provider.requests} == {api}
    for first_message in ("I need two things", "Count the countries", "Print the answer"):
        requests = [request for request in provider.requests if first_message in request.messages[0].text]
        assert len(requests) > 1
        assert_append_only(requests)
    assert "Ann prefers tables." in get_history_text(provider.requests[-1])
    assert "Traceback" not in bot.output
    assert "Shutting down" in bot.output  # Slack's events have not changed our log level
    for sensitive_text in ("capital of France", "Europe", slack.bot_token, slack.app_token):
        assert sensitive_text not in bot.output
