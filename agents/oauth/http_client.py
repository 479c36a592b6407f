"""HTTP requests to an authorization server, with bounded time and size, and no redirects."""

import asyncio
import json
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2

from agents.core.errors import UpstreamError

REQUEST_TIMEOUT_SECONDS = 20
MAX_RESPONSE_BYTES = 2**20


class JsonResponse(NamedTuple):
    status: int
    body: dict[str, Any]  # empty unless it is a JSON object
    challenge: str  # the `WWW-Authenticate` header

    @property
    def error_code(self) -> str:
        return parse_error_code(self.body.get("error"))

    def describe_failure(self) -> str:
        """Omits `error_description`, which may quote a token."""
        return f"HTTP {self.status} {self.error_code}".strip()


def parse_error_code(value: object) -> str:
    """Return an OAuth error code such as `invalid_grant`, or an empty string for any other text."""
    return value if isinstance(value, str) and re.fullmatch("[a-z_]{1,40}", value) else ""


async def fetch_json(
    method: str, url: str, headers: dict[str, str] | None = None, **options: Any
) -> JsonResponse:
    """Raises `UpstreamError` if there is no response. An event stream is not read."""
    host = urlsplit(url).hostname
    client = await asyncio.to_thread(httpx2.AsyncClient, timeout=None)  # reads certificates from disk
    content = bytearray()
    try:
        async with (
            client,
            asyncio.timeout(REQUEST_TIMEOUT_SECONDS),
            client.stream(
                method, url, headers={"Accept": "application/json"} | (headers or {}), **options
            ) as response,
        ):
            if "event-stream" not in response.headers.get("Content-Type", ""):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise UpstreamError(f"{host} sent more than {MAX_RESPONSE_BYTES} bytes.")
    except TimeoutError:
        raise UpstreamError(f"{host} did not answer in {REQUEST_TIMEOUT_SECONDS} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise UpstreamError(f"{host} cannot be reached ({type(error).__name__}).") from None
    challenge = response.headers.get("WWW-Authenticate", "")
    return JsonResponse(response.status_code, _parse_object(content), challenge)


def _parse_object(content: bytearray) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}
