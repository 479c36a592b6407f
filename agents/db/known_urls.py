"""Queries on `known_urls`. It stores digests, which have a fixed size and reveal no URL."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from sqlalchemy import bindparam, select

from agents.core.urls import normalize_url
from agents.db.schema import known_urls
from agents.db.transaction import Transaction

# "given" came from a person, a search result or a page. "approved" was written by a model and approved,
# or was linked from such a page, so its server may echo the model's text.
UrlOrigin = Literal["given", "approved"]

_SELECT_ORIGIN = select(known_urls.c.origin).where(
    known_urls.c.conversation_id == bindparam("conversation_id"), known_urls.c.digest == bindparam("digest")
)


def find_url_origin(transaction: Transaction, conversation_id: str, url: str) -> UrlOrigin | None:
    origin: UrlOrigin | None = transaction.fetch_scalar(
        _SELECT_ORIGIN, conversation_id=conversation_id, digest=_compute_digest(url)
    )
    return origin


def insert_known_urls(
    transaction: Transaction, conversation_id: str, urls: Iterable[str], origin: UrlOrigin
) -> None:
    """Skip invalid URLs. A URL that is already known keeps its origin."""
    digests = set(map(_compute_digest, urls)) - {None}
    rows = [{"conversation_id": conversation_id, "digest": digest, "origin": origin} for digest in digests]
    transaction.insert_missing_rows(known_urls, rows)


def _compute_digest(url: str) -> str | None:
    normalized_url = normalize_url(url)
    return normalized_url and hashlib.sha256(normalized_url.encode(errors="replace")).hexdigest()
