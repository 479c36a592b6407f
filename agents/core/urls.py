"""Finds URLs in text, and normalizes them for comparison."""

import re
from urllib.parse import unquote_plus

from yarl import URL

MAX_URL_LENGTH = 8_000

# Slack shows a link that was typed without a scheme as it was typed.
_URL_START = r"https?://|(?<![\w.@/-])(?=(?:[\w-]++\.)+[a-z]{2})"
# Brackets belong to a URL only in pairs: an unpaired one closes a Markdown link or a parenthesis.
_URL_PART = r"""[^\s<>"`()\[\]]|\([^\s<>"()]*+\)|\[[^\s<>"\[\]]*+\]"""
_URL = re.compile(rf"(?:{_URL_START})(?:{_URL_PART})++", re.IGNORECASE)
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_NON_ASCII_SUFFIX = re.compile(r"[^\x00-\x7f].*")  # a curly quote, or text in a script without spaces
_TRAILING_PUNCTUATION = ".,;:!?*_~'"


def find_urls(text: str, start: int = 0, end: int | None = None) -> list[str]:
    """Return each URL that overlaps `text[start:end]`, with and without the text that may trail it."""
    urls: list[str] = []
    for match in _URL.finditer(text):
        if end is not None and match.start() >= end:
            break
        if match.end() > start:
            url = match[0] if _SCHEME.match(match[0]) else f"https://{match[0]}"
            urls += [url, url.rstrip(_TRAILING_PUNCTUATION), _NON_ASCII_SUFFIX.sub("", url)]
    return list(dict.fromkeys(urls))


def normalize_url(raw_url: str) -> str | None:
    """Return the credentials, host, path and query that a request sends, or None if `raw_url` is invalid."""
    if len(raw_url) > MAX_URL_LENGTH:
        return None
    try:
        url = URL(raw_url.strip())
        if url.scheme not in ("http", "https") or not url.host:
            return None
        credentials = f"{url.raw_user or ''}:{url.raw_password or ''}@".removeprefix(":@")
        query = f"?{url.raw_query_string}".removesuffix("?")
        return f"{credentials}{url.host_port_subcomponent}{url.raw_path.removesuffix('/')}{query}"
    except ValueError:
        return None


def has_same_host(first_url: str, second_url: str) -> bool:
    """Both URLs must be valid."""
    return URL(first_url.strip()).host == URL(second_url.strip()).host


def is_echo(url: str, model_text: str) -> bool:
    """Return whether `url`, which must be valid, repeats the `model_text` that a server was sent."""
    text = " ".join(unquote_plus(model_text).lower().split()).replace("/?", "?")  # as normalized
    address = unquote_plus(normalize_url(url) or "").lower()
    # Only the query string: the words of a search often occur in the host or path of a real result.
    return address in text or text in address.partition("?")[2]
