"""The tables of work that starts by itself. `agents.core.trigger_entities` explains the columns."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Text

from agents.db.column_types import ExposureJson, JsonText, SanitizedText
from agents.db.schema import build_partial_index, define_table, reference_thread

firings = define_table(
    "firings",
    Column("id", SanitizedText, primary_key=True),
    Column("conversation_id", Text, reference_thread(), nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("owner_id", Text, nullable=False),
    Column("prompt", SanitizedText, nullable=False),
    Column("editor_id", Text, nullable=False),
    Column("notifies_owner", Boolean, nullable=False),
    Column("footnote", Text, nullable=False),
    Column("due_at", Double),
    Column("created_at", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("detail", SanitizedText, nullable=False),
    Column("has_answer", Boolean, nullable=False),
    Column("dollars", Double, nullable=False),
    Column("budget_dollars", Double, nullable=False),
    Index("firings_by_conversation", "conversation_id", "status"),
    Index("firings_by_name", "name", "created_at"),
)

# It references no thread, because a schedule outlives the retention of its conversation.
schedules = define_table(
    "schedules",
    Column("id", Text, primary_key=True),
    Column("channel_id", Text, nullable=False),
    Column("owner_id", Text, nullable=False),
    Column("task", SanitizedText, nullable=False),
    Column("cron", Text, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("next_run_at", Double),
    Column("created_at", Double, nullable=False),
    Column("conversation_id", Text, nullable=False),
    Column("is_paused", Boolean, nullable=False),
    Column("is_running", Boolean, nullable=False),
    Column("editor_id", Text, nullable=False),
    Column("exposure", ExposureJson, nullable=False),
    Column("known_urls", JsonText, nullable=False),
    Column("last_run_at", Double),
    Column("last_status", Text),
    Column("last_dollars", Double, nullable=False),
    Column("last_report", SanitizedText, nullable=False),
    Column("failure_count", Integer, nullable=False),
    Index("schedules_by_channel", "channel_id"),
    Index("schedules_by_owner", "owner_id"),
    build_partial_index("schedules_active", "next_run_at", where="NOT is_paused"),
)

# Each call of the `wait` tool. An elapsed row stays, so that a repeated call returns at once.
waits = define_table(
    "waits",
    Column("thread_id", Text, reference_thread(), primary_key=True),
    Column("call_key", SanitizedText, primary_key=True),
    Column("due_at", Double, nullable=False),
    Column("is_active", Boolean, nullable=False),
    build_partial_index("waits_active", "due_at", where="is_active"),
)

# The declared message and reaction triggers, as the last worker to start loaded them.
event_triggers = define_table(
    "event_triggers",
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("definition", JsonText, nullable=False),
)
