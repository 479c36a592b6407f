"""Adds the declared triggers on Slack events, and the events that wait to be processed."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "event_triggers",
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("definition", sa.Text, nullable=False),
    )
    op.create_table(
        "trigger_events",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("requires_member", sa.Boolean, nullable=False),
    )
