"""Calls Slack's Web API, and tracks its rate limits."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from prometheus_client import Counter
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from bot.slack.diagnostics import CallLogger, extract_error_details
from bot.slack.errors import NO_RESPONSE, RATE_LIMITED, SlackCallError, retry_slack_call
from bot.slack.types import Json

_CALL_COUNTER = Counter("sidethread_slack_calls", "Calls to Slack's Web API.", ["method", "outcome"])
# The other methods take a form-encoded body.
_JSON_METHOD_PREFIXES = ("chat.", "views.", "agents.")
# These show content to everyone in a channel.
_PUBLISHING_METHODS = (
    "chat.appendStream",
    "chat.postMessage",
    "chat.startStream",
    "chat.update",
    "files.completeUploadExternal",
)
_CHANNEL_BLOCKED = "channel_shared_externally"  # a `SlackCallError.code` that Slack itself never sends
_PAGE_SIZE = 200


def create_http_session() -> aiohttp.ClientSession:
    # No connection limit: calls that hang for one channel must not starve the others.
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=30))


class SlackClient:
    def __init__(self, token: str, base_url: str, session: aiohttp.ClientSession) -> None:
        # No retry handlers: the default one repeats a post after a broken connection.
        self.web_client = AsyncWebClient(token, base_url=base_url, session=session, retry_handlers=[])
        self.session = session
        self.is_channel_blocked: Callable[[str], Awaitable[bool]] | None = None
        # By default the SDK sends everything through HTTPS_PROXY, including loopback and NO_PROXY hosts.
        host = URL(base_url).host or ""
        if host in ("127.0.0.1", "localhost") or proxy_bypass_environment(host):
            self.web_client.proxy = None
        self._rate_limit_ends_at: dict[tuple[str, str], float] = {}
        self._logger = CallLogger()

    async def call_once(self, method: str, **arguments: Any) -> Json:
        """Raise `SlackCallError` on any failure. Arguments that are None are omitted."""
        arguments = {name: value for name, value in arguments.items() if value is not None}
        body: Any = {"json" if method.startswith(_JSON_METHOD_PREFIXES) else "data": arguments}
        channel_id = arguments.get("channel") or arguments.get("channel_id", "")
        guard = self.is_channel_blocked
        if guard and method in _PUBLISHING_METHODS and await guard(channel_id):
            raise SlackCallError(_CHANNEL_BLOCKED)
        try:
            response = await self.web_client.api_call(method, **body)
        except SlackApiError as error:
            call_error = self._record_error(method, channel_id, error.response)
        except (aiohttp.ClientError, TimeoutError) as error:
            call_error = SlackCallError(NO_RESPONSE, details=type(error).__name__)
        else:
            _CALL_COUNTER.labels(method, "ok").inc()
            if warning := response.get("warning"):
                self._logger.log_warning(method, warning)
            return response.data  # type: ignore[return-value]
        _CALL_COUNTER.labels(method, call_error.code).inc()
        self._logger.log_error(method, channel_id, call_error)
        raise call_error

    async def call_with_retry(self, method: str, **arguments: Any) -> Json:
        """Retry through rate limits and outages. `method` must be idempotent."""

        async def attempt_call() -> Json:
            await self.wait_for_rate_limit(method)
            return await self.call_once(method, **arguments)

        return await retry_slack_call(attempt_call)

    async def try_call(self, method: str, **arguments: Any) -> Json | None:
        """Make one best-effort call. Return None if it fails or `method` is rate limited."""
        if self.get_rate_limit_delay(method):
            return None
        try:
            return await self.call_once(method, **arguments)
        except SlackCallError:
            return None

    async def paginate(
        self, method: str, items_field: str, page_size: int = _PAGE_SIZE, **arguments: Any
    ) -> AsyncIterator[Json]:
        cursor = None
        while True:
            page = await self.call_with_retry(method, **arguments, limit=page_size, cursor=cursor)
            for item in page[items_field]:
                yield item
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return

    def get_rate_limit_delay(self, method: str, channel_id: str = "") -> float:
        """Return the seconds until `method` may be called, or 0."""
        ends_at = self._rate_limit_ends_at.get(_get_rate_limit_key(method, channel_id), 0)
        return max(ends_at - time.monotonic(), 0)

    async def wait_for_rate_limit(self, method: str, channel_id: str = "") -> None:
        while delay := self.get_rate_limit_delay(method, channel_id):  # noqa: ASYNC110
            await asyncio.sleep(delay)

    def _record_error(self, method: str, channel_id: str, response: Any) -> SlackCallError:
        """Return the error in `response`, and store its Retry-After period if it has one."""
        data = getattr(response, "data", None)
        body = data if isinstance(data, dict) else {}
        code = body.get("error")
        # The SDK passes aiohttp's own response if the body is not the JSON that it claims to be.
        status = getattr(response, "status_code", None) or response.status
        if status == 429 or code in (RATE_LIMITED, "rate_limited"):
            retry_after = float(response.headers.get("Retry-After", 1))
            self._rate_limit_ends_at[_get_rate_limit_key(method, channel_id)] = time.monotonic() + retry_after
            return SlackCallError(RATE_LIMITED)
        if code is None:
            return SlackCallError(NO_RESPONSE, details=f"HTTP {status}")
        return SlackCallError(code, details=extract_error_details(body))


def _get_rate_limit_key(method: str, channel_id: str) -> tuple[str, str]:
    """Only chat.postMessage is limited per channel."""
    return method, channel_id if method == "chat.postMessage" else ""
