"""An alert is triaged with nobody typing, through the installed command."""

import re
from contextlib import AsyncExitStack

from tests.support.fake_provider import Call, FakeProvider
from tests.support.forked_process import ForkedProcess, run_forked_sidethread
from tests.support.harness import ThreadClient
from tests.support.provider_scripts import build_start_call, get_new_text, has_tool_results, is_orchestrator

AGENT = """\
from agents import define_deep_agent

def restart_service(name: str) -> str:
    "Restart a service."
    with open("restarts.log", "a") as log:
        print(name, file=log)
    return name + " is healthy"

agent = define_deep_agent(
    tools=[restart_service],
    interrupt_on={{"restart_service": {{"approvers": ["{group}"], "allow_self_approval": False}}}},
    subagents=[{{"name": "responder", "description": "Triages alerts.", "async": True}}],
    triggers=[{trigger!r}],
)
"""


def respond(request):
    text = get_new_text(request)
    if not is_orchestrator(request):
        return text if has_tool_results(request) else Call("restart_service", {"name": text.split()[-1]})
    if result := re.search(r"<task_result[^>]*>\n(.*)", text):
        return f"Outcome: {result[1]}"
    if has_tool_results(request):
        return Call("no_reply", {"reason": "Waiting for the task"})
    return build_start_call(f"Triage {re.search(r'FIRING: (\w+)', text)[1]}", "responder")


async def test_on_call_member_approves_the_restart_that_an_alert_led_to(
    workspace, storage_settings, tmp_path
):
    slack, channel, owner, on_call = workspace.slack, workspace.channel, workspace.ann, workspace.bob
    monitor, group = slack.add_user("Monitor", bot=True), slack.add_user_group(owner, on_call)
    trigger = {
        "type": "message",
        "name": "triage",
        "channel": channel,
        "owner": owner,
        "prompt": "Triage it.",
    }
    trigger |= {"from_bots": [slack.users[monitor].bot_id], "pattern": "FIRING"}
    (tmp_path / "agent.py").write_text(AGENT.format(group=group, trigger=trigger))
    async with FakeProvider(respond) as provider, AsyncExitStack() as stack:
        settings = workspace.slack_settings | storage_settings
        settings |= {"model": "anthropic:claude-sonnet-5-5", "anthropic_api_key": "none"}
        settings |= {"anthropic_base_url": provider.anthropic_url}
        # The Slack process does not load agent.py, and starts before the trigger is stored.
        for role in ["slack", "worker"] if storage_settings else ["run"]:
            await stack.enter_async_context(ForkedProcess(tmp_path, role, **settings))
        await slack.wait_for_connections()

        alert = ThreadClient(slack, await slack.post_message(monitor, channel, "FIRING: checkout"), owner)
        request = await alert.wait_for_reply("asks to run `restart_service`")
        assert f"<!subteam^{group}>" in request.text
        await slack.click_button(owner, request, "Approve")
        await workspace.wait_for_ephemeral(owner, "It is still open")
        assert not (tmp_path / "restarts.log").exists()

        await slack.click_button(on_call, request, "Approve")
        await alert.wait_for_reply("Outcome: checkout is healthy")
        await slack.wait_until(lambda: f"Approved by <@{on_call}>" in request.content)
        assert (tmp_path / "restarts.log").read_text() == "checkout\n"


async def test_doctor_names_the_scopes_and_events_that_triggers_and_groups_need(workspace, tmp_path):
    slack = workspace.slack
    slack.scopes -= {"reactions:read", "usergroups:read"}
    trigger = {
        "type": "reaction",
        "name": "ticket",
        "channel": workspace.channel,
        "emoji": "ticket",
        "prompt": "x",
    }
    (tmp_path / "agent.py").write_text(AGENT.format(group="S0ONCALL", trigger=trigger))
    _, output = await run_forked_sidethread("doctor", directory=tmp_path, **workspace.slack_settings)
    assert re.search(r"FAIL +Trigger ticket .*reaction_added.*reactions:read", output)
    assert re.search(r"FAIL +Approvers .*usergroups:read", output)
