"""The messages of an approval or a question, open or resolved."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import yaml

from agents.api import (
    InputRequest,
    Thread,
    is_pull_request,
    list_allowed_decisions,
    list_form_fields,
    redact_secrets,
)
from bot.slack.types import Json, is_direct_message
from bot.text import (
    MessagePayload,
    UsersById,
    escape_invisible_characters,
    escape_mrkdwn,
    render_markdown_messages,
    render_preformatted,
    truncate_line,
)
from bot.views import connections
from bot.views.argument_changes import render_argument_changes
from bot.views.blocks import (
    build_actions,
    build_button,
    build_context,
    build_section,
    build_text_message,
    format_link,
    format_mentions,
)
from bot.views.tasks import format_duration

_BUTTON_LABELS = {
    "approve": "Approve",
    "reject": "Reject",
    "reject_with_reason": "Reject with reason",
    "edit": "Edit",
    "allow": "Allow for this task",
    "answer": "Answer",
}
_BUTTON_STYLES = {"approve": "primary", "reject": "danger", "answer": "primary"}


class RequestBody(NamedTuple):
    """The question or the tool arguments."""

    text: str
    pages: list[list[Json]]  # the blocks of each message


class _MultilineYamlDumper(yaml.SafeDumper):
    """YAML is as exact as JSON, and can show a script or a document with its line breaks."""


def _represent_string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else None
    if escape_invisible_characters(text) != text:
        style = '"'  # only there does an escape sequence differ from a literal backslash
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_MultilineYamlDumper.add_representer(str, _represent_string)


def format_request_text(request: InputRequest) -> str:
    if request.kind in ("question", "limit"):
        return redact_secrets(request.text)
    if is_pull_request(request):  # YAML would put a diff that has a tab on one line
        fields = {name: value for name, value in request.args.items() if name != "diff"}
        diff = escape_invisible_characters(redact_secrets(request.args["diff"]))
        return f"{_format_arguments(fields)}\n\n{diff}".rstrip("\n")
    return _format_arguments(request.final_args)


def render_request_body(request: InputRequest, users: UsersById | None = None) -> RequestBody:
    text = format_request_text(request)
    # A server's text is shown literally, so that it has no disguised links or mentions.
    if request.kind in ("question", "limit") and not request.is_form:
        return RequestBody(
            text, [payload.blocks for payload in render_markdown_messages(text, users)] or [[]]
        )
    return RequestBody(text, render_preformatted(text))


def render_request(
    request: InputRequest,
    thread: Thread,
    body_pages: list[list[Json]],
    approver_ids: Collection[str],
    task_url: str | None,
) -> list[MessagePayload]:
    """The last message has the buttons or the resolution. Only the conversation's copy has a `task_url`."""
    task_label = ""
    if thread.is_task:
        task_label = format_link(task_url, f"task {thread.id}") or f"task {thread.id}"
    if request.kind in connections.REQUEST_KINDS:
        return [connections.render_request(request, task_label)]
    title = format_request_title(request, thread)
    header = [build_section(f"{title} for <@{request.requester_id}>")]
    if request.text and request.kind == "approval":
        header.append(build_context(_format_excerpt(request.text)))
    if request.status == "open":
        hint = _format_reply_hint(request, thread, approver_ids, is_in_own_thread=task_url is None)
        context = build_context(f"Request {request.number}", task_label, hint)
        footer = [render_request_buttons(request), context]
    else:
        footer = [*render_argument_changes(request), build_context(_format_resolution(request), task_label)]
    is_for_others = request.status == "open" and request.approvers
    text = f"{title}: {_format_approvers(request, approver_ids)}" if is_for_others else title
    return _build_messages(text, header, body_pages, footer)


def render_approver_copy(request: InputRequest, body_pages: list[list[Json]]) -> list[MessagePayload]:
    """For an approver outside the request's channel: the call and who asked, and no other context."""
    title = _format_title(request, "The assistant")
    header = [build_section(f"{title} for <@{request.requester_id}>")]
    if request.status == "open":
        hint = "You are an approver, and are not in that conversation. Please use these buttons."
        footer = [render_request_buttons(request), build_context(hint)]
    else:
        resolution = _format_resolution(replace(request, reply=""))  # a reason is part of the conversation
        footer = [*render_argument_changes(request), build_context(resolution)]
    return _build_messages(title, header, body_pages, footer)


