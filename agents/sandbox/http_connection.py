"""One HTTP/1.1 connection of the proxy, to a command or to a server."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import h11

READ_BYTES = 64 * 1024


class HttpConnection:
    def __init__(
        self, protocol: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.protocol = protocol
        self._reader = reader
        self._writer = writer

    async def receive_event(self) -> object:
        while (event := self.protocol.next_event()) is h11.NEED_DATA:
            self.protocol.receive_data(await self._reader.read(READ_BYTES))
        return event

    async def send_event(self, event: h11.Event) -> None:
        await self._send_bytes(self.protocol.send(event) or b"")

    async def forward_body(self, destination: HttpConnection) -> None:
        while isinstance(event := await self.receive_event(), h11.Data):
            await destination.send_event(event)
        await destination.send_event(h11.EndOfMessage())

    async def forward_bytes(self, destination: HttpConnection) -> None:
        """Copy one direction of a tunnel, starting with what was read along with the CONNECT request."""
        await destination._send_bytes(self.protocol.trailing_data[0])
        while data := await self._reader.read(READ_BYTES):
            await destination._send_bytes(data)
        if not destination._writer.is_closing():
            destination._writer.write_eof()

    async def _send_bytes(self, data: bytes) -> None:
        if self._writer.is_closing():  # uvloop would raise RuntimeError
            raise ConnectionResetError("The peer closed the connection.")
        self._writer.write(data)
        await self._writer.drain()


@asynccontextmanager
async def open_http_connection(
    connected_socket: socket.socket, protocol: h11.Connection
) -> AsyncIterator[HttpConnection]:
    reader, writer = await asyncio.open_connection(sock=connected_socket)
    # Each send then waits until the kernel has its data, so aborting loses nothing.
    writer.transport.set_write_buffer_limits(0)
    try:
        yield HttpConnection(protocol, reader, writer)
    finally:
        writer.transport.abort()  # `close` would wait for a peer that has stopped reading
