import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from agents.tools.hints import is_read_only
from agents.tools.mcp import McpConnectionManager, McpTimeouts

SHORT_TIMEOUTS = McpTimeouts(health_check_interval=0.2, initial_backoff=0.05, max_backoff=0.2)
stdio_only = pytest.mark.parametrize("server", ["stdio"], indirect=True)


async def wait_until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def get_tools_by_name(manager):
    return {tool.name: tool for tool in manager.get_tools(["tracker"])}


async def call_tool(manager, tool_name, /, **arguments):
    return await get_tools_by_name(manager)[f"tracker_{tool_name}"].ainvoke(
        {"type": "tool_call", "id": "1", "args": arguments}
    )


@pytest.fixture
def connect_server(server, load_configs):
    @asynccontextmanager
    async def connect_server(timeouts=SHORT_TIMEOUTS, **fields):
        server.start()
        async with McpConnectionManager(load_configs(tracker=server.entry | fields), timeouts) as manager:
            await manager.wait_for_first_attempts(30)
            assert manager.get_errors() == {}
            yield manager

    return connect_server


async def test_tools_are_listed_and_called(connect_server):
    async with connect_server() as manager:
        add = get_tools_by_name(manager)["tracker_add"]
        assert (add.description, list(add.args)) == ("Add two numbers.", ["a", "b"])
        assert [name for name, tool in get_tools_by_name(manager).items() if is_read_only(tool)] == [
            "tracker_add"
        ]
        assert manager.get_tools([]) == []

        results = await asyncio.gather(*(call_tool(manager, "add", a=n, b=1) for n in range(3)))
        assert [(result.status, result.content) for result in results] == [("success", n) for n in "123"]
        failure = await call_tool(manager, "raise_error")
        assert failure.status == "error"
        assert "no such ticket" in failure.content


