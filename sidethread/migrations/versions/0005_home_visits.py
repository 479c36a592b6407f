"""Adds `home_visits`."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "home_visits",
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("visited_at", sa.Double, nullable=False),
    )
