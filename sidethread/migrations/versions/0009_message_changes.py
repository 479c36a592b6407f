"""Adds the version of each inbound message, and the messages that each transcript quotes."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("inbound_events", sa.Column("version", sa.Double, nullable=False, server_default="0"))
    op.add_column("inbox_messages", sa.Column("entry_ids", sa.Text, nullable=False, server_default="[]"))
