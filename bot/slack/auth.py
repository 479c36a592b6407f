"""The app's credentials, and the start-up calls that verify them."""

from dataclasses import dataclass

from agents.api import ConfigurationError
from bot.slack.client import SlackClient
from bot.slack.errors import NO_RESPONSE, RATE_LIMITED, TOKEN_ROTATION_HINT, SlackCallError
from bot.slack.types import BotIdentity


@dataclass(frozen=True, kw_only=True)
class SlackCredentials:
    bot_token: str
    api_url: str
    app_token: str | None = None  # for Socket Mode
    signing_secret: str | None = None  # for HTTP


async def fetch_bot_identity(client: SlackClient) -> BotIdentity:
    try:
        response = await client.call_once("auth.test")
    except SlackCallError as error:
        token_description = "Bot User OAuth Token, under OAuth & Permissions"
        raise _build_configuration_error(error, client, "SLACK_BOT_TOKEN", token_description) from None
    return BotIdentity(
        user_id=response["user_id"],
        bot_id=response["bot_id"],
        team_id=response.get("team_id") or response["enterprise_id"],
        enterprise_id=response.get("enterprise_id"),
        workspace_url=response["url"],
        is_org_install=bool(response.get("is_enterprise_install")),
    )


async def fetch_socket_url(client: SlackClient, app_token: str) -> str:
    app_client = SlackClient(app_token, client.web_client.base_url, client.session)
    try:
        response = await app_client.call_once("apps.connections.open")
    except SlackCallError as error:
        token_description = "app-level token with connections:write, under Basic Information"
        raise _build_configuration_error(error, client, "SLACK_APP_TOKEN", token_description) from None
    return str(response["url"])


def _build_configuration_error(
    error: SlackCallError, client: SlackClient, setting_name: str, token_description: str
) -> ConfigurationError:
    if error.code in (NO_RESPONSE, "service_unavailable", RATE_LIMITED):
        return ConfigurationError(
            f"Slack is not answering at {client.web_client.base_url} ({error.details or error.code}). "
            "Check the network and SLACK_API_URL."
        )
    if error.code == "token_expired":
        return ConfigurationError(f"Slack refused {setting_name} ({error.code}). {TOKEN_ROTATION_HINT}.")
    return ConfigurationError(
        f"Slack refused {setting_name} ({error.code}). Set it to your app's {token_description}."
    )
