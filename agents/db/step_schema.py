"""The table of model calls and tool calls. `agents.core.steps` explains the columns."""

from sqlalchemy import BigInteger, Column, Double, Index, Text

from agents.db.column_types import SanitizedText, Serial
from agents.db.schema import build_partial_index, define_table, reference_thread

HAS_TOKENS = "input_tokens > 0"

steps = define_table(
    "steps",
    Column("seq", Serial, primary_key=True),
    Column("thread_id", Text, reference_thread(), nullable=False),
    Column("channel_id", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", SanitizedText, nullable=False),
    Column("agent_name", SanitizedText, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("private_user_id", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("duration_seconds", Double, nullable=False),
    Column("status", Text, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double, nullable=False),
    Column("arguments", SanitizedText, nullable=False),
    Column("result", SanitizedText, nullable=False),
    Column("traceback", SanitizedText, nullable=False),
    Index("steps_by_thread", "thread_id", "started_at"),
    # It covers every usage query, so that none reads the texts.
    build_partial_index(
        "steps_usage",
        *("user_id", "started_at", "channel_id", "agent_name", "input_tokens", "output_tokens", "cost_usd"),
        where=HAS_TOKENS,
    ),
)
