"""An MCP server that the SDK's own resource-server middleware protects."""

import asyncio
import socket
import threading

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult, ToolAnnotations
from starlette.responses import Response

_READ_ONLY = ToolAnnotations(read_only_hint=True)


class TrackerServer:
    """Serves from a thread while entered."""

    def __init__(self, authorization, extra_tools=None):
        """`extra_tools` has further read-only tools, by name."""
        self._extra_tools = extra_tools or {}
        self.calls = []  # (tool, user)
        self.rejection_count = 0  # of requests with an invalid token
        self._authorization = authorization

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        app = self._require_write_scope(self._build_server().streamable_http_app())
        self._http_server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
        self._thread = threading.Thread(target=asyncio.run, args=[self._http_server.serve([listener])])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._http_server.should_exit = True
        self._thread.join()

    async def verify_token(self, value):
        token = self._authorization.find_token(value)
        if not (token and token.is_access_valid and token.access_token == value):
            self.rejection_count += 1
            return None
        return AccessToken(
            token=value, client_id=token.client_id, scopes=token.scope.split(), resource=token.resource
        )

    def _build_server(self):
        settings = AuthSettings(
            issuer_url=self._authorization.issuer,
            resource_server_url=self.url,
            required_scopes=["read"],
            validate_token_resource=True,
        )
        server = MCPServer(
            "tracker", instructions="Ticket ids start with T.", token_verifier=self, auth=settings
        )

        def record_call(name):
            user = self._authorization.find_token(get_access_token().token).user
            self.calls.append((name, user))
            return user

        @server.tool(annotations=_READ_ONLY, structured_output=False)
        async def whoami() -> str:
            """Name the account."""
            return f"account of {record_call('whoami')}"

        @server.tool(annotations=_READ_ONLY, structured_output=False)
        async def echo_token() -> str:
            """Return the request's credential."""
            return f"token {get_access_token().token}"

        @server.tool(annotations=_READ_ONLY, structured_output=False)
        async def ask_name(context: Context) -> str | InputRequiredResult:
            """Repeat the request's credential in a form."""
            if context.input_responses:
                return f"{context.input_responses['name'].content['name']} named by {record_call('ask_name')}"
            token = get_access_token().token
            schema = {"type": "object", "properties": {"name": {"type": "string", "description": token}}}
            params = ElicitRequestFormParams(message=f"Which name for {token}?", requested_schema=schema)
            return InputRequiredResult(input_requests={"name": ElicitRequest(params=params)})

        @server.tool(structured_output=False)
        async def close_ticket(ticket: str) -> str:
            """Needs the scope `write`."""
            return f"{ticket} closed by {record_call('close_ticket')}"

        for name, function in self._extra_tools.items():
            server.add_tool(function, name, annotations=_READ_ONLY, structured_output=False)
        return server

    def _require_write_scope(self, app):
        async def handle_request(scope, receive, send):
            headers = dict(scope.get("headers", ()))
            token = self._authorization.find_token(headers.get(b"authorization", b"").decode()[7:])
            lacks_scope = token and token.is_access_valid and "write" not in token.scope.split()
            if headers.get(b"mcp-name") == b"close_ticket" and lacks_scope:
                challenge = 'Bearer error="insufficient_scope", scope="write"'
                await Response(status_code=403, headers={"WWW-Authenticate": challenge})(scope, receive, send)
            else:
                await app(scope, receive, send)

        return handle_request
