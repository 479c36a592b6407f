"""The Slack tools in a `sidethread worker` process, which receives no events."""

from tests.support.fake_model import call_tool, start_task

AGENT = """
import json
import re

from agents import define_deep_agent
from agents.testing import ScriptedModel, call


def respond(prompt):
    commands = re.findall(r"^(?:@\\S+ )?!(\\w+) (.*)", prompt.text, re.MULTILINE)
    if commands and prompt.new[0].type == "human" and prompt.tools:
        return [call(name, **json.loads(arguments)) for name, arguments in commands]
    return prompt.text if prompt.tools else f"Found Quokka: {'Quokka' in prompt.text}"


worker = {"name": "worker", "description": "Works.", "async": True}
agent = define_deep_agent(model=ScriptedModel(respond), subagents=[worker])
"""


async def test_a_worker_needs_the_bot_token_and_applies_the_slack_sides_allow_list(scaled_deployment):
    deployment, slack = scaled_deployment, scaled_deployment.slack
    (deployment.directory / "agent.py").write_text(AGENT)
    backend, unlisted = slack.add_channel("backend"), slack.add_channel("unlisted")
    await slack.post_message(deployment.bob, backend, "The database is Quokka", deliver=False)
    await slack.post_message(deployment.bob, unlisted, "The database was Wombat", deliver=False)
    read_channel = call_tool("read_channel", channel="backend")
    await deployment.start("slack", allowed_channels=f"{deployment.channel},{backend}")
    worker = await deployment.start("worker", slack_bot_token="")
    conversation = await deployment.start_conversation(read_channel)
    await conversation.wait_for_reply("give each worker SLACK_BOT_TOKEN")
    await deployment.wait_until_idle()
    await worker.kill()

    await deployment.start("worker")
    search = call_tool("search_slack", question="database")
    read_unlisted = call_tool("read_channel", channel="unlisted")
    await conversation.send_message(start_task(read_channel + read_unlisted + search))

    report = await conversation.wait_for_reply("Found Quokka: True")
    assert "The database is Quokka" in report.content
    assert "may not be read here" in report.content
    assert "Wombat" not in report.content
