"""The bot's tables."""

from sqlalchemy import Boolean, Column, Double, Index, Text

from agents.api import JsonText, SanitizedText, build_partial_index, define_table, reference_thread

# The Slack thread of each conversation and task. `SlackThread` explains the columns.
slack_threads = define_table(
    "slack_threads",
    Column("thread_id", Text, reference_thread(), primary_key=True),
    Column("channel_id", Text, nullable=False),
    Column("thread_ts", Text, nullable=False),
    Column("creator_id", Text, nullable=False),
    Column("backfill_from_ts", Text, nullable=False),
    Column("has_multiple_participants", Boolean, nullable=False),
    Column("is_root_deleted", Boolean, nullable=False),
    Index("slack_threads_by_root", "channel_id", "thread_ts", unique=True),
)

# Each acked message, for deduplication. Its payload is kept until it has been processed.
inbound_events = define_table(
    "inbound_events",
    Column("channel_id", Text, primary_key=True),
    Column("ts", Text, primary_key=True),
    Column("thread_ts", Text, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("pending_payload", JsonText),
    Column("version", Double, nullable=False, server_default="0"),  # the time of its latest edit
    build_partial_index(
        "inbound_events_pending", "channel_id", "thread_ts", "ts", where="pending_payload IS NOT NULL"
    ),
    Index("inbound_events_by_age", "received_at"),
)

# Each acked message or reaction that matches a trigger, until it has been processed. See `TriggerEvent`.
trigger_events = define_table(
    "trigger_events",
    Column("id", Text, primary_key=True),
    Column("spec", JsonText, nullable=False),
    Column("event", JsonText, nullable=False),
    Column("requires_member", Boolean, nullable=False),
)

# The recent exchange in each DM, as context for its next conversation. `DirectMessage` explains the columns.
direct_messages = define_table(
    "direct_messages",
    Column("channel_id", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("sent_at", Double, nullable=False),
    Column("author_label", SanitizedText, nullable=False),
    Column("text", SanitizedText, nullable=False),
    Index("direct_messages_by_thread", "thread_id"),
    Index("direct_messages_by_time", "channel_id", "sent_at"),
)

# The messages that are edited later: task summaries and input requests.
sent_messages = define_table(
    "sent_messages",
    Column("idempotency_key", Text, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("channel_id", Text, nullable=False),
    Column("ts", Text, nullable=False),
    Index("sent_messages_by_thread", "thread_id"),
)

# The conversations in which a partial answer may be streaming.
open_streams = define_table(
    "open_streams",
    Column("thread_id", Text, reference_thread(), primary_key=True),
)

# The conversations whose agent status in Slack may be other than idle.
agent_statuses = define_table(
    "agent_statuses",
    Column("thread_id", Text, reference_thread(), primary_key=True),
)

# Slack's id for each uploaded file, stored before the file is shared.
file_uploads = define_table(
    "file_uploads",
    Column("idempotency_key", Text, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("file_id", Text, nullable=False),
    Index("file_uploads_by_thread", "thread_id"),
)

# The notices that must not be repeated. An access denial belongs to no thread.
one_time_notices = define_table(
    "one_time_notices",
    Column("idempotency_key", Text, primary_key=True),
    Column("thread_id", Text, reference_thread()),
    Index("one_time_notices_by_thread", "thread_id"),
)

# When each user last opened App Home or clicked in it.
home_visits = define_table(
    "home_visits",
    Column("user_id", Text, primary_key=True),
    Column("visited_at", Double, nullable=False),
)

# The latest token with which the bot can search as each user in a conversation. See `ActionTokenCipher`.
action_tokens = define_table(
    "action_tokens",
    Column("thread_id", Text, reference_thread(), primary_key=True),
    Column("user_id", Text, primary_key=True),
    Column("encrypted_token", Text, nullable=False),
)

# One row, from the Slack process that started last.
allow_lists = define_table(
    "allow_lists",
    Column("user_ids", JsonText, nullable=False),
    Column("channel_ids", JsonText, nullable=False),
)

# The Slack tools' calls in the last minute.
history_calls = define_table(
    "history_calls",
    Column("method", Text, nullable=False),
    Column("called_at", Double, nullable=False),
)
