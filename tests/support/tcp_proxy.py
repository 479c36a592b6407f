"""A TCP proxy whose connections can hang: it keeps acknowledging packets, and forwards nothing."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass


@dataclass(eq=False)
class ProxiedConnection:
    is_hung: bool
    hang_trigger: bytes
    sent_data: bytes = b""  # the start of what the client has sent


class TcpProxy:
    def __init__(self, target_port):
        self.target_port = target_port
        self.connections = set()
        self.hangs_new_connections = False
        self.hang_trigger = b""  # a new connection hangs as soon as its client sends this
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._handle_connection, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def rewrite_url(self, url):
        return url.replace(f":{self.target_port}/", f":{self.port}/")

    def hang_connections(self, containing=b""):
        """Permanently hang the open connections whose client has sent `containing`, and return them."""
        matching = {connection for connection in self.connections if containing in connection.sent_data}
        for connection in matching:
            connection.is_hung = True
        return matching

    async def _handle_connection(self, client_reader, client_writer):
        connection = ProxiedConnection(self.hangs_new_connections, self.hang_trigger)
        self.connections.add(connection)
        self._tasks.add(asyncio.current_task())
        writers = [client_writer]
        try:
            with suppress(OSError, asyncio.CancelledError):
                server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.target_port)
                writers.append(server_writer)
                async with asyncio.TaskGroup() as group:
                    responses = group.create_task(_forward_data(connection, server_reader, client_writer))
                    await _forward_data(connection, client_reader, server_writer, is_request=True)
                    responses.cancel()
        finally:
            self.connections.remove(connection)
            self._tasks.remove(asyncio.current_task())
            for writer in writers:
                writer.close()


async def _forward_data(connection, reader, writer, *, is_request=False):
    with suppress(OSError):
        while data := await reader.read(65536):
            if is_request and len(connection.sent_data) < 2000:
                connection.sent_data += data
            if is_request and connection.hang_trigger and connection.hang_trigger in data:
                connection.is_hung = True
            if not connection.is_hung:
                writer.write(data)
                await writer.drain()
    if not connection.is_hung:
        writer.close()
