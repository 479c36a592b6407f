"""The agents' tables. `agents.core.entities` explains the columns."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)
from sqlalchemy.schema import SchemaItem

from agents.db.column_types import ExposureJson, JsonText, OriginJson, SanitizedText, Serial, UsageJson

metadata = MetaData()


def define_table(name: str, *items: SchemaItem) -> Table:
    """Define another package's table in the shared schema."""
    return Table(name, metadata, *items)


def build_partial_index(name: str, *column_names: str, where: str) -> Index:
    """Index only the few active rows, so that finished work slows no query.

    SQLite uses such an index only for a query that repeats `where` literally, with no bound parameter.
    """
    return Index(name, *column_names, sqlite_where=text(where), postgresql_where=text(where))


def reference_thread() -> ForeignKey:
    """Retention deletes threads, and relies on the cascade for all their other rows."""
    return ForeignKey("threads.id", ondelete="CASCADE")


threads = Table(
    "threads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation_id", Text, nullable=False),
    Column("channel_id", Text, nullable=False),
    Column("requester_id", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("checked_at", Double),
    Column("agent_name", Text, nullable=False),
    Column("description", SanitizedText, nullable=False),
    Column("parent_tool_call_id", SanitizedText, nullable=False),
    Column("update_strategy", Text, nullable=False),
    Column("notify_parent", Boolean, nullable=False),
    Column("tool_arguments", JsonText),
    Column("remote_run_state", JsonText),
    Column("status", Text, nullable=False),
    Column("ended_at", Double),
    Column("is_ready", Boolean, nullable=False),
    Column("worker_id", Text),
    Column("epoch", Integer, nullable=False),
    Column("resume_state", Text, nullable=False),
    Column("crash_count", Integer, nullable=False),
    Column("completion_count", Integer, nullable=False),
    Column("save_sequence", Integer, nullable=False),
    Column("progress_text", SanitizedText, nullable=False),
    Column("total_usage", UsageJson, nullable=False),
    Column("budget_usage", UsageJson, nullable=False),
    Column("daily_limit_waived", Boolean, nullable=False),
    Column("wake_count", Integer, nullable=False),
    Column("auto_approved_tools", JsonText, nullable=False),
    Column("exposure", ExposureJson, nullable=False),
    Column("origin", OriginJson),
    Column("asker_ids", JsonText, nullable=False, server_default="[]"),
    Column("askers_version", Integer, nullable=False, server_default="0"),
    Index("threads_by_conversation", "conversation_id", "ended_at"),
    Index("threads_by_end", "ended_at"),
    build_partial_index("tasks_by_channel", "channel_id", "ended_at", where="id != conversation_id"),
    build_partial_index("tasks_by_requester", "requester_id", "ended_at", where="id != conversation_id"),
    build_partial_index("threads_ready", "updated_at", where="is_ready"),
    build_partial_index("threads_by_worker", "worker_id", where="worker_id IS NOT NULL"),
)

