"""The workspaces that the bot's token covers."""

from bot.slack.client import SlackClient
from bot.slack.types import BotIdentity


async def list_team_ids(client: SlackClient, identity: BotIdentity) -> list[str]:
    """With an org-wide token, some methods must be called once for each workspace."""
    if not identity.is_org_install:
        return [identity.team_id]
    return [team["id"] async for team in client.paginate("auth.teams.list", "teams")]
