"""Adds the private data that each request's call could send out, and each firing's due time."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column(
        "input_requests", sa.Column("disclosure_scope", sa.Text, nullable=False, server_default="[]")
    )
    op.add_column("firings", sa.Column("due_at", sa.Double))
