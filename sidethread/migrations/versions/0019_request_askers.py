"""Adds the people whose instructions led to each request."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("input_requests", sa.Column("asker_ids", sa.Text, nullable=False, server_default="[]"))
