"""The playground's HTTP and WebSocket routes, served on loopback."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from agents.core.errors import ConfigurationError, UserFacingError
from sidethread.playground.view_model import Files, PlaygroundViewModel, ViewSelection

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
DEFAULT_PORT = 8765
_STATIC_DIRECTORY = Path(__file__).parent / "static"
_MAX_REQUEST_MEGABYTES = 250  # above the bot's limit for a file, so that its own refusal can be seen
_MIN_PUSH_INTERVAL_SECONDS = 0.05
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class ActionRequest(BaseModel):
    selection: ViewSelection
    text: str = ""
    ts: str | None = None
    action_id: str = ""
    value: str = ""
    values: dict[str, str] = {}


@asynccontextmanager
async def serve_page(
    view_model: PlaygroundViewModel, port: int | None, extra_routes: Sequence[web.RouteDef] = ()
) -> AsyncIterator[str]:
    """Yield the page's URL. If `port` is None, use `DEFAULT_PORT` or, if that is in use, any free port."""
    handlers = _RequestHandlers(view_model)
    app = web.Application(middlewares=[_require_same_origin], client_max_size=_MAX_REQUEST_MEGABYTES << 20)
    app.add_routes(
        [
            web.get("/", handlers.get_index),
            web.static("/static", _STATIC_DIRECTORY),
            web.get("/updates", handlers.stream_updates),
            web.post("/actions/{name}", handlers.handle_action),
            web.get("/files/{id}", handlers.download_file),
            web.get(r"/prompts/{step_id:\d{1,9}}", handlers.get_prompt),
            *extra_routes,
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await _bind_port(runner, port)
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def _bind_port(runner: web.AppRunner, port: int | None) -> None:
    try:
        await web.TCPSite(runner, HOST, DEFAULT_PORT if port is None else port).start()
    except (OSError, OverflowError) as error:
        if port is not None:
            raise ConfigurationError(
                f"The playground cannot use port {port}. Choose another. {error}"
            ) from None
        await _bind_port(runner, 0)


@web.middleware
async def _require_same_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Reject cross-site requests and DNS rebinding, by which any website could reach this server."""
    requires_origin = request.method != "GET" or request.path == "/updates"
    is_cross_origin = requires_origin and request.headers.get("Origin") != f"http://{request.host}"
    if is_cross_origin or request.host.partition(":")[0] not in (HOST, "localhost"):
        raise web.HTTPForbidden(text=f"Only the playground's own page may use it, at {HOST} or localhost.")
    response = await handler(request)
    for name, value in _RESPONSE_HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _read_action(request: web.Request) -> tuple[ActionRequest, Files]:
    """Parse a JSON body, or a multipart body with the fields `action` and `files`."""
    if (request.content_length or 0) > request.client_max_size:
        raise UserFacingError(f"The playground takes up to {_MAX_REQUEST_MEGABYTES} MB in one message.")
    if request.content_type != "multipart/form-data":
        return ActionRequest.model_validate_json(await request.read()), []
    form = await request.post()
    files = [
        (field.filename, await asyncio.to_thread(field.file.read))
        for field in form.getall("files", [])
        if isinstance(field, web.FileField)
    ]
    return ActionRequest.model_validate_json(str(form.get("action", ""))), files


class _RequestHandlers:
    def __init__(self, view_model: PlaygroundViewModel) -> None:
        self._view_model = view_model

    async def get_index(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC_DIRECTORY / "index.html")

    async def stream_updates(self, request: web.Request) -> web.WebSocketResponse:
        """Receive `ViewSelection` frames, and push the selected view whenever it changes."""
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        push_task = None
        try:
            with suppress(ValidationError):
                async for frame in socket:
                    if push_task:
                        push_task.cancel()
                    selection = ViewSelection.model_validate_json(frame.data)
                    push_task = asyncio.create_task(self._push_views(socket, selection))
        finally:
            if push_task:
                push_task.cancel()
        return socket

    async def _push_views(self, socket: web.WebSocketResponse, selection: ViewSelection) -> None:
        changed, last_view = asyncio.Event(), None
        unsubscribe = self._view_model.slack.on_change(changed.set)
        try:
            with suppress(ConnectionError):
                while True:
                    changed.clear()
                    view = await self._view_model.render_view(selection)
                    if view != last_view:
                        await socket.send_json(view)
                        last_view = view
                    await asyncio.sleep(_MIN_PUSH_INTERVAL_SECONDS)
                    await changed.wait()
        finally:
            unsubscribe()

    async def handle_action(self, request: web.Request) -> web.Response:
        try:
            action, files = await _read_action(request)
            result = await self._dispatch_action(request.match_info["name"], action, files)
            return web.json_response(result or {})
        except (UserFacingError, ValidationError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except (AssertionError, TimeoutError) as error:  # The fake Slack received no ack.
            log.debug("The bot did not acknowledge the action: %s", error)
            raise web.HTTPGatewayTimeout(text="The bot did not answer. Look at its terminal.") from None

    async def _dispatch_action(self, name: str, action: ActionRequest, files: Files) -> object:
        view_model = self._view_model
        match name:
            case "send_message":
                return await view_model.send_message(action.selection, action.text, files)
            case "resend_with_mention":
                return await view_model.resend_with_mention(action.selection, action.ts or "")
            case "submit_modal":
                return await view_model.submit_modal(action.selection, action.values)
            case "click_button":
                await view_model.click_button(action.selection, action.ts, action.action_id, action.value)
            case "close_modal":
                view_model.close_modal(action.selection)
            case "open_home":
                await view_model.open_home(action.selection)
            case "stop_agent":
                await view_model.stop_agent(action.selection)
            case _:
                raise web.HTTPNotFound
        return None

    async def get_prompt(self, request: web.Request) -> web.Response:
        if (text := self._view_model.inspector.format_prompt(int(request.match_info["step_id"]))) is None:
            raise web.HTTPNotFound
        return web.Response(body=text.encode(errors="replace"), content_type="text/plain", charset="utf-8")

    async def download_file(self, request: web.Request) -> web.Response:
        """Serve the file as an attachment, so that HTML written by an agent never runs on this origin."""
        if (file := self._view_model.slack.files.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound
        disposition = f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"
        return web.Response(body=file.content, headers={"Content-Disposition": disposition})
