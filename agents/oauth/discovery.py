"""Finds an MCP server's authorization server, as the MCP specification prescribes. Slow to import."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from mcp.client.auth.utils import (
    build_oauth_authorization_server_metadata_discovery_urls,
    build_protected_resource_metadata_discovery_urls,
    issuers_match,
)
from mcp.shared.auth import OAuthMetadata, ProtectedResourceMetadata
from mcp.shared.auth_utils import check_resource_allowed
from pydantic import BaseModel, ValidationError
from yarl import URL

from agents.core.addresses import is_loopback_url
from agents.core.errors import UpstreamError
from agents.oauth.challenges import parse_challenge
from agents.oauth.http_client import fetch_json

_PROBE_MESSAGE = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


class Discovery(NamedTuple):
    metadata: OAuthMetadata
    resource: str
    scope: str  # what the MCP server asks for


async def discover_authorization_server(server_url: str, headers: Mapping[str, str]) -> Discovery:
    """Raises `UpstreamError` if there is none, or if it is not safe to use."""
    probe_headers = {**headers, "Accept": "application/json, text/event-stream"}
    probe = await fetch_json("POST", server_url, probe_headers, json=_PROBE_MESSAGE)
    challenge = parse_challenge(probe.challenge)
    urls = build_protected_resource_metadata_discovery_urls(challenge.get("resource_metadata"), server_url)
    resource_metadata = await _fetch_first_document(ProtectedResourceMetadata, urls, server_url)

    # A server of protocol version 2025-03-26 has no such document, and is its own authorization server.
    resource = str(URL(server_url).with_user(None).with_query(None).with_fragment(None))
    issuer, scopes = str(URL(server_url).origin()), []
    if resource_metadata:
        if not check_resource_allowed(resource, str(resource_metadata.resource)):
            raise UpstreamError(f"Its metadata is for another resource, {resource_metadata.resource}.")
        resource = str(resource_metadata.resource)
        issuer = str(resource_metadata.authorization_servers[0])
        scopes = resource_metadata.scopes_supported or []

    urls = build_oauth_authorization_server_metadata_discovery_urls(issuer, server_url)
    if (metadata := await _fetch_first_document(OAuthMetadata, urls, server_url)) is None:
        raise UpstreamError(f"{issuer} publishes no valid OAuth metadata.")
    _validate_metadata(metadata, issuer, server_url)
    return Discovery(metadata, resource, challenge.get("scope") or " ".join(scopes))


async def _fetch_first_document[Model: BaseModel](
    model: type[Model], urls: list[str], server_url: str
) -> Model | None:
    for url in dict.fromkeys(urls):
        _require_secure_url(url, server_url)
        response = await fetch_json("GET", url)
        if response.status >= 500 or response.status == 429:  # the document may well exist
            raise UpstreamError(f"{url} answered HTTP {response.status}.")
        if response.status == 200:
            with suppress(ValidationError):
                return model.model_validate(response.body)
    return None


def _validate_metadata(metadata: OAuthMetadata, issuer: str, server_url: str) -> None:
    if not issuers_match(str(metadata.issuer), issuer):
        raise UpstreamError(f"The metadata of {issuer} names another issuer, {metadata.issuer}.")
    if "S256" not in (metadata.code_challenge_methods_supported or ()):
        raise UpstreamError(f"{issuer} does not declare PKCE with S256, which MCP requires.")
    for endpoint in (
        metadata.authorization_endpoint,
        metadata.token_endpoint,
        metadata.registration_endpoint,
        metadata.revocation_endpoint,
    ):
        if endpoint:
            _require_secure_url(str(endpoint), server_url)


def _require_secure_url(url: str, server_url: str) -> None:
    """Only a server on this machine may name a loopback address, for which HTTP is enough."""
    is_allowed = is_loopback_url(server_url) if is_loopback_url(url) else url.lower().startswith("https://")
    if not is_allowed:
        raise UpstreamError(f"Its metadata names {url[:200]}, which is not a remote https:// address.")
