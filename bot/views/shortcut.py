"""The form of the message shortcut, and the post that shows its question."""

from bot.manifest import SHORTCUT_ID
from bot.slack.types import Json
from bot.text import MessagePayload, escape_mrkdwn, truncate_line
from bot.views.blocks import DIVIDER, build_context, build_plain_text, build_section, format_link

QUESTION_BLOCK_ID = "question"
_MAX_BLOCK_LENGTH = 3_000
_MAX_QUOTE_LENGTH = 45_000  # above Slack's limit for a message
_QUOTE_BLOCK_PREFIX = "quote:"


def render_shortcut_modal(message_text: str, metadata: str, *, is_in_thread: bool) -> Json:
    """The form carries `message_text` to its submission, because the bot may be unable to fetch it."""
    text = message_text[:_MAX_QUOTE_LENGTH]
    chunks = [text[start : start + _MAX_BLOCK_LENGTH] for start in range(0, len(text), _MAX_BLOCK_LENGTH)]
    quote_blocks = [
        {"type": "section", "block_id": f"{_QUOTE_BLOCK_PREFIX}{index}", "text": build_plain_text(chunk)}
        for index, chunk in enumerate(chunks)
        if chunk.strip()
    ]
    question = {
        "type": "input",
        "block_id": QUESTION_BLOCK_ID,
        "label": build_plain_text("What do you want to know or have done?"),
        "element": {"type": "plain_text_input", "action_id": "text", "multiline": True, "max_length": 3000},
    }
    destination = "the message's thread, where others can see it" if is_in_thread else "our direct message"
    return {
        "type": "modal",
        "callback_id": SHORTCUT_ID,
        "private_metadata": metadata,
        "title": build_plain_text("Ask about this message"),
        "submit": build_plain_text("Ask"),
        "close": build_plain_text("Cancel"),
        "blocks": [question, build_context(f"I will answer in {destination}."), DIVIDER, *quote_blocks],
    }


def extract_message_text(view: Json) -> str:
    blocks = [block for block in view["blocks"] if block.get("block_id", "").startswith(_QUOTE_BLOCK_PREFIX)]
    return "".join(block["text"]["text"] for block in blocks)


def render_question(user_id: str, question: str, message_url: str) -> MessagePayload:
    title = f"<@{user_id}> asked about {format_link(message_url, 'this message')}"
    return MessagePayload(title, [build_section(f"{title}: {escape_mrkdwn(truncate_line(question, 500))}")])
