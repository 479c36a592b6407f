"""`sidethread connect` and `disconnect`: the operator's shared grant for an MCP server."""

import asyncio
import time
from argparse import Namespace
from pathlib import Path

from agents.core.errors import ConfigurationError, UserFacingError
from agents.core.oauth_entities import SHARED_USER_ID, Grant
from agents.core.suggestions import suggest_name
from agents.db.database import Database
from agents.db.oauth import delete_client, delete_grant, list_connected_user_ids, list_connections
from agents.db.transaction import Transaction
from agents.oauth.registration import prepare_client, require_oauth_settings
from agents.oauth.token_requests import revoke_tokens
from agents.services.sign_ins import SIGN_IN_LIFETIME_SECONDS, create_sign_in_link
from agents.tools.mcp import McpServerConfig, load_server_configs
from sidethread.settings import Settings
from sidethread.storage import check_data_exists, open_storage

_POLL_INTERVAL_SECONDS = 0.5


def main(arguments: Namespace) -> None:
    settings = Settings.load(Path.cwd())
    check_data_exists(settings)
    asyncio.run(_run_command(settings, arguments.command, arguments.server))


async def _run_command(settings: Settings, command: str, server_name: str) -> None:
    async with open_storage(settings, is_service=False) as storage:
        if command == "connect":
            await _connect_server(storage.database, server_name, _load_config(server_name))
        else:
            await _disconnect_server(storage.database, server_name)


def _load_config(server_name: str) -> McpServerConfig:
    configs = load_server_configs(Path.cwd())
    if server_name not in configs:
        hint = suggest_name(server_name, configs)
        raise ConfigurationError(f"mcp.json has no server {server_name!r}. {hint}")
    return configs[server_name]


async def _connect_server(database: Database, server_name: str, config: McpServerConfig) -> None:
    if not (config.oauth and config.oauth.mode == "shared"):
        raise ConfigurationError(
            f'Only a server with "oauth": "shared" needs this, and {server_name} is not.'
        )
    require_oauth_settings(database.policy, server_name)
    client = await prepare_client(database, server_name, config.url, config.headers, config.oauth)
    started_at = time.time()
    url = await database.write(create_sign_in_link, client, SHARED_USER_ID)
    print(f"While the bot is running, open this link and sign in as the account to share:\n{url}", flush=True)
    while not any(
        connection.server_name == server_name and connection.created_at >= started_at
        for connection in await database.read(list_connections, SHARED_USER_ID)
    ):
        if time.time() - started_at > 2 * SIGN_IN_LIFETIME_SECONDS:
            raise UserFacingError("The link has expired. Run this again.")
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    print(f"Connected to {server_name}.")


async def _disconnect_server(database: Database, server_name: str) -> None:
    """`server_name` need not be in mcp.json any more."""
    grants = await database.write(_delete_server_records, server_name)
    for grant in filter(None, grants):
        await revoke_tokens(grant)
    print(f"Connections to {server_name} removed: {len(grants)}.")


def _delete_server_records(transaction: Transaction, server_name: str) -> list[Grant | None]:
    delete_client(transaction, server_name)
    user_ids = list_connected_user_ids(transaction, server_name)
    return [delete_grant(transaction, server_name, user_id) for user_id in user_ids]
