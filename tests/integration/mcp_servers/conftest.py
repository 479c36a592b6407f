import importlib
import json
import socket
import sys
from pathlib import Path

import pytest

from agents.tools.mcp import load_server_configs
from tests.support.fork_server import FORK_CONTEXT

SERVER_SCRIPT = str(Path(__file__).with_name("server.py"))
SERVER_MODULE = "tests.integration.mcp_servers.server"


@pytest.fixture(autouse=True)
def extend_startup_timeout(monkeypatch):
    """On a loaded machine, the bot would otherwise start before its server has connected."""
    monkeypatch.setattr("agents.project.loader._MCP_STARTUP_TIMEOUT_SECONDS", 60)


@pytest.fixture
def load_configs(tmp_path):
    """Write `servers` to mcp.json, and load that file."""

    def load_configs(**servers):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return load_server_configs(tmp_path)

    return load_configs


@pytest.fixture
def read_call_log(tmp_path):
    (tmp_path / "calls.log").touch()
    return lambda: (tmp_path / "calls.log").read_text().split()


class StdioServer:
    """The client spawns the process, so `stop` only prevents respawning, by deleting the script."""

    def __init__(self, directory):
        self._script = directory / "server.py"
        self.entry = {"command": sys.executable, "args": ["server.py"]}

    def start(self):
        self._script.symlink_to(SERVER_SCRIPT)

    def stop(self):
        self._script.unlink(missing_ok=True)


def serve_http(*arguments):
    """Runs in the child process: importing the server module configures the root logger."""
    importlib.import_module(SERVER_MODULE).serve_http(*arguments)


class HttpServer:
    """Keeps its port bound while stopped, so that connections are refused."""

    def __init__(self, directory, transport):
        self._directory, self._transport = directory, transport
        self._process = None
        self.reserved_socket = self._bind_socket(0)
        self._port = self.reserved_socket.getsockname()[1]
        self.entry = {"url": f"http://127.0.0.1:{self._port}/{'sse' if transport == 'sse' else 'mcp'}"}

    def start(self):
        with self._bind_socket(self._port) as listener:
            listener.listen()
            # Forking from a process that has imported the MCP SDK skips a slow import at each start.
            self._process = FORK_CONTEXT.Process(
                target=serve_http, args=(self._transport, listener, self._directory), daemon=True
            )
            self._process.start()

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.join()

    def _bind_socket(self, port):
        bound_socket = socket.socket()
        bound_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound_socket.bind(("127.0.0.1", port))
        return bound_socket


@pytest.fixture(params=["stdio", "http", "handshake", "sse"])
def server(request, tmp_path):
    """A server for each transport, not yet started."""
    if request.param == "stdio":
        yield StdioServer(tmp_path)
        return
    server = HttpServer(tmp_path, request.param)
    with server.reserved_socket:
        yield server
        server.stop()
