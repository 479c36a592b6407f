from tests.e2e.playground.support import ANN_DM_SELECTION, open_same_origin_session, start_playground


async def test_the_demo_shows_a_reminder_and_then_fires_it(tmp_path):
    async with (
        start_playground(tmp_path) as playground,
        open_same_origin_session(playground.url) as http,
        http.ws_connect("/updates") as socket,
    ):
        message = {"selection": ANN_DM_SELECTION, "text": "Remind me in 2 seconds to stretch."}
        response = await http.post("/actions/send_message", json=message)
        await socket.send_json(ANN_DM_SELECTION | await response.json())
        html = ""
        while "It is time to stretch." not in html:
            messages = (await socket.receive_json(timeout=30))["thread"]["messages"]
            html = "".join(message["html"] for message in messages)
    assert "I will remind you here." in html
