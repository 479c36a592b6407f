"""HTTP download with limits on size, duration and redirects."""

import asyncio
from dataclasses import dataclass

import aiohttp
from yarl import URL

from agents.core.errors import LimitExceededError, PermissionDeniedError, UpstreamError, UserFacingError
from agents.tools.web.ssrf_guard import SsrfGuard

MAX_BODY_BYTES = 20 * 2**20  # after decompression
MAX_REDIRECTS = 10
TIMEOUT_SECONDS = 30  # for all redirects and the body together
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
REQUEST_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Sidethread)",
    "Accept": "text/html, application/pdf, text/*;q=0.9, */*;q=0.8",
}


@dataclass(frozen=True)
class Download:
    url: str
    media_type: str
    charset: str | None
    body: bytes


async def download_url(raw_url: str) -> Download:
    url = _parse_http_url(raw_url)
    cookie_jar = aiohttp.CookieJar()  # some sites redirect until the client returns their cookie
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            for _ in range(MAX_REDIRECTS + 1):
                result = await _send_request(url, cookie_jar)
                if isinstance(result, Download):
                    return result
                url = result
    except TimeoutError:
        raise UpstreamError(f"{url.host} did not deliver the page in {TIMEOUT_SECONDS} seconds.") from None
    raise LimitExceededError(f"The page redirected more than {MAX_REDIRECTS} times.")


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    size_error = LimitExceededError(f"The response is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")
    if (response.content_length or 0) > MAX_BODY_BYTES:
        raise size_error
    body = bytearray()
    async for chunk in response.content.iter_chunked(65536):
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise size_error
    return bytes(body)


def describe_request_error(error: Exception) -> str:
    """Describe `error` without its message, which may include an API key from a URL or header."""
    match error:
        case aiohttp.ClientConnectorDNSError():
            return "its name was not found"
        case aiohttp.ClientSSLError():
            return "a secure connection to it could not be verified"
        case aiohttp.ClientConnectorError():
            return "it did not accept a connection"
        case ValueError():
            return "the request is not valid"
        case _:
            return "its answer was broken or cut short"


async def _send_request(url: URL, cookie_jar: aiohttp.CookieJar) -> Download | URL:
    """Return the download or the redirect target. Each hop has a new connection, checked by its own guard."""
    guard = SsrfGuard(url)
    connector = aiohttp.TCPConnector(socket_factory=guard.create_socket, resolver=aiohttp.ThreadedResolver())
    try:
        async with (
            aiohttp.ClientSession(connector=connector, cookie_jar=cookie_jar, trust_env=False) as session,
            session.get(url, headers=REQUEST_HEADERS, allow_redirects=False) as response,
        ):
            if response.status in REDIRECT_STATUSES and "Location" in response.headers:
                return _parse_http_url(response.headers["Location"], redirected_from=url)
            if response.status >= 300:
                raise UpstreamError(f"{url.host} answered HTTP {response.status}.")
            body = await read_body(response)
            return Download(str(url.with_user(None)), response.content_type, response.charset, body)
    except (aiohttp.ClientError, ValueError) as error:
        if guard.has_blocked_address:
            raise PermissionDeniedError(
                f"{url.host} is not a public address. An operator can allow it with FETCH_ALLOWED_HOSTS."
            ) from None
        raise UpstreamError(f"Could not fetch from {url.host}: {describe_request_error(error)}.") from None


def _parse_http_url(raw_url: str, redirected_from: URL | None = None) -> URL:
    try:
        url = (redirected_from or URL()).join(URL(raw_url.strip()))
        if url.scheme in ("http", "https") and url.host:
            return url.with_fragment(None)  # or a page's relative links would repeat it
    except ValueError:
        pass
    subject = "The page redirected to something that" if redirected_from else "That"
    raise UserFacingError(f"{subject} is not a valid address starting with http:// or https://.")
