"""A webhook in a scaled-out deployment, where only the worker loads the trigger's secret."""

import aiohttp
import pytest

from tests.support.forked_process import ForkedProcess
from tests.support.servers import find_free_port

SECRET = "webhook-secret-0123456789"
AGENT = """\
from agents import define_deep_agent
from agents.testing import ScriptedModel

agent = define_deep_agent(model=ScriptedModel(lambda prompt: "The build broke."), triggers=[{trigger!r}])
"""


async def post_webhook(port):
    url, headers = f"http://127.0.0.1:{port}/webhooks/ci", {"Authorization": f"Bearer {SECRET}"}
    async with aiohttp.request("POST", url, json={"status": "failed"}, headers=headers) as response:
        return response.status, await response.text()


@pytest.mark.parametrize("storage_settings", ["scaled"], indirect=True)
async def test_a_worker_receives_a_webhook_and_the_slack_process_posts_its_answer(
    workspace, storage_settings, tmp_path
):
    trigger = {"type": "webhook", "name": "ci", "channel": workspace.channel, "owner": workspace.ann}
    (tmp_path / "agent.py").write_text(AGENT.format(trigger=trigger | {"secret": SECRET, "prompt": "Why?"}))
    settings = workspace.slack_settings | storage_settings
    slack_port, worker_port = find_free_port(), find_free_port()
    async with (
        ForkedProcess(tmp_path, "slack", port=slack_port, **settings),
        ForkedProcess(tmp_path, "worker", port=worker_port, **settings),
    ):
        status, text = await post_webhook(slack_port)
        assert status == 404
        assert "`sidethread run` and `worker` serve webhooks" in text
        status, _ = await post_webhook(worker_port)
        assert status == 202
        [post] = await workspace.slack.wait_until(lambda: workspace.slack.list_messages(workspace.channel))
        assert "The build broke." in post.content
