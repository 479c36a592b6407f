"""Shares the allow lists and the rate limit of Slack reads, and links a conversion to its source."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "allow_lists",
        sa.Column("user_ids", sa.Text, nullable=False),
        sa.Column("channel_ids", sa.Text, nullable=False),
    )
    op.create_table(
        "history_calls",
        sa.Column("method", sa.Text, nullable=False),
        sa.Column("called_at", sa.Double, nullable=False),
    )
    op.add_column("blobs", sa.Column("source_id", sa.Text))
