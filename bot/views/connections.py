"""Requests for a person's account on another service, and the list of their connections."""

from collections.abc import Sequence
from math import ceil

from agents.api import SIGN_IN_LIFETIME_SECONDS, Connection, InputRequest
from bot.slack.types import Json
from bot.text import MessagePayload, escape_mrkdwn, truncate_line
from bot.views.blocks import (
    build_actions,
    build_button,
    build_context,
    build_header,
    build_section,
    build_text_message,
    format_link,
    format_mentions,
)

REQUEST_KINDS = ("sign_in", "consent")
SIGN_IN_ACTION = "sign_in"
DISCONNECT_ACTION = "disconnect"
CONNECTIONS_PER_PAGE = 40
MAX_HOME_CONNECTION_COUNT = 5


def format_request_title(request: InputRequest) -> str:
    person, service = format_mentions(request.approvers), _format_name(request.tool_name)
    if request.kind == "consent":
        return f"🔑 Others have given instructions here too. {person}, may I use your {service} account?"
    return f"🔑 This needs {person} to sign in to {service}"


def render_request_buttons(request: InputRequest) -> Json:
    if request.kind == "consent":
        accept_button = build_button("Use my account", "approve", request.id, "primary")
    else:
        accept_button = build_button("Sign in", SIGN_IN_ACTION, request.id, "primary")
    return build_actions([accept_button, build_button("Decline", "reject", request.id)])


def render_request(request: InputRequest, task_label: str) -> MessagePayload:
    title = format_request_title(request)
    if request.status == "open":
        footer = [render_request_buttons(request), build_context(f"Request {request.number}", task_label)]
    else:
        resolution = {
            "approved": "✅ Allowed",
            "answered": "✅ Signed in",
            "rejected": "🚫 Declined",
            "expired": "⌛ Expired with no answer",
            "withdrawn": "↩️ Withdrawn, because the work was stopped or changed",
        }[request.status]
        footer = [build_context(resolution, task_label)]
    return MessagePayload(title, [build_section(title), *footer])


def format_sign_in_link(server_name: str, url: str) -> str:
    link = format_link(url, f"Sign in to {escape_mrkdwn(truncate_line(server_name, 100))}")
    return (
        f"{link}, and I will go on by myself. This link is only for you. It works once, within "
        f"{SIGN_IN_LIFETIME_SECONDS // 60} minutes. The Sign in button gives you a new one."
    )


def format_disconnected(server_name: str) -> str:
    return f"Disconnected from {_format_name(server_name)}. I will ask you to sign in when I next need it."


def render_connection_list(
    connections: Sequence[Connection], command: str, page_number: int
) -> MessagePayload:
    if not connections:
        return build_text_message("You have no connections. I ask you to sign in when I need one.")
    page_number = max(min(page_number, ceil(len(connections) / CONNECTIONS_PER_PAGE)), 1)
    end_index = page_number * CONNECTIONS_PER_PAGE
    blocks = [_render_row(item) for item in connections[end_index - CONNECTIONS_PER_PAGE : end_index]]
    if len(connections) > end_index:
        blocks.append(build_context(f"`{command} connections {page_number + 1}` shows more."))
    return MessagePayload("Your connections", blocks)


def render_home_connections(connections: Sequence[Connection]) -> list[Json]:
    blocks = [_render_row(connection) for connection in connections[:MAX_HOME_CONNECTION_COUNT]]
    if (omitted_count := len(connections) - MAX_HOME_CONNECTION_COUNT) > 0:
        blocks.append(build_context(f"And {omitted_count} more. Add `connections` to my command for all."))
    return [build_header("Connections"), *blocks] if blocks else []


def _render_row(connection: Connection) -> Json:
    date = f"<!date^{connection.created_at:.0f}^{{date_short}}|earlier>"
    button = build_button("Disconnect", DISCONNECT_ACTION, connection.server_name, "danger")
    return build_section(f"{_format_name(connection.server_name)} · connected {date}", button)


def _format_name(server_name: str) -> str:
    return f"*{escape_mrkdwn(truncate_line(server_name, 100))}*"
