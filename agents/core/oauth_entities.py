"""The records of OAuth. Each is stored as encrypted JSON, and has no `repr` that could leak it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

SHARED_USER_ID = ""  # the owner of the grant that the operator makes
SIGN_IN_PATH = "/oauth/sign-in"
CALLBACK_PATH = "/oauth/callback"
CLIENT_METADATA_PATH = "/oauth/client.json"


@dataclass(frozen=True, kw_only=True, repr=False)
class OAuthConfig:
    """The `oauth` field of a server in `mcp.json`."""

    mode: Literal["user", "shared"]
    client_id: str = ""
    client_secret: str = ""
    scope: str | None = None  # None requests what the server asks for


@dataclass(frozen=True, kw_only=True, repr=False)
class OAuthClient:
    """Our registration with the authorization server of one MCP server."""

    server_name: str
    server_url: str
    resource: str
    issuer: str
    requires_issuer_parameter: bool
    authorization_endpoint: str
    token_endpoint: str
    revocation_endpoint: str
    redirect_uri: str
    default_scope: str
    client_id: str
    client_secret: str
    auth_method: str
    registered_at: float = 0  # 0 unless it was registered dynamically


@dataclass(frozen=True, kw_only=True, repr=False)
class Grant:
    """It has its own copy of the client, so that its tokens only ever go to the servers they are for."""

    client: OAuthClient
    user_id: str
    scope: str  # as requested
    access_token: str
    refresh_token: str
    refresh_at: float | None  # shortly before `access_token` expires


@dataclass(frozen=True, kw_only=True, repr=False)
class SignIn:
    """A sign-in in progress: first a link, and then an authorization request."""

    client: OAuthClient
    user_id: str
    user_name: str
    scope: str
    request_id: str = ""  # empty for the operator's
    code_verifier: str = ""
    browser_id: str = ""  # the cookie of the browser that opened the link


class Connection(NamedTuple):
    """What people are shown of a grant."""

    server_name: str
    created_at: float
