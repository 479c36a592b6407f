"""What the MCP authorization specification makes a client refuse, and the configuration of OAuth."""

import json

import pytest

from agents.core.errors import ConfigurationError, UpstreamError
from agents.core.oauth_entities import OAuthConfig
from agents.oauth.registration import discover_client
from agents.tools.mcp import load_server_configs
from sidethread.settings import Settings

PUBLIC_URL = "https://bot.example.com"


async def test_discovery_follows_the_metadata_and_refuses_an_unsafe_server(authorization, tracker):
    valid_metadata = authorization.metadata

    async def discover_with(**changes):
        authorization.metadata = valid_metadata | changes
        return (await discover_client("tracker", tracker.url, {}, OAuthConfig(mode="user"), PUBLIC_URL))[0]

    client = await discover_with(scopes_supported=["read", "admin", "offline_access"])
    assert (client.resource, client.default_scope) == (tracker.url, "read offline_access")
    client = await discover_with(registration_endpoint=None, client_id_metadata_document_supported=True)
    assert client.client_id == f"{PUBLIC_URL}/oauth/client.json"
    for changes, expected_message in [
        ({"code_challenge_methods_supported": None}, "PKCE"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"issuer": authorization.issuer + "2"}, "another issuer"),
        ({"token_endpoint": "http://login.example.com/token"}, "https://"),
        ({"registration_endpoint": None}, "oauth.clientId"),
        ({"token_endpoint": None}, "no valid OAuth metadata"),
    ]:
        with pytest.raises(UpstreamError, match=expected_message):
            await discover_with(**changes)


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"oauth": "everyone"}, 'oauth.mode must be "user" or "shared"'),
        ({"oauth": {"client_id": "a"}}, "oauth has an unknown field 'client_id'. Did you mean 'clientId'"),
        ({"oauth": {"clientSecret": "a"}}, "no oauth.clientId"),
        ({"oauth": "user", "headers": {"authorization": "a"}}, "Keep one"),
        ({"oauth": "user", "url": "http://mcp.example.com"}, "must start with https://"),
    ],
)
def test_an_invalid_oauth_entry_names_its_problem(tmp_path, fields, expected_message):
    servers = {"tracker": {"url": "https://mcp.example.com"} | fields}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))

    with pytest.raises(ConfigurationError, match=expected_message):
        load_server_configs(tmp_path)


def test_the_settings_are_normalized_and_unsafe_ones_refused(tmp_path):
    assert Settings.load(tmp_path, public_url="HTTPS://Bot.example.com/a/").public_url == f"{PUBLIC_URL}/a"
    for name, value in [
        ("public_url", "http://bot.example.com"),
        ("public_url", "bot.example.com"),
        ("encryption_key", "a" * 32 + ",short"),
    ]:
        with pytest.raises(ConfigurationError, match=name.upper()):
            Settings.load(tmp_path, **{name: value})
