"""Obtains a client id for an MCP server: the given one, a registered one, or our metadata document's URL."""

import asyncio
import importlib
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agents.core.addresses import is_loopback_url
from agents.core.errors import ConfigurationError, UpstreamError
from agents.core.oauth_entities import CALLBACK_PATH, CLIENT_METADATA_PATH, OAuthClient, OAuthConfig
from agents.core.policy import RuntimePolicy
from agents.db.database import Database
from agents.db.oauth import find_client, store_client
from agents.oauth.http_client import fetch_json

if TYPE_CHECKING:
    from agents.oauth.discovery import Discovery

# A server may delete a client, and then only tells the person's browser. Grants keep the client they have.
MAX_REGISTRATION_AGE_SECONDS = 24 * 3600
_AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
_OFFLINE_SCOPE = "offline_access"  # without which OpenID providers issue no refresh token


def require_oauth_settings(policy: RuntimePolicy, server_name: str) -> None:
    fixes = []
    if not policy.public_url:
        fixes.append(
            "Set PORT, and set PUBLIC_URL to the address at which people's browsers reach that port."
        )
    if not policy.encryption_key:
        fixes.append("Set ENCRYPTION_KEY to the output of `openssl rand -hex 32`.")
    if fixes:
        raise ConfigurationError(f"The MCP server {server_name!r} uses OAuth. {' '.join(fixes)}")


def build_client_metadata(public_url: str) -> dict[str, Any]:
    return {
        "client_name": "Sidethread",
        "application_type": "native" if is_loopback_url(public_url) else "web",
        "redirect_uris": [public_url + CALLBACK_PATH],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


async def discover_client(
    server_name: str, server_url: str, headers: Mapping[str, str], config: OAuthConfig, public_url: str
) -> tuple[OAuthClient, str]:
    """Return the client and, if it has no id yet, the registration endpoint. Changes nothing."""
    module = await asyncio.to_thread(importlib.import_module, "agents.oauth.discovery")
    discovery: Discovery = await module.discover_authorization_server(server_url, headers)
    metadata = discovery.metadata
    scopes = (discovery.scope if config.scope is None else config.scope).split()
    if scopes and _OFFLINE_SCOPE in (metadata.scopes_supported or ()):
        scopes.append(_OFFLINE_SCOPE)
    supported_methods = metadata.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    methods = [method for method in _AUTH_METHODS if method in supported_methods]
    client_id, registration_endpoint = config.client_id, ""
    if client_id:
        methods = [method for method in methods if method != "none"] if config.client_secret else ["none"]
    elif metadata.registration_endpoint:  # preferred, since the server may be unable to reach `public_url`
        registration_endpoint = str(metadata.registration_endpoint)
    elif metadata.client_id_metadata_document_supported and public_url.startswith("https://"):
        client_id, methods = public_url + CLIENT_METADATA_PATH, ["none"]
    else:
        raise UpstreamError(
            f"{metadata.issuer} does not register clients by itself. Register one with the redirect URI "
            f"{public_url}{CALLBACK_PATH}, and set oauth.clientId in mcp.json."
        )
    if not methods:
        raise UpstreamError(f"{metadata.issuer} accepts no client authentication by a secret.")
    client = OAuthClient(
        server_name=server_name,
        server_url=server_url,
        resource=discovery.resource,
        issuer=str(metadata.issuer),
        requires_issuer_parameter=bool(metadata.authorization_response_iss_parameter_supported),
        authorization_endpoint=str(metadata.authorization_endpoint),
        token_endpoint=str(metadata.token_endpoint),
        revocation_endpoint=str(metadata.revocation_endpoint or ""),
        redirect_uri=public_url + CALLBACK_PATH,
        default_scope=" ".join(dict.fromkeys(scopes)),
        client_id=client_id,
        client_secret=config.client_secret,
        auth_method=methods[0],
    )
    return client, registration_endpoint


async def prepare_client(
    database: Database, server_name: str, server_url: str, headers: Mapping[str, str], config: OAuthConfig
) -> OAuthClient:
    """Store the client that the next sign-ins use. Raises `UpstreamError`, with the cause."""
    public_url = database.policy.public_url or ""
    client, registration_endpoint = await discover_client(
        server_name, server_url, headers, config, public_url
    )
    stored = await database.read(find_client, server_name)
    if not registration_endpoint:
        _reject_changed_issuer(client, stored, config)
    elif stored and _is_reusable(stored, client):
        client = _apply_registration(client, stored)
    else:
        client = await _register_client(client, registration_endpoint, public_url)
    await database.write(store_client, client)
    return client


def _reject_changed_issuer(client: OAuthClient, stored: OAuthClient | None, config: OAuthConfig) -> None:
    """A given client's secret must not follow the MCP server to another authorization server."""
    is_same_client = stored and (stored.client_id, stored.server_url) == (config.client_id, client.server_url)
    if stored and is_same_client and stored.issuer != client.issuer:
        raise UpstreamError(
            f"Its authorization server changed from {stored.issuer} to {client.issuer}. If oauth.clientId "
            f"is valid there, the operator can run `sidethread disconnect {client.server_name}`."
        )


def _is_reusable(stored: OAuthClient, client: OAuthClient) -> bool:
    is_recent = time.time() - stored.registered_at < MAX_REGISTRATION_AGE_SECONDS
    return is_recent and _apply_registration(client, stored) == stored


def _apply_registration(client: OAuthClient, registered: OAuthClient) -> OAuthClient:
    return replace(
        client,
        client_id=registered.client_id,
        client_secret=registered.client_secret,
        auth_method=registered.auth_method,
        registered_at=registered.registered_at,
    )


async def _register_client(client: OAuthClient, endpoint: str, public_url: str) -> OAuthClient:
    """Names no `scope`, which would bar the client from the scopes that a later call turns out to need."""
    metadata = build_client_metadata(public_url) | {"token_endpoint_auth_method": client.auth_method}
    response = await fetch_json("POST", endpoint, json=metadata)
    if response.status not in (200, 201) or not response.body.get("client_id"):
        raise UpstreamError(
            f"{client.issuer} refused to register the redirect URI {client.redirect_uri} "
            f"({response.describe_failure()}). Register a client there, and set oauth.clientId in mcp.json."
        )
    return replace(
        client,
        client_id=str(response.body["client_id"]),
        client_secret=str(response.body.get("client_secret") or ""),
        auth_method=str(response.body.get("token_endpoint_auth_method") or client.auth_method),
        registered_at=time.time(),
    )