inbox_messages = Table(
    "inbox_messages",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("id", SanitizedText, nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", SanitizedText, nullable=False),
    Column("sent_at", Double, nullable=False),
    Column("author_id", Text, nullable=False),
    Column("tag_attributes", JsonText, nullable=False),
    Column("triggers_run", Boolean, nullable=False),
    Column("is_deferred", Boolean, nullable=False),
    Column("is_unread", Boolean, nullable=False),
    Column("entry_ids", JsonText, nullable=False, server_default="[]"),
    Column("asker_ids", JsonText, nullable=False, server_default="[]"),
    Index("inbox_messages_by_id", "thread_id", "id", unique=True),
    build_partial_index("inbox_messages_unread", "thread_id", "sent_at", "seq", where="is_unread"),
)

task_results = Table(
    "task_results",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("completion_number", Integer, nullable=False),
    Column("text", SanitizedText, nullable=False),
    Index("task_results_by_thread", "thread_id", "completion_number"),
)

input_requests = Table(
    "input_requests",
    metadata,
    Column("id", Text, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("conversation_id", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("requester_id", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("idempotency_key", SanitizedText, nullable=False),
    Column("text", SanitizedText, nullable=False),
    Column("tool_name", SanitizedText, nullable=False),
    Column("args", JsonText, nullable=False),
    Column("args_schema", JsonText),
    Column("allowed_decisions", JsonText, nullable=False),
    Column("interrupt_id", SanitizedText, nullable=False),
    Column("is_batched", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("next_timer_at", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("reply", SanitizedText, nullable=False),
    Column("reply_message_id", SanitizedText, nullable=False, server_default=""),
    Column("edited_args", JsonText),
    Column("decided_by", Text, nullable=False),
    Column("decided_at", Double),
    Column("is_auto_approved", Boolean, nullable=False),
    Column("reminder_sent", Boolean, nullable=False),
    Column("call_started", Boolean, nullable=False),
    Column("approvers", JsonText, nullable=False, server_default="[]"),
    Column("allow_self_approval", Boolean, nullable=False, server_default="1"),
    Column("disclosure_scope", JsonText, nullable=False, server_default="[]"),
    Column("group_member_ids", JsonText, nullable=False, server_default="[]"),
    Column("asker_ids", JsonText, nullable=False, server_default="[]"),
    Index("input_requests_by_conversation", "conversation_id", "number", unique=True),
    Index("input_requests_by_reply", "reply_message_id"),
    Index("input_requests_by_time", "created_at", "id"),
    Index("input_requests_by_thread", "thread_id", "status"),
    build_partial_index("input_requests_open", "next_timer_at", where="status = 'open'"),
)

outbox_events = Table(
    "outbox_events",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", SanitizedText, nullable=False),
    Column("subject_id", SanitizedText, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("outbox_events_by_thread", "thread_id", "seq"),
    sqlite_autoincrement=True,
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("seq", Serial, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("namespace", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("encoding", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("checkpoints_by_thread", "thread_id", "namespace", "channel"),
)

files = Table(
    "files",
    metadata,
    Column("conversation_id", Text, reference_thread(), primary_key=True),
    Column("path", SanitizedText, primary_key=True),
    Column("size_bytes", BigInteger, nullable=False),
    Column("modified_at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("blob_id", Text, nullable=False),
    Index("files_by_blob", "blob_id"),
)

blobs = Table(
    "blobs",
    metadata,
    Column("id", Text, primary_key=True),
    # No cascade: deleting a conversation's chunks in one transaction would hold the write lock for seconds.
    Column("conversation_id", Text, ForeignKey("threads.id", ondelete="SET NULL")),
    Column("expires_at", Double, nullable=False),
    Column("source_id", Text),  # the blob that this one is a conversion of
    Index("blobs_by_conversation", "conversation_id", "expires_at"),
)

blob_chunks = Table(
    "blob_chunks",
    metadata,
    Column("blob_id", Text, ForeignKey("blobs.id", ondelete="CASCADE"), primary_key=True),
    Column("chunk_index", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

file_owners = Table(
    "file_owners",
    metadata,
    Column("thread_id", Text, reference_thread(), primary_key=True),
    Column("path", SanitizedText, primary_key=True),
    Column("modified_at", Double, primary_key=True),
)

uploads = Table(
    "uploads",
    metadata,
    Column("conversation_id", Text, reference_thread(), primary_key=True),
    Column("blob_id", Text, primary_key=True),
    Column("message_id", Text, nullable=False, server_default=""),
)

checkouts = Table(
    "checkouts",
    metadata,
    Column("thread_id", Text, reference_thread(), primary_key=True),
    Column("repository_name", Text, primary_key=True),
    Column("base_commit", Text, nullable=False),
    Column("base_branch", SanitizedText, nullable=False),
    Column("branch", Text, nullable=False),
    Column("pushed_commits", JsonText, nullable=False),
)

known_urls = Table(
    "known_urls",
    metadata,
    Column("conversation_id", Text, reference_thread(), primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("origin", Text, nullable=False),
)

memories = Table(
    "memories",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("channel_id", Text, nullable=False),
    Column("text", SanitizedText, nullable=False),
    Column("author_id", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("memories_by_channel", "channel_id"),
    sqlite_autoincrement=True,
)

daily_costs = Table(
    "daily_costs",
    metadata,
    Column("epoch_day", Integer, primary_key=True),
    Column("cost_usd", Double, nullable=False),
)

# One row. `sidethread.restore_detection` explains the fingerprint.
database_identity = Table(
    "database_identity",
    metadata,
    Column("fingerprint", Text, nullable=False),
    Column("restored_at", Double, nullable=False),
)
