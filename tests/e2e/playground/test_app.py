"""Agent selection, isolation from a real deployment, and the HTTP server's request checks."""

import json
import os
import socket
import tempfile

import aiohttp
import pytest

from agents.core.errors import ConfigurationError
from tests.e2e.playground.support import (
    ANN_DM_SELECTION,
    ECHO_AGENT,
    open_same_origin_session,
    send_and_wait_for_reply,
    start_playground,
)
from tests.support.fake_provider import FakeProvider
from tests.support.servers import find_free_port

CUSTOM_AGENT = "from agents import define_deep_agent\nagent = define_deep_agent(system_prompt='Be a pirate.')"


@pytest.fixture
async def provider():
    async with FakeProvider(lambda request: "From the model.") as server:
        os.environ.update(MODEL="openai:gpt-5.5", OPENAI_BASE_URL=server.openai_url)
        yield server


@pytest.mark.parametrize("has_agent_file", [False, True])
async def test_project_agent_or_builtin_agent_runs_when_a_model_is_set(tmp_path, provider, has_agent_file):
    if has_agent_file:
        (tmp_path / "agent.py").write_text(CUSTOM_AGENT)
    async with start_playground(tmp_path) as playground:
        assert "From the model." in await send_and_wait_for_reply(playground.url, "hello")
    assert not playground.agent_description.is_demo
    assert ("Your agent.py" if has_agent_file else "The built-in agent") in playground.agent_description.text
    assert ("Be a pirate." in provider.requests[0].system) == has_agent_file


async def test_agent_without_a_model_falls_back_to_the_demo_with_a_hint(tmp_path):
    (tmp_path / "agent.py").write_text(CUSTOM_AGENT)
    async with start_playground(tmp_path) as playground:
        assert "I am a script" in await send_and_wait_for_reply(playground.url, "hello")
    assert "To run your agent.py, set MODEL" in playground.agent_description.text


async def test_invalid_agent_or_missing_api_key_does_not_fall_back_to_the_demo(tmp_path):
    (tmp_path / "agent.py").write_text("agent = (")
    with pytest.raises(ConfigurationError, match=r"agent\.py, line 1"):
        await start_playground(tmp_path).__aenter__()
    (tmp_path / "agent.py").write_text(CUSTOM_AGENT)
    os.environ["MODEL"] = "anthropic:without-a-key"
    with pytest.raises(ConfigurationError, match="ANTHROPIC_API_KEY"):
        await start_playground(tmp_path).__aenter__()


async def test_forced_demo_reads_no_project_file(tmp_path, provider):
    for name in ("agent.py", "mcp.json"):
        (tmp_path / name).write_text("{ broken")
    async with start_playground(tmp_path, force_demo=True) as playground:
        assert "I am a script" in await send_and_wait_for_reply(playground.url, "hello")
    assert provider.requests == []


async def test_deployment_settings_are_ignored_and_temporary_files_are_deleted(tmp_path, slack, monkeypatch):
    project, temporary_directory, closed_port = tmp_path / "project", tmp_path / "scratch", find_free_port()
    for directory in (project, temporary_directory):
        directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    (project / "agent.py").write_text(ECHO_AGENT)
    (project / ".env").write_text(
        f"SLACK_BOT_TOKEN={slack.bot_token}\nSLACK_APP_TOKEN=paste-it-here\nSLACK_API_URL={slack.api_url}\n"
        f"DATABASE_URL=postgres://127.0.0.1:{closed_port}/real\nREDIS_URL=redis://127.0.0.1:{closed_port}\n"
        f"DATA_DIR={tmp_path}/real\nPORT={slack.url.rpartition(':')[2]}\n"
        "ALLOWED_USERS=U999\nALLOWED_CHANNELS=C999\nAPPROVERS=U999\n"
    )
    async with start_playground(project) as playground:
        assert "Echo: hello" in await send_and_wait_for_reply(playground.url, "hello")
    assert slack.calls == []
    assert not (tmp_path / "real").exists()
    assert list(temporary_directory.iterdir()) == []


