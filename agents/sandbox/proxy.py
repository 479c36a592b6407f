"""The HTTP proxy that is a command's only route out of its network namespace."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

import h11
from aiohappyeyeballs import start_connection
from yarl import URL

from agents.core.addresses import normalize_host
from agents.sandbox.allow_list import DEFAULT_PORTS, HostAllowList
from agents.sandbox.http_connection import HttpConnection, open_http_connection

MAX_CONNECTION_COUNT = 128  # for one command; further ones wait in the listener's backlog
CONNECT_TIMEOUT_SECONDS = 30
ACCEPT_RETRY_SECONDS = 0.1
MAX_NOTICE_COUNT = 10
MAX_HOST_LENGTH = 253
_HOP_BY_HOP_HEADERS = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"),
}


class _RequestError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class AllowListProxy:
    """Serves one command. It tunnels CONNECT requests and forwards plain HTTP, and adds no credentials."""

    def __init__(self, allow_list: HostAllowList) -> None:
        self._allow_list = allow_list
        # For the command's output, because most clients hide a proxy's response.
        self.notices: list[str] = []

    async def serve_connections(self, listener: socket.socket) -> None:
        """Run until cancelled, which closes every connection."""
        listener.setblocking(False)
        free_slots = asyncio.Semaphore(MAX_CONNECTION_COUNT)
        async with asyncio.TaskGroup() as tasks:
            while await free_slots.acquire():
                task = tasks.create_task(self._serve_client(await _accept_connection(listener)))
                task.add_done_callback(lambda _: free_slots.release())

    async def _serve_client(self, client_socket: socket.socket) -> None:
        # If either peer disconnects or breaks the protocol, the other sees its connection close.
        with suppress(OSError, h11.ProtocolError):
            async with open_http_connection(client_socket, h11.Connection(h11.SERVER)) as client:
                try:
                    await self._serve_requests(client)
                except _RequestError as error:
                    self._add_notice(f"[Network: {error}]")
                    await _send_error(client, error)

    async def _serve_requests(self, client: HttpConnection) -> None:
        """Check each request, because a client reuses one proxy connection for different hosts."""
        while isinstance(request := await client.receive_event(), h11.Request):
            url = _parse_target(request)
            async with self._connect_upstream(url) as server:
                if request.method == b"CONNECT":
                    await _run_tunnel(client, server)
                else:
                    await _forward_request(request, url, client, server)
            if client.protocol.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            client.protocol.start_next_cycle()

    @asynccontextmanager
    async def _connect_upstream(self, url: URL) -> AsyncIterator[HttpConnection]:
        host, port = normalize_host(url), url.port or 0
        label = f"{url.host_subcomponent}" + ("" if port in DEFAULT_PORTS else f":{port}")
        # Before the lookup, because a DNS query would carry the name out of the sandbox.
        if not self._allow_list.allows_host(host, port):
            raise _RequestError(
                HTTPStatus.FORBIDDEN,
                f"{label} is blocked. An operator can add it to sandbox_allowed_hosts in agent.py.",
            )
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                server_socket = await self._open_checked_socket(host, port, label)
        except OSError as error:
            cause = "its name was not found" if isinstance(error, socket.gaierror) else "it did not answer"
            raise _RequestError(HTTPStatus.BAD_GATEWAY, f"{label} is allowed, but {cause}.") from None
        async with open_http_connection(server_socket, h11.Connection(h11.CLIENT)) as server:
            yield server

    async def _open_checked_socket(self, host: str, port: int, label: str) -> socket.socket:
        """Resolve `host` once, so that DNS rebinding cannot change an address after its check."""
        address_infos = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        allowed_infos = [
            info for info in address_infos if self._allow_list.allows_address(str(info[4][0]), port)
        ]
        if not allowed_infos:
            raise _RequestError(
                HTTPStatus.FORBIDDEN,
                f"{label} is blocked, because {address_infos[0][4][0]} is not a public address. "
                "An operator can add that address or its network to sandbox_allowed_hosts in agent.py.",
            )
        return await start_connection(allowed_infos, happy_eyeballs_delay=0.25)

    def _add_notice(self, notice: str) -> None:
        if notice not in self.notices and len(self.notices) < MAX_NOTICE_COUNT:
            self.notices.append(notice)


async def _accept_connection(listener: socket.socket) -> socket.socket:
    while True:
        try:
            return (await asyncio.get_running_loop().sock_accept(listener))[0]
        except OSError:  # out of file descriptors: the connection stays in the backlog
            await asyncio.sleep(ACCEPT_RETRY_SECONDS)


def _parse_target(request: h11.Request) -> URL:
    target = request.target.decode(errors="replace")
    with suppress(ValueError):
        # `encoded` passes the path on unchanged: npm's scoped names and signed URLs depend on it.
        url = URL(f"http://{target}" if request.method == b"CONNECT" else target, encoded=True)
        if url.scheme == "http" and url.port and 0 < len(url.raw_host or "") <= MAX_HOST_LENGTH:
            return url.with_host(normalize_host(url))
    raise _RequestError(HTTPStatus.BAD_REQUEST, "the proxy takes only CONNECT host:port, or an http:// URL.")


async def _run_tunnel(client: HttpConnection, server: HttpConnection) -> None:
    await client.send_event(h11.Response(status_code=HTTPStatus.OK, headers=[], reason="OK"))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(client.forward_bytes(server))
        tasks.create_task(server.forward_bytes(client))


async def _forward_request(
    request: h11.Request, url: URL, client: HttpConnection, server: HttpConnection
) -> None:
    # The client's own Host header could select another site at the same address.
    headers = [
        (b"Host", (url.host_port_subcomponent or "").encode()),
        (b"Connection", b"close"),
        *_filter_headers(request, b"host", b"expect"),
    ]
    await server.send_event(h11.Request(method=request.method, target=url.raw_path_qs, headers=headers))
    if client.protocol.they_are_waiting_for_100_continue:
        await client.send_event(h11.InformationalResponse(status_code=HTTPStatus.CONTINUE, headers=[]))
    await client.forward_body(server)
    while not isinstance(response := await server.receive_event(), h11.Response):
        pass  # an informational response; h11 raises at EOF
    await client.send_event(
        h11.Response(
            status_code=response.status_code, headers=_filter_headers(response), reason=response.reason
        )
    )
    await server.forward_body(client)


def _filter_headers(message: h11.Request | h11.Response, *excluded_names: bytes) -> list[tuple[bytes, bytes]]:
    names = {*_HOP_BY_HOP_HEADERS, *excluded_names}
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        names.add(b"content-length")  # with both, the next hop could frame the body differently
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in names]


async def _send_error(client: HttpConnection, error: _RequestError) -> None:
    body = f"{error}\n".encode()
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
    await client.send_event(
        h11.Response(status_code=error.status, headers=headers, reason=error.status.phrase)
    )
    await client.send_event(h11.Data(body))
