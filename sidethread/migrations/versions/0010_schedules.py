"""Adds schedules, firings, waits and each thread's origin."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("threads", sa.Column("origin", sa.Text))
    op.create_table(
        "firings",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("conversation_id", sa.Text, _reference_thread("firings"), nullable=False),
        *_build_columns(sa.Text(), "kind name owner_id prompt editor_id footnote status detail"),
        *_build_columns(sa.Boolean(), "notifies_owner has_answer"),
        *_build_columns(sa.Double(), "created_at dollars budget_dollars"),
    )
    op.create_index("firings_by_conversation", "firings", ["conversation_id", "status"])
    op.create_index("firings_by_name", "firings", ["name", "created_at"])
    op.create_table(
        "schedules",
        sa.Column("id", sa.Text, primary_key=True),
        *_build_columns(sa.Text(), "channel_id owner_id task cron timezone conversation_id editor_id"),
        *_build_columns(sa.Text(), "exposure known_urls last_report"),
        *_build_columns(sa.Double(), "created_at last_dollars"),
        *_build_columns(sa.Boolean(), "is_paused is_running"),
        sa.Column("failure_count", sa.Integer, nullable=False),
        sa.Column("next_run_at", sa.Double),
        sa.Column("last_run_at", sa.Double),
        sa.Column("last_status", sa.Text),
    )
    op.create_index("schedules_by_channel", "schedules", ["channel_id"])
    op.create_index("schedules_by_owner", "schedules", ["owner_id"])
    _create_partial_index("schedules_active", "schedules", "next_run_at", "NOT is_paused")
    op.create_table(
        "waits",
        sa.Column("thread_id", sa.Text, _reference_thread("waits"), primary_key=True),
        sa.Column("call_key", sa.Text, primary_key=True),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("is_active", sa.Boolean, nullable=False),
    )
    _create_partial_index("waits_active", "waits", "due_at", "is_active")


def _build_columns[T](column_type: sa.types.TypeEngine[T], names: str) -> list[sa.Column[T]]:
    return [sa.Column(name, column_type, nullable=False) for name in names.split()]


def _reference_thread(table_name: str) -> sa.ForeignKey:
    return sa.ForeignKey("threads.id", name=f"{table_name}_thread", ondelete="CASCADE")


def _create_partial_index(name: str, table_name: str, column_name: str, where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table_name, [column_name], sqlite_where=condition, postgresql_where=condition)