@pytest.mark.parametrize("setting", ["proxy", "oauth"])
async def test_proxy_and_oauth_variables_do_not_affect_the_playground(tmp_path, setting):
    proxy = {"HTTPS_PROXY": f"http://127.0.0.1:{find_free_port()}"}
    os.environ.update(
        proxy if setting == "proxy" else {"SLACK_CLIENT_ID": "1.2", "SLACK_CLIENT_SECRET": "s3cret"}
    )
    async with start_playground(tmp_path) as playground:
        assert "I am a script" in await send_and_wait_for_reply(playground.url, "hello")


async def test_cross_origin_requests_and_framing_are_rejected(tmp_path):
    action = {"selection": ANN_DM_SELECTION, "text": "from elsewhere"}
    async with start_playground(tmp_path) as playground, aiohttp.ClientSession(playground.url) as http:
        rebound_host = f"elsewhere.example:{playground.url.rpartition(':')[2]}"
        for headers in (
            {},
            {"Origin": "null"},
            {"Origin": "https://elsewhere.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": f"http://{rebound_host}", "Host": rebound_host},
        ):
            assert (await http.post("/actions/send_message", json=action, headers=headers)).status == 403
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await http.ws_connect("/updates", headers=headers)
        assert (await http.get("/", headers={"Host": rebound_host})).status == 403
        assert "frame-ancestors 'none'" in (await http.get("/")).headers["Content-Security-Policy"]

        async with (
            open_same_origin_session(playground.url) as session,
            session.ws_connect("/updates") as websocket,
        ):
            await websocket.send_json(ANN_DM_SELECTION)
            assert (await websocket.receive_json())["messages"] == []


async def test_invalid_action_returns_400_with_the_cause(tmp_path):
    async with start_playground(tmp_path) as playground, open_same_origin_session(playground.url) as http:
        for action_name, parameters, expected_error in [
            ("send_message", {"text": "  "}, "nothing to send"),
            ("send_message", {"text": "/giphy cats"}, "Try /tasks"),
            (
                "send_message",
                {"text": "hi", "selection": ANN_DM_SELECTION | {"thread_ts": "1.2"}},
                "no longer there",
            ),
            ("send_message", {"text": "hi", "selection": {"user": "Eve", "tab": "dm"}}, "'Ann' or 'Bob'"),
            ("send_message", {"text": "hi", "selection": {"user": "Bob", "tab": "x"}}, "Bob is not in #x"),
            ("click_button", {"action_id": "approve"}, "no longer there"),
            ("submit_modal", {}, "no longer open"),
        ]:
            response = await http.post(
                f"/actions/{action_name}", json={"selection": ANN_DM_SELECTION, **parameters}
            )
            assert response.status == 400 and expected_error in await response.text()


async def test_80_mb_upload_arrives_whole_and_one_over_the_limit_is_refused(tmp_path):
    def build_form(path, megabytes):
        with path.open("wb") as file:
            file.truncate(megabytes << 20)
        return {"action": json.dumps({"selection": ANN_DM_SELECTION}), "files": path.open("rb")}

    async with start_playground(tmp_path) as playground, open_same_origin_session(playground.url) as http:
        response = await http.post("/actions/send_message", data=build_form(tmp_path / "huge.bin", 251))
        assert response.status == 400 and "up to 250 MB" in await response.text()
        response = await http.post("/actions/send_message", data=build_form(tmp_path / "large.bin", 80))
        assert response.status == 200
        [file] = playground.slack.files.values()
        assert (file.name, len(file.content)) == ("large.bin", 80 << 20)


async def test_port_in_use_is_an_error_only_when_explicitly_requested(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        with pytest.raises(ConfigurationError, match=f"cannot use port {port}"):
            await start_playground(tmp_path, port=port).__aenter__()
        monkeypatch.setattr("sidethread.playground.server.DEFAULT_PORT", port)
        async with (
            start_playground(tmp_path, port=None) as playground,
            open_same_origin_session(playground.url) as http,
        ):
            assert "Sidethread playground" in await (await http.get("/")).text()
