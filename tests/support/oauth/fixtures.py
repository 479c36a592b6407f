import json

import pytest

from tests.support.oauth.authorization_server import AuthorizationService
from tests.support.oauth.tracker_server import TrackerServer
from tests.support.servers import find_free_port

ENCRYPTION_KEY = "first-key-0123456789abcdef0123456789"
AGENT_SOURCE = """
import os
from agents import define_deep_agent
from agents.testing import ScriptedModel, call

def reply(prompt):
    if results := [message.text for message in prompt.new if message.type == "tool"]:
        return f"{results[0]} in process {os.getpid()}"
    return [call("tracker_whoami")]

agent = define_deep_agent(model=ScriptedModel(reply), mcp_servers=["tracker"])
"""


@pytest.fixture
def authorization():
    with AuthorizationService() as service:
        yield service


@pytest.fixture
def tracker(authorization):
    with TrackerServer(authorization) as server:
        yield server


@pytest.fixture
def oauth_settings():
    port = find_free_port()
    return {
        "host": "127.0.0.1",
        "port": port,
        "public_url": f"http://127.0.0.1:{port}",
        "encryption_key": ENCRYPTION_KEY,
    }


def write_mcp_config(directory, tracker, oauth="user"):
    servers = {"tracker": {"url": tracker.url, "oauth": oauth}}
    (directory / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
