"""Checks what the declared triggers and approvers need of the Slack app and the settings."""

from collections.abc import AsyncIterator

from agents.core.approvers import is_group_id, parse_approver_ids
from agents.core.errors import ConfigurationError
from agents.core.trigger_definitions import Trigger
from agents.graph.agent_definition import AgentDefinition
from bot.slack.auth import fetch_bot_identity
from bot.slack.client import SlackClient, create_http_session
from bot.slack.user_groups import UserGroupDirectory
from sidethread.doctor.check_result import CheckResult
from sidethread.doctor.slack import SCOPE_FIX, fetch_granted_scopes
from sidethread.settings import Settings


async def check_triggers(agent: AgentDefinition, settings: Settings) -> AsyncIterator[CheckResult]:
    group_ids: set[str] = set()
    for _, gate in agent.list_gates():
        if "approvers" in gate and not callable(gate["approvers"]):
            group_ids.update(filter(is_group_id, parse_approver_ids(gate["approvers"])))
    if not (settings.slack_bot_token and (agent.triggers or group_ids)):
        return
    async with create_http_session() as session:
        client = SlackClient(settings.slack_bot_token, settings.api_url, session)
        try:
            scopes, identity = await fetch_granted_scopes(client), await fetch_bot_identity(client)
        except ConfigurationError:
            return  # the check of the bot token has reported it
        for trigger in agent.triggers:
            yield await _check_trigger(client, trigger, scopes, settings)
        if group_ids:
            yield await _check_groups(UserGroupDirectory(client, identity), group_ids, scopes)


async def _check_trigger(
    client: SlackClient, trigger: Trigger, scopes: set[str], settings: Settings
) -> CheckResult:
    subject = f"Trigger {trigger.name}"
    if trigger.type == "reaction" and "reactions:read" not in scopes:
        detail = f"It needs the bot event reaction_added and the scope reactions:read. {SCOPE_FIX}"
        return CheckResult("FAIL", subject, detail)
    if trigger.type == "webhook" and settings.port is None:
        return CheckResult("FAIL", subject, "Set PORT, or no webhook can arrive.")
    channel = (await client.try_call("conversations.info", channel=trigger.channel) or {}).get("channel", {})
    if not (channel.get("is_member") or channel.get("is_im")):
        return CheckResult("FAIL", subject, f"Check the id {trigger.channel}, and invite the bot there.")
    # Slack does not tell an app which events it is subscribed to.
    requirement = {
        "schedule": "",
        "message": f"It needs the bot event message.{'groups' if channel.get('is_private') else 'channels'}.",
        "reaction": "It needs the bot event reaction_added.",
        "webhook": f"It is at /webhooks/{trigger.name} on port {settings.port}.",
    }[trigger.type]
    return CheckResult("ok", subject, f"The bot is in {trigger.channel}. {requirement}")


async def _check_groups(directory: UserGroupDirectory, group_ids: set[str], scopes: set[str]) -> CheckResult:
    if "usergroups:read" not in scopes:
        return CheckResult("FAIL", "Approvers", f"A user group needs the scope usergroups:read. {SCOPE_FIX}")
    members = await directory.fetch_members(max_age_seconds=0)
    if empty_ids := sorted(group_id for group_id in group_ids if not members.get(group_id)):
        return CheckResult(
            "FAIL", "Approvers", f"Slack lists no member of {', '.join(empty_ids)}. Check the id."
        )
    return CheckResult("ok", "Approvers", f"Slack lists the members of {', '.join(sorted(group_ids))}.")
