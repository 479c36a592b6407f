"""Adds `checkouts`."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "checkouts",
        sa.Column("thread_id", sa.Text, sa.ForeignKey("threads.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("repository_name", sa.Text, primary_key=True),
        sa.Column("base_commit", sa.Text, nullable=False),
        sa.Column("base_branch", sa.Text, nullable=False),
        sa.Column("branch", sa.Text, nullable=False),
        sa.Column("pushed_commits", sa.Text, nullable=False),
    )
