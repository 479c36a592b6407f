"""Downloads a file from Slack, and sends the bot token to no other host."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import aiohttp
from yarl import URL

from agents.api import (
    MAX_FILE_BYTES,
    MEGABYTE,
    Database,
    LimitExceededError,
    NotFoundError,
    PermissionDeniedError,
    UpstreamError,
    check_disk_space,
)
from bot.slack.client import SlackClient
from bot.slack.types import Json

_SLACK_DOMAINS = ("slack.com", "slack-gov.com")
# Slack redirects downloads to these. They need no token, so they get none.
_STORAGE_DOMAINS = ("slack-edge.com", "slack-files.com")
_MAX_REQUEST_COUNT = 4
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_read=30)
_TOO_LARGE_MESSAGE = f"it is over the limit of {MAX_FILE_BYTES // MEGABYTE} MB"


async def iter_file_content(database: Database, client: SlackClient, file: Json) -> AsyncGenerator[bytes]:
    if file.get("is_external") or "url_private" not in file:
        raise NotFoundError("it is not stored in Slack")
    if file.get("size", 0) > MAX_FILE_BYTES:
        raise LimitExceededError(_TOO_LARGE_MESSAGE)
    await database.read(check_disk_space, file.get("size", 0))  # or a part would take the others' space
    async with aclosing(iter_download(client, file["url_private"], file.get("size"))) as chunks:
        async for chunk in chunks:
            yield chunk


async def iter_download(
    client: SlackClient, address: str, size_bytes: int | None = None
) -> AsyncGenerator[bytes]:
    """`size_bytes` tells an HTML file from a sign-in page."""
    url = URL(address)
    api_origin = URL(client.web_client.base_url).origin()
    for _ in range(_MAX_REQUEST_COUNT):
        is_trusted = _is_in_domains(url, _SLACK_DOMAINS) or url.origin() == api_origin
        if not (is_trusted or _is_in_domains(url, _STORAGE_DOMAINS)):
            raise PermissionDeniedError("its address is not one of Slack's")
        headers = {"Authorization": f"Bearer {client.web_client.token}"} if is_trusted else {}
        async with client.session.get(
            url,
            headers=headers,
            allow_redirects=False,
            proxy=client.web_client.proxy,
            timeout=_DOWNLOAD_TIMEOUT,
        ) as response:
            if "Location" not in response.headers:
                async for chunk in _iter_body(response, size_bytes):
                    yield chunk
                return
            url = url.join(URL(response.headers["Location"]))
    raise UpstreamError("its download was redirected too often")


async def _iter_body(response: aiohttp.ClientResponse, expected_bytes: int | None) -> AsyncIterator[bytes]:
    if response.status != 200:
        raise UpstreamError(f"Slack answered {response.status}")
    size_bytes = 0
    async for chunk in response.content.iter_any():
        size_bytes += len(chunk)
        if size_bytes > MAX_FILE_BYTES:
            raise LimitExceededError(_TOO_LARGE_MESSAGE)
        yield chunk
    if response.content_type == "text/html" and size_bytes != expected_bytes:
        raise UpstreamError("Slack sent a sign-in page instead. The app may lack the files:read scope")


def _is_in_domains(url: URL, domains: tuple[str, ...]) -> bool:
    return url.scheme == "https" and any(f".{url.host}".endswith(f".{domain}") for domain in domains)
