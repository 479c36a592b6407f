"""The HTTP server."""

import asyncio
import inspect
import itertools
import json

from aiohttp import web

from .anthropic_messages import MessagesExchange
from .chat_completions import ChatExchange
from .exchange import Output, RequestError, count_input_tokens
from .records import Failure, Request, Wait
from .responses import ResponsesExchange

_EXCHANGE_TYPES = {
    "/v1/chat/completions": ChatExchange,
    "/v1/responses": ResponsesExchange,
    "/v1/messages": MessagesExchange,
}


class FakeProvider:
    """`respond(request)`, sync or async, returns a part, a list of parts, a Reply or a Failure.

    A refused request never reaches `respond`; its error message is in `refusals`. If `respond` raises, the
    client gets a 400, which it does not retry, and the error is raised again when the provider closes.

    `context_window` is in tokens, and None is unlimited. `max_request_bytes` defaults to each API's limit.
    `dropped_thinking_blocks` counts the blocks that `drop_block` removed, over all requests.
    """

    def __init__(self, respond, keep=True, context_window=None, max_request_bytes=None):
        self.respond = respond
        self.keep = keep
        self.context_window = context_window
        self.max_request_bytes = max_request_bytes
        self.requests = []
        self.refusals = []
        self.dropped_thinking_blocks = 0
        self._error = None

    async def __aenter__(self):
        server = web.Server(self._handle_request, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.anthropic_url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.openai_url = f"{self.anthropic_url}/v1"
        self.anthropic_settings = {
            "model": "anthropic:claude-sonnet-5-5",
            "anthropic_base_url": self.anthropic_url,
            "anthropic_api_key": "none",
        }
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        if self._error:
            raise self._error

    async def _handle_request(self, http_request):
        exchange_type = _EXCHANGE_TYPES.get(http_request.path)
        if exchange_type is None:
            return _build_failure(ChatExchange, Failure(404, f"No such path: {http_request.path}"))
        raw_body = await http_request.content.read()
        try:
            exchange, request = self._parse_request(exchange_type, raw_body, http_request.headers)
        except RequestError as error:
            self.refusals.append(str(error))
            return _build_failure(exchange_type, Failure(error.status, str(error), error.code), error.param)
        self.dropped_thinking_blocks += exchange.dropped_thinking_blocks
        if self.keep:
            self.requests.append(request)

        try:
            answer = self.respond(request)
            if inspect.isawaitable(answer):
                answer = await answer
            if isinstance(answer, Failure):
                return _build_failure(exchange_type, answer)
            output = Output(answer, request.input_tokens, exchange)
        except Exception as error:
            self._error = self._error or error
            return _build_failure(exchange_type, Failure(400, f"respond() raised {error!r}"))

        if request.body.get("stream"):
            events = exchange.stream_response(output)
            return await self._send_chunks(http_request, "text/event-stream", events, output)
        return await self._send_json(http_request, exchange, output)

    def _parse_request(self, exchange_type, raw_body, headers):
        max_bytes = (
            exchange_type.max_request_bytes if self.max_request_bytes is None else self.max_request_bytes
        )
        if len(raw_body) > max_bytes:
            raise RequestError("Request exceeds the maximum allowed number of bytes.", status=413)
        try:
            body = json.loads(raw_body)
            exchange = exchange_type(body, headers)
            system, turns = exchange.parse_request()
            tools = body.get("tools") or ()
            tool_names = [tool.get("function", tool).get("name") or tool["type"] for tool in tools]
            token_count = count_input_tokens(system, turns, tools)
            request = Request(
                exchange.api, body["model"], system, turns, tool_names, headers, body, token_count
            )
        except KeyError as error:
            raise RequestError(f"{error.args[0]}: Field required") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise RequestError(f"The request body is malformed: {error!r}") from error
        if self.context_window is not None and token_count > self.context_window:
            raise exchange.build_overflow_error(token_count, self.context_window)
        return exchange, request

    async def _send_json(self, http_request, exchange, output):
        for wait in output.waits:
            await self._run_wait(wait)
        if output.stop == "error":
            return _build_failure(exchange, Failure(exchange.server_error_status))
        text = json.dumps(exchange.build_response(output))
        if output.stop in ("eof", "disconnect"):
            return await self._send_chunks(http_request, "application/json", [text[: len(text) // 2]], output)
        return web.Response(text=text, content_type="application/json")

    async def _send_chunks(self, http_request, content_type, events, output):
        if not self.keep and not output.waits and output.stop is None:
            # Benchmarks measure the client, so they get the whole stream in one write.
            return web.Response(text=await _join_events(events), content_type=content_type)
        response = web.StreamResponse(headers={"content-type": f"{content_type}; charset=utf-8"})
        try:
            await response.prepare(http_request)
            for event in events:
                if isinstance(event, Wait):
                    await self._run_wait(event)
                else:
                    await response.write(event.encode())
        except ConnectionError:
            return response  # The client disconnected.
        if output.stop == "disconnect" and http_request.transport:
            http_request.transport.close()  # Sends what is buffered, but not the terminating chunk.
        return response

    async def _run_wait(self, wait):
        try:
            await wait.async_callable()
        except Exception as error:
            self._error = self._error or error


async def _join_events(events):
    """In batches, because a long response would otherwise block a fake Slack on the same event loop."""
    texts = []
    for batch in itertools.batched(events, 100, strict=False):
        texts.append("".join(batch))
        await asyncio.sleep(0)
    return "".join(texts)


def _build_failure(exchange_type, failure, param=None):
    body = exchange_type.build_error_body(failure.status, failure.message, failure.code, param)
    headers = {"retry-after-ms": "1"} if failure.headers is None else failure.headers
    return web.json_response(body, status=failure.status, headers=headers)
