"""The health, readiness and metrics endpoints, and Slack's HTTP mode."""

import aiohttp

from tests.support.fake_model import CommandModel, call_tool, start_task
from tests.support.servers import find_free_port


async def get_endpoint(port, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as response:
        return response.status, await response.text()


async def test_health_readiness_and_metrics_reflect_the_state(harness):
    fake_model, port, slack = CommandModel(), find_free_port(), harness.slack
    await harness.start(fake_model, settings={"port": port, "host": "127.0.0.1"}, **fake_model.definition)
    conversation = await harness.start_conversation(start_task(call_tool("deploy", target="prod")))
    await conversation.wait_for_reply("asks to run")
    assert (await get_endpoint(port, "/readyz"))[0] == 200
    assert 'sidethread_tasks{status="waiting"} 1.0' in (await get_endpoint(port, "/metrics"))[1]
    assert (await get_endpoint(port, "/slack/events"))[0] == 404

    async def is_not_ready():
        return (await get_endpoint(port, "/readyz"))[0] == 503

    slack.is_down = True
    await slack.drop_sockets()
    await slack.wait_until(is_not_ready)
    expected_body = '{"database": true, "disk": true, "redis": true, "slack": false}'
    assert await get_endpoint(port, "/healthz") == (200, expected_body)


async def test_http_mode_accepts_only_signed_requests(harness):
    fake_model, port, slack = CommandModel(), find_free_port(), harness.slack
    slack.http_url = f"http://127.0.0.1:{port}/slack/events"
    http_settings = {
        "slack_app_token": None,
        "slack_signing_secret": slack.signing_secret,
        "port": port,
        "host": "127.0.0.1",
    }
    await harness.start(fake_model, settings=http_settings, **fake_model.definition)
    conversation = await harness.start_conversation(start_task(call_tool("deploy", target="prod")))
    await slack.click_button(harness.ann, await conversation.wait_for_reply("asks to run"), "Approve")
    await conversation.wait_for_reply("Report: Did: deployed prod")
    assert "success" in (await slack.run_slash_command(harness.ann, harness.channel, "/tasks")).content

    forged_headers = {
        "X-Slack-Signature": "v0=00",
        "X-Slack-Request-Timestamp": conversation.ts.split(".")[0],
    }
    async with aiohttp.request(
        "POST", slack.http_url, json={"type": "event_callback"}, headers=forged_headers
    ) as response:
        assert response.status == 401
