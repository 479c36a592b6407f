import asyncio
import gzip
import re
import subprocess
import sys
import tracemalloc

import pytest
from aiohttp import web

from agents.core.errors import LimitExceededError, UpstreamError, UserFacingError
from agents.tools.web import download, extract, fetch_page
from tests.support.documents import build_pdf

PARAGRAPH = (
    "The tide turns twice a day, and the harbour café opens only when the water is high enough to land. "
)
ARTICLE_HTML = f"""<!doctype html><html><head><title>Tides &amp;
times</title><script>track()</script></head><body><nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
<article><h1>Tides</h1><p>{PARAGRAPH * 3}</p><p>See the <a href="tables.html">tables</a> for each port.</p>
<table><tr><th>Port</th><th>High</th></tr><tr><td>Dover</td><td>11:02</td></tr></table></article>
<footer>Cookie policy</footer></body></html>"""


@pytest.fixture(autouse=True)
def allow_loopback(monkeypatch):
    monkeypatch.setenv("FETCH_ALLOWED_HOSTS", "127.0.0.1")


async def fetch_url(url, **arguments):
    return await fetch_page.ainvoke({"url": url, **arguments})


async def test_article_is_extracted_with_title_and_final_url(web_server):
    final_url = web_server.add_response("/sea/tides.html", ARTICLE_HTML, "text/html")
    text = await fetch_url(web_server.add_redirect("/old", "sea/tides.html"))
    assert text.startswith(f"Title: Tides & times\nURL: {final_url}\n\n")
    assert PARAGRAPH in text
    assert f"[tables]({web_server.build_url('/sea/tables.html')})" in text
    assert "| Dover | 11:02 |" in text
    assert not re.search("track|Shop|Cookie", text)


@pytest.mark.parametrize(("tag", "count"), [("font", 1000), ("div", 1000), ("font", 240)])
async def test_no_text_is_lost_after_unclosed_tags(web_server, tag, count):
    rows = "".join(f"<{tag}>Tide number {number}.<br>" for number in range(count))
    markup = f"<html><body>{rows}<script>track()</script><p>Low at caf&eacute; time.</p></body></html>"
    text = await fetch_url(web_server.add_response("/", markup, "text/html"))
    assert re.findall(r"Tide number (\d+)", text) == [str(number) for number in range(count)]
    assert text.endswith("Low at café time.")
    assert "track" not in text


@pytest.mark.parametrize(
    "markup", ["<html><body><p>High at noon.</p></body></html>", "<p>High at noon.</p>", "High at noon."]
)
async def test_minimal_html_is_extracted(web_server, markup):
    assert (await fetch_url(web_server.add_response("/", markup, "text/html"))).endswith("\n\nHigh at noon.")


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        (ARTICLE_HTML.encode("cp1252"), "text/html; charset=windows-1252"),
        ("café".encode("utf-16"), "text/plain; charset=UTF-16"),
        ('{"at": "café"}'.encode("utf-8-sig"), "application/ld+json"),
    ],
    ids=["html", "text", "json"],
)
async def test_text_is_decoded_with_its_charset(web_server, body, media_type):
    text = await fetch_url(web_server.add_response("/", body, media_type))
    assert "café" in text
    assert "\ufeff" not in text


@pytest.mark.parametrize(("media_type", "password"), [("application/pdf", None), ("binary/octet-stream", "")])
async def test_pdf_is_extracted_by_page(web_server, media_type, password):
    url = web_server.add_response("/a", build_pdf("Spring", "Neap", password=password), media_type)
    assert await fetch_url(url) == f"Title: Almanac\nURL: {url}\n\n[Page 1]\nSpring\n\n[Page 2]\nNeap"


async def test_long_document_is_paginated_from_one_download(web_server):
    full_text = " ".join(map(str, range(10_000)))
    url = web_server.add_response("/long", full_text)
    chunks, offset = [], 0
    while offset is not None:
        _, chunk, footer = (await fetch_url(url, offset=offset)).split("\n\n")
        chunks.append(chunk)
        offset = int(match[1]) if (match := re.search(r"offset=(\d+)", footer)) else None
    assert ("".join(chunks), len(chunks), len(web_server.requests)) == (full_text, 3, 1)

    for offset, expected_message in ((len(full_text), "past the end"), (-1, "negative")):
        with pytest.raises(UserFacingError, match=expected_message):
            await fetch_url(url, offset=offset)
    web_server.add_response("/long", "changed")
    assert (await fetch_url(url)).endswith("changed")


async def test_text_over_the_limit_is_truncated_with_a_notice(web_server):
    url = web_server.add_response("/huge", "a" * (extract.MAX_TEXT_LENGTH + 1))
    assert "The rest is over the limit" in await fetch_url(url, offset=extract.MAX_TEXT_LENGTH)


@pytest.mark.parametrize(
    ("body", "media_type", "expected_message"),
    [
        pytest.param(b"\x89PNG", "image/png", "it is image/png", id="image"),
        pytest.param(b"%PDF-1.7 and no more", "application/pdf", "damaged", id="damaged"),
        pytest.param(build_pdf(""), "application/pdf", "a scan", id="scan"),
        pytest.param(build_pdf("a", password="b"), "application/pdf", "needs a password", id="locked"),
        pytest.param(b"<html><body><script>go()</script></body></html>", "text/html", "JavaScript", id="app"),
    ],
)
async def test_extraction_error_names_the_cause(web_server, body, media_type, expected_message):
    with pytest.raises(UserFacingError, match=expected_message):
        await fetch_url(web_server.add_response("/", body, media_type))


async def test_http_error_status_is_an_error(web_server):
    with pytest.raises(UpstreamError, match="HTTP 404"):
        await fetch_url(web_server.add_response("/", "Nothing here", status=404))


async def test_truncated_body_is_an_error(web_server):
    async def disconnect_mid_body(request):
        response = web.StreamResponse(headers={"Content-Length": "100"})
        await response.prepare(request)
        await response.write(b"half")
        request.transport.close()
        return response

    web_server.handlers["/"] = disconnect_mid_body
    with pytest.raises(UpstreamError, match="cut short"):
        await fetch_url(web_server.build_url("/"))


async def test_redirect_loop_stops_at_the_limit(web_server):
    with pytest.raises(LimitExceededError, match="redirected more than 10 times"):
        await fetch_url(web_server.add_redirect("/", "/"))
    assert len(web_server.requests) == 11


async def test_size_limit_applies_during_decompression(web_server, monkeypatch):
    monkeypatch.setattr(download, "MAX_BODY_BYTES", 2**20)
    url = web_server.add_response("/", gzip.compress(bytes(64 * 2**20)), **{"Content-Encoding": "gzip"})
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceededError, match="over the limit of 1 MiB"):
            await fetch_url(url)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


async def test_slow_body_times_out(web_server, monkeypatch):
    async def stream_slowly(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b".")
            await asyncio.sleep(0.02)

    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    web_server.handlers["/"] = stream_slowly
    with pytest.raises(UpstreamError, match="did not deliver the page"):
        await fetch_url(web_server.build_url("/"))


async def test_slow_extraction_times_out(web_server, monkeypatch):
    monkeypatch.setattr(extract, "TIMEOUT_SECONDS", 0.001)
    with pytest.raises(LimitExceededError, match="it takes over"):
        await fetch_url(web_server.add_response("/", ARTICLE_HTML * 1000, "text/html"))


def test_parser_and_search_libraries_are_imported_lazily():
    source = "import sys, agents.tools.web; print({'trafilatura', 'pypdf', 'ddgs'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"
