"""Adds the approvers of each request."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for column in (
        sa.Column("approvers", sa.Text, nullable=False, server_default="[]"),
        sa.Column("allow_self_approval", sa.Boolean, nullable=False, server_default="1"),
        sa.Column("group_member_ids", sa.Text, nullable=False, server_default="[]"),
    ):
        op.add_column("input_requests", column)
