"""Adds the message that each upload and each request's reply came from."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("uploads", sa.Column("message_id", sa.Text, nullable=False, server_default=""))
    op.add_column("input_requests", sa.Column("reply_message_id", sa.Text, nullable=False, server_default=""))
    op.create_index("input_requests_by_reply", "input_requests", ["reply_message_id"])
