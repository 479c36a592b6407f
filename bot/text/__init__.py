"""Text conversion to and from Slack. Pure functions, each linear in the size of its input."""

from .escaping import escape_mrkdwn, sanitize_stream_text, truncate_line
from .mention_detection import find_addressed_ids
from .pagination import MAX_MESSAGE_COUNT, MessagePayload, render_markdown_messages
from .preformatted import escape_invisible_characters, render_preformatted
from .slack_syntax import MentionedUser, UsersById, find_markdown_user_ids, replace_control_sequences
from .slack_to_text import extract_plain_text, find_channel_ids, find_user_ids

__all__ = [
    "MAX_MESSAGE_COUNT",
    "MentionedUser",
    "MessagePayload",
    "UsersById",
    "escape_invisible_characters",
    "escape_mrkdwn",
    "extract_plain_text",
    "find_addressed_ids",
    "find_channel_ids",
    "find_markdown_user_ids",
    "find_user_ids",
    "render_markdown_messages",
    "render_preformatted",
    "replace_control_sequences",
    "sanitize_stream_text",
    "truncate_line",
]
