"""Delivers events, interactions and slash commands to the app, over Socket Mode or signed HTTP."""

import asyncio
import hmac
import json
import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from sidethread.fake_slack.entities import Delivery
from sidethread.fake_slack.message_text import Json
from sidethread.fake_slack.workspace import Workspace

MAX_SOCKETS = 10
REFRESH_GRACE_SECONDS = 10


class AckTimeoutError(AssertionError):
    """The app did not acknowledge a delivery. `reason` is Slack's retry reason."""

    def __init__(self, reason: str, is_final: bool = False) -> None:
        super().__init__(f"The app did not acknowledge: {reason}")
        self.reason, self.is_final = reason, is_final


class EventTransport:
    def __init__(self, slack: Workspace, retry_delays: Sequence[float], ack_timeout: float) -> None:
        self.slack = slack
        self.retry_delays = retry_delays
        self.ack_timeout = ack_timeout
        self.sockets: deque[web.WebSocketResponse] = deque()
        self.tickets: set[str] = set()  # of the Socket Mode URLs that are still valid
        self._pending_acks: dict[str, asyncio.Future[Json]] = {}

    async def send_event(self, payload: Json, first_retry: int = 0) -> bool:
        """Deliver an event, with retries. Return True if any attempt was acknowledged."""
        delays, reason = iter(self.retry_delays), "http_timeout"
        retry = first_retry
        while True:
            try:
                await self.send_once("events_api", payload, retry, reason)
                return True
            except AckTimeoutError as error:
                delay, reason = next(delays, None), error.reason
                if delay is None or error.is_final:
                    return False
            retry += 1
            await asyncio.sleep(delay)

    async def send_once(self, kind: str, payload: Json, retry: int = 0, reason: str = "") -> Json:
        """Make one delivery attempt, and return the payload of its ack."""
        delivery = Delivery(kind, payload, retry)
        self.slack.deliveries.append(delivery)
        try:
            async with asyncio.timeout(self.ack_timeout):
                if self.slack.http_url:
                    response_body = await self._send_over_http(self.slack.http_url, delivery, reason)
                else:
                    response_body = await self._send_over_socket(delivery, reason)
        except TimeoutError:
            raise AckTimeoutError("http_timeout") from None
        except aiohttp.ClientError, ConnectionError:
            raise AckTimeoutError("connection_failed") from None
        delivery.acked_after = time.perf_counter() - delivery.sent_at
        self.slack.notify_change()
        return response_body

    async def _send_over_socket(self, delivery: Delivery, reason: str) -> Json:
        if not self.sockets:
            raise AckTimeoutError("connection_failed")
        # Round-robin, so that the two events of a mention always reach different processes.
        self.sockets.rotate()
        envelope_id = self.slack.generate_id("envelope-")
        is_event = delivery.kind == "events_api"
        envelope = {
            "envelope_id": envelope_id,
            "type": delivery.kind,
            "payload": delivery.payload,
            "accepts_response_payload": not is_event,
        }
        if is_event:
            envelope |= {"retry_attempt": delivery.retry, "retry_reason": reason if delivery.retry else ""}
        ack = self._pending_acks[envelope_id] = asyncio.Future[Json]()
        try:
            await self.sockets[0].send_json(envelope)
            return await ack
        finally:
            del self._pending_acks[envelope_id]

    async def _send_over_http(self, url: str, delivery: Delivery, reason: str) -> Json:
        media_type = "application/x-www-form-urlencoded"
        if delivery.kind == "events_api":
            body, media_type = json.dumps(delivery.payload), "application/json"
        elif delivery.kind == "interactive":
            body = urlencode({"payload": json.dumps(delivery.payload)})
        else:
            body = urlencode(delivery.payload)
        timestamp = str(int(time.time()))
        signature = hmac.new(self.slack.signing_secret.encode(), f"v0:{timestamp}:{body}".encode(), "sha256")
        headers = {
            "content-type": media_type,
            "x-slack-request-timestamp": timestamp,
            "x-slack-signature": f"v0={signature.hexdigest()}",
        }
        if delivery.retry:
            headers |= {"x-slack-retry-num": str(delivery.retry), "x-slack-retry-reason": reason}
        async with self._http_session.post(url, data=body, headers=headers) as response:
            if response.status >= 300:
                raise AckTimeoutError("http_error", is_final=response.headers.get("x-slack-no-retry") == "1")
            response_body = await response.text()
        if not response_body:
            return {}
        return (
            dict(json.loads(response_body))
            if response.content_type == "application/json"
            else {"text": response_body}
        )

    @cached_property
    def _http_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    def issue_socket_url(self) -> str:
        self.tickets.add(ticket := self.slack.generate_id("ticket-"))
        return f"{self.slack.url.replace('http', 'ws', 1)}/link?ticket={ticket}"

    async def handle_socket(self, request: web.Request) -> web.StreamResponse:
        """Serve one Socket Mode connection."""
        if (ticket := request.query.get("ticket")) not in self.tickets:
            raise web.HTTPForbidden(text="invalid_ticket")
        self.tickets.remove(ticket)
        if len(self.sockets) >= MAX_SOCKETS:
            raise web.HTTPTooManyRequests(text="too_many_websockets")
        socket = web.WebSocketResponse(timeout=1, compress=False)
        await socket.prepare(request)
        self.sockets.append(socket)
        try:
            hello = {"num_connections": len(self.sockets), "connection_info": {"app_id": self.slack.app_id}}
            await socket.send_json({"type": "hello", **hello})
            self.slack.notify_change()
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._resolve_ack(frame.json())
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
            self.slack.notify_change()
        return socket

    def _resolve_ack(self, frame: Json) -> None:
        ack = self._pending_acks.get(frame.get("envelope_id", ""))
        if ack and not ack.done():
            ack.set_result(frame.get("payload") or {})

    async def refresh_sockets(self) -> None:
        await asyncio.gather(*map(self._refresh_socket, list(self.sockets)))

    async def _refresh_socket(self, socket: web.WebSocketResponse) -> None:
        """Warn, and close `socket` if the app has not done so after `REFRESH_GRACE_SECONDS`."""
        with suppress(ConnectionError, TimeoutError):
            await socket.send_json({"type": "disconnect", "reason": "warning"})
            async with asyncio.timeout(REFRESH_GRACE_SECONDS):
                await self.slack.wait_until(lambda: socket not in self.sockets, timeout=math.inf)
        with suppress(ConnectionError):
            await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
        await socket.close()

    async def drop_sockets(self) -> None:
        dropped_sockets, self.sockets = self.sockets, deque()
        await asyncio.gather(*(socket.close() for socket in dropped_sockets))

    async def close(self) -> None:
        await self._http_session.close()
