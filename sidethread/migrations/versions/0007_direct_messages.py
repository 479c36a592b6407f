"""Adds `direct_messages`."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "direct_messages",
        sa.Column("channel_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("thread_id", sa.Text, sa.ForeignKey("threads.id", ondelete="CASCADE"), nullable=False),
        sa.Column("sent_at", sa.Double, nullable=False),
        sa.Column("author_label", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.create_index("direct_messages_by_thread", "direct_messages", ["thread_id"])
    op.create_index("direct_messages_by_time", "direct_messages", ["channel_id", "sent_at"])
