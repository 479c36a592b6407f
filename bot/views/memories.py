"""The messages that show a new or erased memory. People know it as a note."""

from agents.api import Memory
from bot.slack.types import Json
from bot.text import MessagePayload, escape_mrkdwn, render_preformatted, truncate_line
from bot.views.blocks import build_actions, build_button, build_context, build_section

_SAVED_TITLE = "📝 I saved a note for later conversations here."
_ERASED_TITLE = "📝 I erased this note."


def render_new_memory(memory: Memory, untrusted_source: str) -> MessagePayload:
    """`untrusted_source` names the text of others that the model had read, if any."""
    source = f"Source: <@{memory.author_id}>'s messages in this thread"
    if untrusted_source:
        source += f", or {escape_mrkdwn(truncate_line(untrusted_source, 200))}"
    blocks = [
        build_section(_SAVED_TITLE),
        *render_preformatted(memory.text)[0],
        build_actions([build_button("Undo", "undo_memory", f"{memory.channel_id} {memory.id}")]),
        build_context(f"Note {memory.id}", source),
    ]
    return MessagePayload(_SAVED_TITLE, blocks)


def render_erased_memory(text: str) -> MessagePayload:
    return MessagePayload(_ERASED_TITLE, [build_context(_ERASED_TITLE), *render_preformatted(text)[0]])


def render_undone_memory(message_blocks: list[Json], user_id: str) -> MessagePayload:
    """Keep the note's text from `message_blocks`: Slack refuses an edit that removes all rich text."""
    title = f"📝 I saved this note, and <@{user_id}> undid that."
    text_blocks = [block for block in message_blocks if block["type"] == "rich_text"]
    return MessagePayload(title, [build_context(title), *text_blocks])
