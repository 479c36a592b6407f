import re
from contextlib import asynccontextmanager

import aiohttp

from sidethread.playground.app import open_playground
from sidethread.settings import Settings

ECHO_AGENT = """
from agents import define_deep_agent
from agents.testing import ScriptedModel

agent = define_deep_agent(model=ScriptedModel(lambda prompt: "Echo: " + prompt.text.splitlines()[-2]))
"""
ANN_DM_SELECTION = {"user": "Ann", "tab": "dm"}


def start_playground(project_directory, **options):
    return open_playground(
        project_directory, Settings.load_for_playground(project_directory), **{"port": 0, **options}
    )


def parse_playground_url(process):
    return re.search(r"ready at (http://\S+)", process.output)[1]


def get_button(container, name):
    return container.get_by_role("button", name=name, exact=True)


async def send_message(pane, text):
    await pane.get_by_label("Message").fill(text)
    await pane.get_by_label("Message").press("Enter")


@asynccontextmanager
async def open_same_origin_session(url):
    """Yield an HTTP client whose Origin header is the playground's `url`."""
    async with aiohttp.ClientSession(url, headers={"Origin": url}) as session:
        yield session


async def send_and_wait_for_reply(url, text):
    """Send `text` as a direct message, and return the HTML of the first complete reply."""
    async with open_same_origin_session(url) as http, http.ws_connect("/updates") as socket:
        response = await http.post(
            "/actions/send_message", json={"selection": ANN_DM_SELECTION, "text": text}
        )
        await socket.send_json(ANN_DM_SELECTION | await response.json())
        while True:
            _, *replies = (await socket.receive_json(timeout=60))["thread"]["messages"]
            if replies and not replies[0]["is_streaming"]:
                return replies[0]["html"]