@stdio_only
async def test_langchain_agent_can_call_the_tools(connect_server):
    class SchemaCheckingModel(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            assert convert_to_openai_tool(tools[0])["function"]["parameters"]["required"] == ["a", "b"]
            return self

    tool_call_message = AIMessage(
        "", tool_calls=[{"id": "1", "name": "tracker_add", "args": {"a": 2, "b": 3}}]
    )
    async with connect_server() as manager:
        agent = create_agent(
            SchemaCheckingModel(messages=iter([tool_call_message, "done"])), manager.get_tools(["tracker"])
        )
        state = await agent.ainvoke({"messages": ["Add them."]})
    assert state["messages"][2].content == "5"


@stdio_only
async def test_reserved_argument_names_and_media_results_are_passed_through(connect_server):
    async with connect_server() as manager:
        assert (
            await call_tool(manager, "join_reserved_arguments", config="a", run_manager="b", runtime="c")
        ).content == "abc"
        assert (await call_tool(manager, "get_media")).content == [
            {"type": "image", "base64": "cG5n", "mime_type": "image/png"},
            {"type": "text", "text": "[Content of type audio/wav is not shown.]"},
            {"type": "text", "text": "notes: file:///notes.txt"},
        ]


async def test_server_that_starts_late_is_connected(server, load_configs):
    async with McpConnectionManager(load_configs(tracker=server.entry), SHORT_TIMEOUTS) as manager:
        await manager.wait_for_first_attempts(30)
        assert any(
            cause in manager.get_errors()["tracker"] for cause in ("cannot be reached", "can't open file")
        )
        assert get_tools_by_name(manager) == {}

        server.start()
        await wait_until(lambda: not manager.get_errors())
        assert (await call_tool(manager, "add", a=1, b=2)).content == "3"


async def test_call_interrupted_by_a_server_crash_fails_and_is_not_retried(
    connect_server, server, read_call_log
):
    async with connect_server(replace(SHORT_TIMEOUTS, list_tools=600)) as manager:
        original_tools = get_tools_by_name(manager)
        crashing_call = asyncio.create_task(call_tool(manager, "crash"))
        await wait_until(read_call_log)
        if "command" in server.entry:
            server.stop()
        assert (await crashing_call).status == "error"
        assert "may have taken effect" in (await crashing_call).content

        await wait_until(manager.get_errors)
        rejected_call = await call_tool(manager, "crash")
        assert rejected_call.status == "error"
        assert "was not made, because MCP server 'tracker' is down" in rejected_call.content

        server.stop()
        server.start()
        await wait_until(lambda: not manager.get_errors())
        assert (await call_tool(manager, "add", a=1, b=2)).content == "3"
        assert all(tool is original_tools[name] for name, tool in get_tools_by_name(manager).items())
    assert read_call_log() == ["crash"]


@pytest.mark.parametrize("server", ["handshake"], indirect=True)
async def test_undetected_server_restart_fails_only_one_call(connect_server, server):
    async with connect_server(replace(SHORT_TIMEOUTS, health_check_interval=600)) as manager:
        server.stop()
        server.start()
        assert "it has restarted" in (await call_tool(manager, "add", a=1, b=2)).content
        await wait_until(manager.get_errors)
        await wait_until(lambda: not manager.get_errors())
        assert (await call_tool(manager, "add", a=1, b=2)).content == "3"


@stdio_only
async def test_one_subprocess_handles_all_calls_and_exits_on_shutdown(connect_server):
    async with connect_server() as manager:
        [pid] = {(await call_tool(manager, "pid")).content for _ in range(3)}
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


@stdio_only
async def test_idle_subprocess_exit_is_detected_without_a_health_check(connect_server):
    async with connect_server(replace(SHORT_TIMEOUTS, health_check_interval=600)) as manager:
        os.kill(int((await call_tool(manager, "pid")).content), signal.SIGKILL)
        await wait_until(lambda: manager.get_errors() == {"tracker": "its process ended"})
        await wait_until(lambda: not manager.get_errors())


@stdio_only
async def test_unresponsive_server_is_restarted_unless_a_call_is_pending(connect_server):
    async with connect_server(replace(SHORT_TIMEOUTS, list_tools=1)) as manager:
        pid = (await call_tool(manager, "pid")).content
        assert (await call_tool(manager, "block_event_loop", seconds=1.5)).content == "done"

        os.kill(int(pid), signal.SIGSTOP)
        await wait_until(manager.get_errors)
        await wait_until(lambda: not manager.get_errors())
        assert (await call_tool(manager, "pid")).content != pid
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


async def test_cancellation_reaches_the_server_and_keeps_the_session_open(connect_server, read_call_log):
    async with connect_server() as manager:
        call_task = asyncio.create_task(call_tool(manager, "wait_forever"))
        await wait_until(read_call_log)
        call_task.cancel()
        await wait_until(lambda: read_call_log() == ["waiting", "stopped"])
        assert (await call_tool(manager, "add", a=1, b=2)).content == "3"


@stdio_only
async def test_call_without_a_response_times_out(connect_server):
    async with connect_server(replace(SHORT_TIMEOUTS, call_tool=0.2)) as manager:
        assert "did not answer in 0.2 seconds" in (await call_tool(manager, "wait_forever")).content


@stdio_only
async def test_new_tool_is_discovered(connect_server):
    async with connect_server() as manager:
        await call_tool(manager, "register_tool")
        await wait_until(lambda: "tracker_registered" in get_tools_by_name(manager))
        assert (await call_tool(manager, "registered")).content == "new"


@stdio_only
async def test_subprocess_gets_only_its_configured_variables(connect_server, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "server-value")
    monkeypatch.setenv("TRACKER_KEY", "server-value")
    async with connect_server(env={"KEY": "${TRACKER_KEY}"}) as manager:
        environment = json.loads((await call_tool(manager, "get_environment")).content)
    assert environment["KEY"] == "server-value"
    assert not {"SLACK_BOT_TOKEN", "TRACKER_KEY"} & environment.keys()


@pytest.mark.parametrize("server", ["http", "sse"], indirect=True)
async def test_headers_are_sent(connect_server):
    async with connect_server(headers={"Authorization": "Bearer abc"}) as manager:
        assert (await call_tool(manager, "get_header", name="authorization")).content == "Bearer abc"


@pytest.mark.parametrize("server", ["catalog"], indirect=True)
async def test_tool_that_the_library_drops_is_reported(connect_server):
    async with connect_server() as manager:
        catalog = manager.get_catalog("tracker")
    assert len(catalog.tools) == 200
    assert catalog.warnings == ("'send_header' is left out: its x-mcp-header annotation is invalid.",)


async def test_connection_errors_name_the_cause(load_configs):
    servers = load_configs(
        missing={"command": "no-such-program"}, unresponsive={"command": "sleep", "args": ["60"]}
    )
    async with McpConnectionManager(
        servers, McpTimeouts(connect=1, initial_backoff=60, max_backoff=60)
    ) as manager:
        await manager.wait_for_first_attempts(0)
        assert manager.get_errors()["unresponsive"] == "it is still connecting"
        await manager.wait_for_first_attempts(30)
        assert manager.get_errors() == {
            "missing": "it cannot be started (No such file or directory: no-such-program)",
            "unresponsive": "it did not answer in time",
        }


async def test_secrets_are_redacted_from_errors_and_logs(load_configs, monkeypatch, caplog, capfd):
    async def deny_request(_):
        raise web.HTTPUnauthorized

    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("KEY", "hunter2/x")
    app = web.Application()
    app.router.add_route("*", "/", deny_request)
    async with TestServer(app) as remote:
        caplog.set_level(logging.ERROR, "aiohttp.access")
        caplog.handler.setLevel(logging.DEBUG)
        servers = load_configs(
            local={"command": "sh", "args": ["-c", "echo $K; echo bad key $K >&2"], "env": {"K": "${KEY}"}},
            remote={"url": f"{remote.make_url('/')}?key=${{KEY}}"},
        )
        async with McpConnectionManager(servers) as manager:
            await manager.wait_for_first_attempts(30)
            assert manager.get_errors() == {
                "local": "its process ended. Its stderr ends: bad key [secret:KEY]",
                "remote": 'it answered HTTP 401 Unauthorized, so it needs "oauth" or "headers" in mcp.json',
            }
    assert "bad key [secret:KEY]" in caplog.text
    assert "hunter2" not in caplog.text + "".join(capfd.readouterr()) + repr(servers)


@asynccontextmanager
async def connect_through_gateway(load_configs, status_overrides):
    """Connect to a one-tool server. `status_overrides` maps a method to the HTTP status of its next call."""
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tracker", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "sent"}]},
    }

    async def handle_request(request):
        message = await request.json()
        if status := {"server/discover": 403}.get(message["method"]) or status_overrides.pop(
            message["method"], None
        ):
            return web.Response(status=status)
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response(
            {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}
        )

    app = web.Application()
    app.router.add_post("/", handle_request)
    async with TestServer(app) as remote:
        servers = load_configs(tracker={"url": f"{remote.make_url('/')}?key=hunter2"})
        async with McpConnectionManager(
            servers, replace(SHORT_TIMEOUTS, initial_backoff=600, max_backoff=600)
        ) as manager:
            await manager.wait_for_first_attempts(30)
            yield manager


@pytest.mark.parametrize("status", [200, 202, 504])
async def test_invalid_response_reports_an_unknown_outcome_and_keeps_the_session_open(
    load_configs, caplog, status
):
    caplog.set_level(logging.INFO, "httpx2")
    async with connect_through_gateway(load_configs, {"tools/call": status}) as manager:
        assert "may have taken effect" in (await call_tool(manager, "send")).content
        assert (await call_tool(manager, "send")).content == "sent"
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("status", [401, 403])
async def test_denied_call_reads_as_denied_and_keeps_the_session_open(load_configs, status):
    async with connect_through_gateway(load_configs, {"tools/call": status}) as manager:
        assert f"denied access (HTTP {status})" in (await call_tool(manager, "send")).content
        assert (await call_tool(manager, "send")).content == "sent"


async def test_one_failed_health_check_keeps_the_session_open(load_configs):
    async with connect_through_gateway(load_configs, status_overrides := {}) as manager:
        for _ in range(2):  # the second check runs only if the session survived the first
            status_overrides["tools/list"] = 503
            await wait_until(lambda: not status_overrides)
        assert (await call_tool(manager, "send")).content == "sent"


def test_mcp_library_is_imported_lazily():
    source = "import sys, agents.tools.mcp; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"
