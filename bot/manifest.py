"""The Slack app's manifest: only the scopes and events that the bot uses."""

from typing import Any

EVENTS_PATH = "/slack/events"
SHORTCUT_ID = "ask_about_message"  # the `callback_id` of the message shortcut, and of its form
_MAX_SHORTCUT_NAME_LENGTH = 24

SCOPES = [
    "app_mentions:read",
    "assistant:write",
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "im:write",
    "mpim:history",
    "mpim:read",
    "reactions:write",
    "users:read",
]
# An app without one of these lacks only the feature that it names.
OPTIONAL_SCOPES = {
    "canvases:read": "reading canvases",
    "reactions:read": "reaction triggers",
    "search:read.public": "searching Slack",
    "usergroups:read": "user groups, as approvers and in mentions",
}
EVENTS = [
    "agent_session_stopped",
    "app_home_opened",
    "app_mention",
    "channel_shared",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "reaction_added",
]
# Static prompts need no Slack call. Each works in any project, whatever its tools.
_SUGGESTED_PROMPTS = [
    {"title": "What can you do?", "message": "What can you help me with? Give me a few examples."},
    {"title": "Check on my tasks", "message": "How are my tasks going?"},
    {"title": "What do you remember?", "message": "What notes do you have from our conversations here?"},
]


def build_manifest(
    name: str = "Sidethread", command: str = "/tasks", url: str | None = None
) -> dict[str, Any]:
    """Build it for HTTP if `url`, the server's public URL, is given, and otherwise for Socket Mode."""
    endpoint = url and url.rstrip("/").removesuffix(EVENTS_PATH) + EVENTS_PATH
    request_url = {"request_url": endpoint} if endpoint else {}
    description = "Keeps talking while it works. Long jobs run as tasks, each in its own thread."
    return {
        "display_information": {"name": name, "description": description},
        "features": {
            "agent_view": {"agent_description": description, "suggested_prompts": _SUGGESTED_PROMPTS},
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,
            },
            "bot_user": {"display_name": name, "always_online": True},
            "shortcuts": [
                {
                    "name": f"Ask {name}"[:_MAX_SHORTCUT_NAME_LENGTH].rstrip(),
                    "type": "message",
                    "callback_id": SHORTCUT_ID,
                    "description": "Ask about this message",
                }
            ],
            "slash_commands": [
                {
                    "command": command,
                    "description": "List or cancel tasks",
                    "usage_hint": "[all | cancel <id> | memory | help]",
                    "should_escape": False,
                    **({"url": endpoint} if endpoint else {}),
                }
            ],
        },
        "oauth_config": {"scopes": {"bot": sorted([*SCOPES, *OPTIONAL_SCOPES])}},
        "settings": {
            "event_subscriptions": {**request_url, "bot_events": EVENTS},
            "interactivity": {"is_enabled": True, **request_url},
            "socket_mode_enabled": not endpoint,
        },
    }
