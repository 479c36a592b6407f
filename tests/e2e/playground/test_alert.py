from tests.e2e.playground.support import ANN_DM_SELECTION, open_same_origin_session, start_playground
from tests.support.harness import ThreadClient


async def test_demo_triages_an_alert_and_bob_approves_the_restart(tmp_path):
    async with start_playground(tmp_path) as playground, open_same_origin_session(playground.url) as session:
        slack = playground.slack
        response = await session.post(
            "/actions/send_message", json={"selection": ANN_DM_SELECTION, "text": "/alert"}
        )
        selection = await response.json()
        channel = next(channel for channel in slack.channels.values() if channel.name == selection["tab"])
        bob = next(user.id for user in slack.users.values() if user.name == "Bob")
        alert = ThreadClient(slack, channel.by_ts[selection["thread_ts"]], bob)
        await alert.wait_for_reply("I am looking into this alert")
        await slack.click_button(bob, await alert.wait_for_reply("asks to run"), "Approve")
        await alert.wait_for_reply("I restarted checkout")
