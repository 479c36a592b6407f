"""A command's network in bubblewrap: its proxy, and the settings that make clients use it."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import certifi

from agents.sandbox.allow_list import HostAllowList
from agents.sandbox.cancellation import run_shielded
from agents.sandbox.proxy import AllowListProxy

CA_BUNDLE_PATH = "/etc/ssl/certs/ca-certificates.crt"
_CA_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO")
_CERTIFICATE_PATTERN = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox")


def build_network_environment(allow_list: HostAllowList) -> dict[str, str]:
    """The guest adds the proxy's URL. A command's own servers bypass the proxy."""
    direct_hosts = ",".join(host for host in _LOOPBACK_HOSTS if not allow_list.lists_host(host))
    environment = {"no_proxy": direct_hosts, "NO_PROXY": direct_hosts, "NODE_USE_ENV_PROXY": "1"}
    if allow_list.host_entries:
        environment |= dict.fromkeys(_CA_BUNDLE_VARIABLES, CA_BUNDLE_PATH)
    return environment


def build_network_files(allow_list: HostAllowList) -> dict[str, bytes]:
    """Return the host's CA bundle by path, without any private key in the same file. This function blocks."""
    if not allow_list.host_entries:
        return {}
    bundle = Path(ssl.get_default_verify_paths().cafile or certifi.where()).read_bytes()
    return {CA_BUNDLE_PATH: b"\n".join([*_CERTIFICATE_PATTERN.findall(bundle), b""])}


@asynccontextmanager
async def run_proxy(proxy: AllowListProxy) -> AsyncIterator[int]:
    """Yield the file descriptor on which the guest sends the listener for `proxy` to serve."""
    host_channel, guest_channel = socket.socketpair()
    with host_channel, guest_channel:
        task = asyncio.create_task(_serve_guest_listener(proxy, host_channel))
        try:
            yield guest_channel.fileno()
        finally:
            task.cancel()
            await run_shielded(_wait_for_proxy(task))


async def _wait_for_proxy(task: asyncio.Task[None]) -> None:
    with suppress(asyncio.CancelledError):
        await task


async def _serve_guest_listener(proxy: AllowListProxy, channel: socket.socket) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel.fileno(), is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(channel.fileno())
    _, [listener_fd], _, _ = socket.recv_fds(channel, 1, 1)
    with socket.socket(fileno=listener_fd) as listener:
        listener.set_inheritable(False)
        await proxy.serve_connections(listener)
