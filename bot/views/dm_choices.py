"""The replies to an unthreaded `stop` or `approve` in a DM. Each `urls` is by thread id."""

from collections.abc import Mapping, Sequence

from agents.api import InputRequest, Thread
from bot.slack.types import Json
from bot.text import MessagePayload, escape_mrkdwn, truncate_line
from bot.views.blocks import build_button, build_context, build_section, build_text_message, format_link
from bot.views.input_requests import format_request_text

NOTHING_TO_STOP = "I am not working on anything here."
_MAX_CHOICE_COUNT = 15

type _Urls = Mapping[str, str]


def render_stop_choices(threads: Sequence[Thread], urls: _Urls) -> MessagePayload:
    choices = [
        build_section(_describe_thread(thread, urls), build_button("Stop", "cancel", thread.id))
        for thread in threads[:_MAX_CHOICE_COUNT]
    ]
    return _render_choices("Which one should I stop?", choices, len(threads))


def render_request_choices(requests: Sequence[InputRequest], urls: _Urls) -> MessagePayload:
    """With no Approve button, because only the request itself shows exactly what will run."""
    choices = [build_section(_describe_request(request, urls)) for request in requests[:_MAX_CHOICE_COUNT]]
    return _render_choices("Which request do you mean? Open it, and decide there.", choices, len(requests))


def render_stopped(thread: Thread, urls: _Urls) -> MessagePayload:
    return build_text_message(f"Stopped. {_describe_thread(thread, urls)}")


def render_decided(request: InputRequest, urls: _Urls, *, is_approved: bool) -> MessagePayload:
    return build_text_message(
        f"{'Approved' if is_approved else 'Rejected'}. {_describe_request(request, urls)}"
    )


def _render_choices(question: str, choices: list[Json], total_count: int) -> MessagePayload:
    omitted_count = total_count - len(choices)
    footer = [build_context(f"And {omitted_count} more, in my Home tab.")] if omitted_count else []
    return MessagePayload(question, [build_section(question), *choices, *footer])


def _describe_thread(thread: Thread, urls: _Urls) -> str:
    label = f"Task {thread.id}" if thread.is_task else "My answer"
    return _format_item(label, urls.get(thread.id), thread.description)


def _describe_request(request: InputRequest, urls: _Urls) -> str:
    summary = f"{request.tool_name} {format_request_text(request)}"
    return _format_item(f"Request {request.number}", urls.get(request.conversation_id), summary)


def _format_item(label: str, url: str | None, summary: str) -> str:
    return f"{format_link(url, label) or label}: {escape_mrkdwn(truncate_line(summary, 100))}"
