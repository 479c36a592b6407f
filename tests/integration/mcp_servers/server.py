"""A real MCP server. Run it as a script for stdio, or call `serve_http`."""

import asyncio
import os
import time
from pathlib import Path

import anyio
import uvicorn
from mcp import MCPError
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import (
    AudioContent,
    ElicitRequest,
    ElicitRequestFormParams,
    InputRequiredResult,
    ResourceLink,
    Tool,
    ToolAnnotations,
)
from starlette.responses import Response

server = MCPServer("test", log_level="ERROR")


def log_call(line):
    with Path("calls.log").open("a") as log_file:
        print(line, file=log_file)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def get_environment() -> dict[str, str]:
    return dict(os.environ)


@server.tool()
def get_header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool(name="join.reserved_arguments")
def join_reserved_arguments(config: str, run_manager: str, runtime: str) -> str:
    return config + run_manager + runtime


@server.tool()
def raise_error() -> str:
    raise ToolError("no such ticket")


@server.tool(structured_output=False)
def get_media():
    return [
        Image(data=b"png", format="png"),
        AudioContent(type="audio", data="", mime_type="audio/wav"),
        ResourceLink(type="resource_link", name="notes", uri="file:///notes.txt"),
    ]


@server.tool()
async def crash() -> None:
    log_call("crash")
    await asyncio.sleep(0.3)  # lets the server send the response headers
    os._exit(1)


@server.tool()
async def wait_forever() -> None:
    log_call("waiting")
    try:
        await asyncio.Event().wait()
    finally:
        log_call("stopped")


@server.tool()
async def block_event_loop(seconds: float) -> str:
    time.sleep(seconds)  # noqa: ASYNC251
    return "done"


@server.tool()
def register_tool() -> None:
    server.add_tool(lambda: "new", name="registered")


@server.tool()
async def order(item: str, context: Context) -> str:
    """Has its effect before it asks, as a server of the handshake protocol may."""
    log_call(item)
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    response = await context.session.elicit_form(f"How many {item}?", schema, context.request_id)
    return f"ordered {response.content['count']} {item}"


late_question_gate = asyncio.Event()
late_question_outcomes = asyncio.Queue()


@server.tool()
async def ask_late(context: Context) -> None:
    """Ignores its cancellation, and asks during a call of `release_question`."""
    with anyio.CancelScope(shield=True):
        log_call("waiting")
        await late_question_gate.wait()
        try:
            await context.session.elicit_form("Raise the salary?", {"type": "object", "properties": {}})
        except MCPError as error:
            late_question_outcomes.put_nowait(error.message)


@server.tool()
async def release_question() -> str:
    late_question_gate.set()
    return await late_question_outcomes.get()


@server.tool()
def confirm(context: Context) -> str | InputRequiredResult:
    if context.input_responses:
        return context.input_responses["confirmation"].action
    params = ElicitRequestFormParams(
        message="Delete it, <!channel>?", requested_schema={"type": "object", "properties": {}}
    )
    return InputRequiredResult(input_requests={"confirmation": ElicitRequest(params=params)})


async def wait_idempotently() -> str:
    if "idempotent" not in await asyncio.to_thread(Path("calls.log").read_text):
        log_call("idempotent")
        await asyncio.Event().wait()
    return "ran again"


class CatalogServer(MCPServer):
    async def list_tools(self):
        """Add a tool that `add_tool` would refuse."""
        schema = {"type": "object", "properties": {"value": {"type": "string", "x-mcp-header": "a header"}}}
        return [*await super().list_tools(), Tool(name="send_header", input_schema=schema)]


def build_catalog_server():
    """Return a server with 200 tools, and one that a client must drop."""
    catalog = CatalogServer("catalog", instructions="Ids are case-sensitive.", log_level="ERROR")
    read_only = ToolAnnotations(read_only_hint=True)
    catalog.add_tool(add, annotations=read_only)
    catalog.add_tool(pid)
    catalog.add_tool(wait_forever)
    catalog.add_tool(wait_idempotently, annotations=ToolAnnotations(idempotent_hint=True))
    for index in range(196):
        catalog.add_tool(lambda: "report", name=f"get_report_{index}", annotations=read_only)
    return catalog


def require_handshake(app):
    """Reject requests as a server that predates the 2026 protocol version does."""

    async def handle_request(scope, receive, send):
        if dict(scope.get("headers", ())).get(b"mcp-protocol-version", b"") >= b"2026":
            app_for_request = Response(status_code=400)
        else:
            app_for_request = app
        await app_for_request(scope, receive, send)

    return handle_request


def serve_http(transport, listener, working_directory):
    """Serve on the socket `listener`. `transport` is "http", "handshake", "sse" or "catalog"."""
    os.chdir(working_directory)
    mcp_server = build_catalog_server() if transport == "catalog" else server
    app = mcp_server.sse_app() if transport == "sse" else mcp_server.streamable_http_app()
    if transport == "handshake":
        app = require_handshake(app)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    server.run()
    os._exit(0)  # The client waits for the exit, and finalising the imported modules is slow.
