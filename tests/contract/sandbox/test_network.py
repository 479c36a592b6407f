"""Real clients in bubblewrap. Every connection goes to a server that the test starts on loopback."""

import asyncio
import importlib.util
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import uvloop

from agents.sandbox import BindMount, BubblewrapSandbox, HostAllowList
from tests.contract.sandbox.commands import run_in_sandbox
from tests.support.package_index import PackageIndex, create_certificates

IMPORT_COMMAND = "cd /tmp/site && python -c 'import shop; print(shop.TOTAL)'"
INSTALL_COMMANDS = {
    "pip": "python /opt/pip install -q --disable-pip-version-check -t /tmp/site -i {url}/simple/ shop && "
    + IMPORT_COMMAND,
    "uv": "/opt/uv pip install -q --target /tmp/site --default-index {url}/simple/ shop && " + IMPORT_COMMAND,
    "npm": "cd /tmp && npm install --silent --no-audit --no-update-notifier --registry {url} @acme/shop && "
    "node -p 'require(\"@acme/shop\")'",
}


async def run_command(command, allowed_hosts):
    assert shutil.which("npm"), "These tests need Node.js and npm."
    client_mounts = [
        BindMount(Path(importlib.util.find_spec("pip").origin).parent, Path("/opt/pip")),
        BindMount(Path(sys.executable).with_name("uv").resolve(), Path("/opt/uv")),
    ]
    sandbox = BubblewrapSandbox().copy_with_mounts(client_mounts)
    return await run_in_sandbox(sandbox.copy_with_allow_list(HostAllowList(allowed_hosts)), command, {}, 120)


def count_open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def build_python_command(source):
    return f"python -c {shlex.quote(source)}"


@pytest.fixture
def certificate_path(tmp_path, monkeypatch):
    ca_path, server_path = create_certificates(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_path))
    return server_path


@pytest.fixture(params=["http", "https"])
def servers(request):
    """An index, and the other host that it redirects downloads to."""
    certificate_path = request.getfixturevalue("certificate_path") if request.param == "https" else None
    with (
        PackageIndex("127.0.0.2", certificate_path=certificate_path) as file_server,
        PackageIndex(certificate_path=certificate_path, file_server=file_server) as index,
    ):
        index.add_python_package("shop", {"shop.py": "import tax\nTOTAL = 40 + tax.RATE"}, requires=["tax"])
        index.add_python_package("tax", {"tax.py": "RATE = 2"})
        index.add_npm_package("@acme/shop", "module.exports = 40 + require('tax')", dependencies={"tax": "1"})
        index.add_npm_package("tax", "module.exports = 2")
        yield index, file_server


@pytest.mark.slow
@pytest.mark.parametrize("client", INSTALL_COMMANDS)
async def test_client_installs_dependencies_through_a_redirect_to_another_host(servers, client):
    index, file_server = servers
    command = INSTALL_COMMANDS[client].format(url=index.url)
    effects = await run_command(command, [index.host_entry, file_server.host_entry])
    assert (effects.output, effects.exit_code) == ("42\n", 0)
    assert len({request.path for request in file_server.requests}) == 2
    if index.url.startswith("https"):
        assert len({request.client_port for request in index.requests}) < len(index.requests)


async def test_redirect_to_an_unlisted_host_is_refused_with_the_name_of_the_setting(servers):
    index, file_server = servers
    command = "UV_HTTP_RETRIES=0 " + INSTALL_COMMANDS["uv"].format(url=index.url)
    effects = await run_command(command, [index.host_entry])
    assert effects.exit_code != 0
    assert effects.output.endswith(
        f"[Network: {file_server.host_entry} is blocked. "
        "An operator can add it to sandbox_allowed_hosts in agent.py.]"
    )
    assert file_server.requests == []


async def test_no_host_is_allowed_by_default():
    with PackageIndex("127.0.0.2") as index:
        command = build_python_command(f"import urllib.request as r; r.urlopen('{index.url}')")
        effects = await run_in_sandbox(BubblewrapSandbox(), command, {}, 30)
    assert "sandbox_allowed_hosts" in effects.output
    assert index.requests == []


async def test_allowed_host_is_unreachable_without_the_proxy():
    with PackageIndex("127.0.0.2") as index:
        source = f"import socket; socket.create_connection(('127.0.0.2', {index.port}))"
        effects = await run_command(build_python_command(source), [index.host_entry])
    assert "ConnectionRefusedError" in effects.output


async def test_command_reaches_its_own_server():
    source = """
import http.server as s, threading, urllib.request as r
server = s.HTTPServer(("127.0.0.1", 0), s.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print([r.urlopen(f"http://{host}:{server.server_port}").status for host in ("localhost", "127.0.0.1")])
"""
    effects = await run_command(build_python_command(source), ["packages.test"])
    assert effects.output.endswith("[200, 200]\n")


@pytest.mark.parametrize("loop_factory", [asyncio.SelectorEventLoop, uvloop.Loop], ids=["asyncio", "uvloop"])
def test_cancel_closes_the_commands_connections_and_its_listener(loop_factory):
    async def cancel_during_request():
        connections = asyncio.Queue()
        async with await asyncio.start_server(
            lambda *pair: connections.put_nowait(pair), "127.0.0.1"
        ) as server:
            host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            await run_command("true", [host])  # the loop opens descriptors for its first subprocess
            descriptor_count = count_open_descriptors()
            command = build_python_command(f"import urllib.request as r; r.urlopen('http://{host}')")
            task = asyncio.create_task(run_command(command, [host]))
            reader, writer = await connections.get()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await reader.read()
            writer.close()
            await writer.wait_closed()
            assert count_open_descriptors() <= descriptor_count

    asyncio.run(asyncio.wait_for(cancel_during_request(), 60), loop_factory=loop_factory)


async def test_sandbox_gets_certificates_but_no_key_proxy_password_or_socket(certificate_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://operator:hunter2@127.0.0.1:1")
    effects = await run_command("env; cat $SSL_CERT_FILE; ls -l /proc/self/fd", ["packages.test"])
    assert "BEGIN CERTIFICATE" in effects.output
    assert [text for text in ("PRIVATE KEY", "hunter2", "socket:") if text in effects.output] == []
