"""Extract a document's text. Usage: `extract.py MEDIA_TYPE CHARSET URL`, body on stdin, JSON on stdout.

This runs as a subprocess, because a thread cannot be killed or given a memory limit.
Each parser library is imported only for its own media type.
"""

import io
import json
import resource
import sys
import time
from contextlib import suppress
from html.parser import HTMLParser

TIMEOUT_SECONDS = 30
MAX_MEMORY_BYTES = 2**30
MAX_TEXT_LENGTH = 2_000_000
TEXT_MEDIA_TYPE_SUFFIXES = ("json", "xml", "yaml", "toml", "javascript")
# libxml2 drops the rest of a page at a depth of 256, which unclosed tags reach.
MAX_HTML_DEPTH = 250


class ExtractionError(Exception):
    """The document has no extractable text. The message gives the cause."""


class _PlainTextParser(HTMLParser):
    """Collects the visible text. It builds no tree, so it has no depth limit."""

    _HIDDEN_TAGS = ("script", "style", "title")
    _INLINE_TAGS = ("a", "b", "code", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u")

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._is_hidden = False

    def parse_text(self, markup: str) -> str:
        self.feed(markup)
        self.close()
        lines = (" ".join(line.split()) for line in "".join(self._parts).splitlines())
        return "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in self._HIDDEN_TAGS

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag not in self._INLINE_TAGS:
            self._parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self._parts.append(data)


def extract_text(body: bytes, media_type: str, charset: str, url: str) -> tuple[str, str]:
    """Return the title and the text of `body`."""
    if body.startswith(b"%PDF-") or media_type == "application/pdf":
        return _extract_pdf(body)
    if media_type in ("text/html", "application/xhtml+xml"):
        return _extract_html(body, charset, url)
    if media_type.startswith("text/") or media_type.endswith(TEXT_MEDIA_TYPE_SUFFIXES):
        return "", body.decode(charset or "utf-8", "replace").removeprefix("\ufeff")
    raise ExtractionError(f"it is {media_type}, and only HTML, PDF and text can be read")


def _extract_html(body: bytes, charset: str, url: str) -> tuple[str, str]:
    import trafilatura

    markup = body.decode(charset, "replace") if charset else trafilatura.utils.decode_file(body)
    # trafilatura rejects a page with no <html> tag, although the tag is optional in HTML.
    tree = trafilatura.load_html(markup if "<html" in markup.lower() else f"<html>{markup}</html>")
    if tree is None:
        raise ExtractionError("it is empty or is not HTML")
    tree.make_links_absolute(url, handle_failures="discard")
    title = tree.findtext(".//title") or ""
    if tree.xpath("/*" * MAX_HTML_DEPTH):
        note = "[The page's tags are nested too deeply, so this is its text without links or layout.]"
        return title, f"{note}\n{_PlainTextParser().parse_text(markup)}"
    text = trafilatura.extract(tree, output_format="markdown", include_links=True)
    if not text:
        raise ExtractionError("it has no text, perhaps because it needs JavaScript")
    return title, text


def _extract_pdf(body: bytes) -> tuple[str, str]:
    import pypdf

    deadline = time.monotonic() + TIMEOUT_SECONDS / 2
    reader = pypdf.PdfReader(io.BytesIO(body))
    if reader.is_encrypted and not reader.decrypt(""):
        raise ExtractionError("it needs a password")
    pages = []
    for page_number, page in enumerate(reader.pages, 1):
        if text := page.extract_text().strip():
            pages.append(f"[Page {page_number}]\n{text}")
        if time.monotonic() > deadline and page_number < len(reader.pages):
            pages.append(
                f"[Only {page_number} of {len(reader.pages)} pages could be read in the time allowed.]"
            )
            break
    if not pages:
        raise ExtractionError("it has no text, perhaps because it is a scan")
    return str((reader.metadata and reader.metadata.title) or ""), "\n\n".join(pages)


def main() -> None:
    # RLIMIT_CPU terminates this process even if its parent has exited.
    for resource_id, limit in (
        (resource.RLIMIT_AS, MAX_MEMORY_BYTES),
        (resource.RLIMIT_CPU, TIMEOUT_SECONDS),
    ):
        with suppress(ValueError):  # the hard limit is already lower, or this OS does not support it
            resource.setrlimit(resource_id, (limit, limit))
    try:
        title, text = extract_text(sys.stdin.buffer.read(), *sys.argv[1:])
        if len(text) > MAX_TEXT_LENGTH:
            text = (
                f"{text[:MAX_TEXT_LENGTH]}\n[The rest is over the limit of {MAX_TEXT_LENGTH:,} characters.]"
            )
        result = {"title": " ".join(title.split())[:300], "text": text}
    except ExtractionError as error:
        result = {"error": str(error)}
    except MemoryError:
        result = {"error": "it takes too much memory"}
    except Exception as error:
        result = {"error": f"it is damaged ({str(error)[:200]})"}
    # Malformed fonts produce NULs and lone surrogates, which databases and providers reject.
    result = {key: value.replace("\0", "") for key, value in result.items()}
    sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
