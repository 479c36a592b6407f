"""Adds `steps`, and the index that `sidethread audit` reads by."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "steps",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("thread_id", sa.Text, sa.ForeignKey("threads.id", ondelete="CASCADE"), nullable=False),
        *_build_columns(sa.Text(), "channel_id kind name agent_name user_id private_user_id status"),
        *_build_columns(sa.Double(), "started_at duration_seconds cost_usd"),
        *_build_columns(sa.BigInteger(), "input_tokens output_tokens"),
        *_build_columns(sa.Text(), "arguments result traceback"),
    )
    op.create_index("steps_by_thread", "steps", ["thread_id", "started_at"])
    op.create_index(
        "steps_usage",
        "steps",
        ["user_id", "started_at", "channel_id", "agent_name", "input_tokens", "output_tokens", "cost_usd"],
        sqlite_where=sa.text("input_tokens > 0"),
        postgresql_where=sa.text("input_tokens > 0"),
    )
    op.create_index("input_requests_by_time", "input_requests", ["created_at", "id"])


def _build_columns[T](column_type: sa.types.TypeEngine[T], names: str) -> list[sa.Column[T]]:
    return [sa.Column(name, column_type, nullable=False) for name in names.split()]
