from sidethread.playground.view_model import ALERT_COMMAND
from tests.e2e.playground.support import ANN_DM_SELECTION, open_same_origin_session, start_playground
from tests.support.harness import ThreadClient

AGENT = """
from agents import define_deep_agent
from agents.testing import ScriptedModel

agent = define_deep_agent(
    model=ScriptedModel(lambda prompt: prompt.system.splitlines()[-1]),
    channels={"C01": {"instructions": "For the alert channel."}, "*": {"instructions": "For the others."}},
    triggers=[
        {"type": "message", "name": "triage", "channel": "C01", "owner": "U01", "prompt": "Look.",
         "from_bots": ["B01"]}
    ],
)
"""


async def test_the_alert_channel_gets_the_entry_of_the_triggers_channel(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    async with start_playground(tmp_path) as playground, open_same_origin_session(playground.url) as session:
        response = await session.post(
            "/actions/send_message", json={"selection": ANN_DM_SELECTION, "text": ALERT_COMMAND}
        )
        selection, slack = await response.json(), playground.slack
        channel = next(channel for channel in slack.channels.values() if channel.name == selection["tab"])
        alert = ThreadClient(slack, channel.by_ts[selection["thread_ts"]], "")
        await alert.wait_for_reply("For the alert channel.")