def _build_messages(
    text: str, header: list[Json], body_pages: list[list[Json]], footer: list[Json]
) -> list[MessagePayload]:
    pages = list(body_pages)
    pages[0] = [*header, *pages[0]]
    pages[-1] = [*pages[-1], *footer]
    return [MessagePayload(text, blocks) for blocks in pages]


def format_request_title(request: InputRequest, thread: Thread) -> str:
    is_subagent = thread.is_task and thread.tool_arguments is None
    return _format_title(request, f"*{escape_mrkdwn(thread.agent_name)}*" if is_subagent else "The assistant")


def _format_title(request: InputRequest, agent: str) -> str:
    tool = f"`{escape_mrkdwn(truncate_line(request.tool_name, 100))}`"
    return {
        "approval": f"✋ {agent} asks to run {tool}",
        "unknown": f"⚠️ {tool} was cut off, so its outcome is unknown. {agent} asks to run it again",
        "question": f"❓ {tool if request.is_form else agent} has a question",
        "limit": f"⏸️ {agent} reached a limit and asks to continue",
    }[request.kind]


def render_request_buttons(request: InputRequest) -> Json:
    action_ids: list[str] = [*list_allowed_decisions(request)]
    if request.kind in ("approval", "unknown"):
        action_ids.insert(action_ids.index("reject") + 1, "reject_with_reason")
    labels = _BUTTON_LABELS | ({"reject": "Decline"} if request.is_form else {})
    return build_actions(
        build_button(labels[action_id], action_id, request.id, _BUTTON_STYLES.get(action_id, ""))
        for action_id in action_ids
    )


def render_reminder(
    request: InputRequest, approver_ids: Collection[str], thread_url: str | None, now: float
) -> MessagePayload:
    name = f"Request {request.number}"
    approvers = _format_approvers(request, approver_ids)
    return build_text_message(
        f"{format_link(thread_url, name) or name} is still waiting for {approvers}. "
        f"It expires in {format_duration(request.next_timer_at - now)}."
    )


def _format_arguments(args: dict[str, Any]) -> str:
    if not args:
        return "(no arguments)"
    text = yaml.dump(args, Dumper=_MultilineYamlDumper, allow_unicode=True, sort_keys=False, width=1 << 30)
    return escape_invisible_characters(redact_secrets(text)).removesuffix("\n")


def _format_reply_hint(
    request: InputRequest, thread: Thread, approver_ids: Collection[str], *, is_in_own_thread: bool
) -> str:
    if request.is_form:
        field, *other_fields = list_form_fields(request.args_schema).values()
        if other_fields or not is_in_own_thread:
            return "Press Answer to fill in the form."
        return _format_excerpt(f"Reply here to answer. {field.describe_expected_input()}")
    if request.kind == "question":
        return "Reply here to answer." if is_in_own_thread else "Reply in the task's thread to answer."
    approvers = _format_approvers(request, approver_ids)
    if not approver_ids:
        return f"Only {approvers} may decide, and I find nobody in it who can. Ask whoever runs me."
    if is_direct_message(thread.channel_id) and request.requester_id not in approver_ids:
        return f"Only {approvers} may decide, and cannot see this DM, so I am sending them this call."
    subject = "You" if set(approver_ids) == {request.requester_id} else approvers
    return f"{subject} can also reply `approve`, or `reject: reason`."


def _format_approvers(request: InputRequest, approver_ids: Collection[str]) -> str:
    """A group's mention stands for its members."""
    return format_mentions(set(approver_ids).difference(request.group_member_ids).union(request.group_ids))


def _format_resolution(request: InputRequest) -> str:
    approver = f"<@{request.decided_by}>"
    if request.status == "approved":
        if request.is_auto_approved:
            return f"✅ Allowed for this task by {approver}"
        return f"✅ {'Edited and approved' if request.edited_args else 'Approved'} by {approver}"
    reply = f": {_format_excerpt(request.reply)}" if request.reply else ""
    return {
        "rejected": f"🚫 Rejected by {approver}{reply}",
        "answered": f"💬 Answered by {approver}{reply}",
        "expired": "⌛ Expired with no answer",
        "withdrawn": "↩️ Withdrawn, because the work was stopped or changed",
    }[request.status]


def _format_excerpt(text: str) -> str:
    return escape_mrkdwn(truncate_line(redact_secrets(text), 300))
