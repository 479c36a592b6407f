"""The messages about work that a schedule or trigger started."""

from agents.api import Firing, Origin, OriginKind, Thread
from bot.slack.types import Json, is_direct_message
from bot.text import MessagePayload, escape_mrkdwn, truncate_line
from bot.views.blocks import build_context, build_section, build_text_message


def render_root_message(
    conversation: Thread, origin: Origin, answer: MessagePayload | None
) -> MessagePayload:
    """The message that opens the Slack thread of `conversation`: its `answer`, or else what it is doing."""
    if answer:
        return MessagePayload(answer.text, [*answer.blocks, _render_origin(origin)])
    text = escape_mrkdwn(truncate_line(conversation.description, 200))
    return MessagePayload(text, [build_section(text), _render_origin(origin)])


def render_denial(firing: Firing, channel_id: str, reason: str) -> MessagePayload:
    channel = "our DM" if is_direct_message(channel_id) else f"<#{channel_id}>"
    name = _format_name(firing.kind, firing.name)
    text = f"I did not run your {name} in {channel}. {escape_mrkdwn(reason)}"
    if firing.kind == "schedule":  # a one-time schedule is gone afterwards
        text += f"\nIt was: {escape_mrkdwn(truncate_line(firing.prompt, 400))}"
    return build_text_message(text)


def _render_origin(origin: Origin) -> Json:
    source = origin.name and f"From the {_format_name(origin.kind, origin.name)}"
    return build_context(source, "Reply in the thread to go on.")


def _format_name(kind: OriginKind, name: str) -> str:
    return f"{'schedule' if kind == 'schedule' else 'trigger'} `{name}`"
