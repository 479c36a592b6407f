"""Adds the table that reveals a restored copy."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "database_identity",
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("restored_at", sa.Double, nullable=False),
    )
