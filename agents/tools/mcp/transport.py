"""Open the message streams to a server over stdio, SSE or streamable HTTP."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from agents.tools.mcp.config import McpServerConfig
from agents.tools.mcp.errors import build_denial
from agents.tools.mcp.pending_request import current_request

MAX_SSE_EVENT_BYTES = 50 * 2**20  # the library's default would reject a large image
MAX_STDERR_BYTES = 65536
TOOL_REQUEST_METHODS = ("tools/call", "resources/list", "resources/templates/list", "resources/read")


class StderrBuffer:
    """The tail of a server subprocess's stderr. It may contain secrets."""

    def __init__(self) -> None:
        self._tail = b""

    @property
    def text(self) -> str:
        return self._tail.decode(errors="replace")

    @contextmanager
    def open_pipe(self) -> Iterator[TextIO]:
        read_fd, write_fd = os.pipe()
        os.set_blocking(read_fd, False)
        asyncio.get_running_loop().add_reader(read_fd, self._read_pipe, read_fd)
        with os.fdopen(write_fd, "w") as file:
            try:
                yield file
            finally:
                asyncio.get_running_loop().remove_reader(read_fd)
                self._read_pipe(read_fd)
                os.close(read_fd)

    def _read_pipe(self, read_fd: int) -> None:
        with suppress(BlockingIOError):
            self._tail = (self._tail + os.read(read_fd, MAX_STDERR_BYTES))[-MAX_STDERR_BYTES:]


@asynccontextmanager
async def open_transport(
    config: McpServerConfig, stderr: StderrBuffer, on_disconnect: Callable[[], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """Yield the read and write streams. Call `on_disconnect` at EOF, which the library does not report."""
    async with AsyncExitStack() as relay_cleanup, AsyncExitStack() as stack:
        server_stream, write_stream = await stack.enter_async_context(
            await _create_transport(config, stderr, stack)
        )
        if config.type == "http":  # it has no EOF, and a relay would drop each message's context
            yield server_stream, write_stream
            return
        relay_stream, read_stream = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def relay_messages() -> None:
            with relay_stream, suppress(anyio.ClosedResourceError):
                async for message in server_stream:
                    # A message that arrives during shutdown has no receiver.
                    with suppress(anyio.BrokenResourceError):
                        await relay_stream.send(message)
            on_disconnect()

        relay_cleanup.push_async_callback(server_stream.aclose)
        relay_cleanup.callback(asyncio.create_task(relay_messages()).cancel)
        yield read_stream, write_stream


async def _create_transport(
    config: McpServerConfig, stderr: StderrBuffer, stack: AsyncExitStack
) -> Transport:
    if config.type == "stdio":
        # From this process's environment, the library passes only HOME, LOGNAME, PATH, SHELL, TERM and USER.
        parameters = StdioServerParameters(
            command=config.command,
            args=list(config.args),
            env=dict(config.env),
            cwd=config.cwd,
            encoding_error_handler="replace",
        )
        return stdio_client(parameters, stack.enter_context(stderr.open_pipe()))
    # Creating a client reads certificates from disk. `McpSession` enforces the read timeouts.
    client = await asyncio.to_thread(
        httpx2.AsyncClient,
        headers=config.headers,
        timeout=httpx2.Timeout(30, read=None),
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"response": [_report_denial]},
    )
    if config.type == "sse":
        return sse_client(
            config.url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_SSE_EVENT_BYTES
        )
    return streamable_http_client(
        config.url,
        http_client=await stack.enter_async_context(client),
        max_sse_event_size=MAX_SSE_EVENT_BYTES,
    )


async def _report_denial(response: httpx2.Response) -> None:
    """Pass on the HTTP status, which the library omits. A denied tool call does not end the session."""
    if response.status_code not in (401, 403) or response.request.method != "POST":
        return
    message = json.loads(response.request.content)
    if message.get("method") in TOOL_REQUEST_METHODS and (request := current_request.get(None)):
        request.denial = build_denial(response)
        request.task.cancel()  # over SSE, the library would wait for a response
    elif message.get("method") in ("initialize", "tools/list"):
        response.raise_for_status()
