"""The App Home tab."""

from collections.abc import Mapping, Sequence

from agents.api import InputRequest, Thread, redact_secrets
from bot.slack.types import Json, is_direct_message
from bot.text import escape_mrkdwn, render_preformatted, truncate_line
from bot.views import connections
from bot.views.blocks import DIVIDER, build_context, build_header, build_section, format_link
from bot.views.input_requests import format_request_text, format_request_title, render_request_buttons
from bot.views.tasks import render_task_row

MAX_REQUEST_COUNT = 10
MAX_UNFINISHED_TASK_COUNT = 25
MAX_FINISHED_TASK_COUNT = 10
_MAX_REQUEST_LENGTH = 1500
_MAX_BLOCK_COUNT = 100  # Slack refuses a view with more

_INTRODUCTION = """\
Mention me in a channel, or send me a message. I answer what is quick myself, and hand long work to \
subagents while we keep talking.
• Each task gets a card with its own thread. Reply there to steer it, or say `stop`.
• When a task needs your approval, I ask in the thread where you asked me.
• When it is done, I report back there."""


def render_home(sections: Sequence[Json], notice: str) -> Json:
    """`sections` has the blocks of all the sections."""
    blocks = [build_section(f"⚠️ {notice}"), *sections] if notice else [*sections]
    if blocks:
        blocks.append(DIVIDER)
    blocks += [build_header("How I work"), build_section(_INTRODUCTION)]
    return {"type": "home", "blocks": blocks[:_MAX_BLOCK_COUNT]}


def render_home_error(text: str) -> Json:
    return {"type": "home", "blocks": [build_section(text)]}


def render_requests(
    open_requests: Sequence[tuple[InputRequest, Thread]], thread_urls: Mapping[str, str]
) -> list[Json]:
    blocks = []
    for request, thread in open_requests[:MAX_REQUEST_COUNT]:
        blocks += _render_request(request, thread, thread_urls.get(thread.conversation_id))
    return _render_section("Waiting for you", blocks, len(open_requests) - MAX_REQUEST_COUNT)


def render_unfinished_tasks(tasks: Sequence[Thread], thread_urls: Mapping[str, str]) -> list[Json]:
    rows = [render_task_row(task, thread_urls.get(task.id)) for task in tasks[:MAX_UNFINISHED_TASK_COUNT]]
    return _render_section("In progress", rows, len(tasks) - MAX_UNFINISHED_TASK_COUNT)


def render_finished_tasks(tasks: Sequence[Thread], thread_urls: Mapping[str, str]) -> list[Json]:
    return _render_section("Finished", [render_task_row(task, thread_urls.get(task.id)) for task in tasks])


def _render_section(heading: str, blocks: list[Json], omitted_count: int = 0) -> list[Json]:
    """An empty section has no heading."""
    footer = [build_context(f"And {omitted_count} more.")] if omitted_count > 0 else []
    return [build_header(heading), *blocks, *footer] if blocks else []


def _render_request(request: InputRequest, thread: Thread, thread_url: str | None) -> list[Json]:
    """Return at most three blocks."""
    origin = _format_request_origin(request, thread, thread_url)
    if request.kind in connections.REQUEST_KINDS:
        title = build_section(f"{connections.format_request_title(request)}\n{origin}")
        return [title, connections.render_request_buttons(request)]
    heading = f"{format_request_title(request, thread)} for <@{request.requester_id}>\n{origin}"
    text = request.text if request.kind in ("question", "limit") else repr(request.args)
    if len(text) > _MAX_REQUEST_LENGTH:
        # No buttons: a user must not approve a request without seeing all of it.
        hint = build_context("This is too long to show here. Read and answer it in its thread.")
        return [build_section(heading), hint]
    if request.kind == "approval" and request.text:
        heading += f"\n{escape_mrkdwn(truncate_line(redact_secrets(request.text), 300))}"
    body = render_preformatted(format_request_text(request))[0]
    return [build_section(heading), *body, render_request_buttons(request)]


def _format_request_origin(request: InputRequest, thread: Thread, thread_url: str | None) -> str:
    name = f"Request {request.number}"
    # Slack has no mention for a DM.
    channel = "our DM" if is_direct_message(thread.channel_id) else f"<#{thread.channel_id}>"
    origin = f"{format_link(thread_url, name) or name} in {channel}"
    if not thread.is_task:
        return origin
    return f"{origin} · task `{thread.id}` · {escape_mrkdwn(truncate_line(thread.description, 100))}"
