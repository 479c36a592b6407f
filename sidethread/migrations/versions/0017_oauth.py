"""Adds OAuth clients, grants and sign-ins, and the askers that select a grant."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    for table_name in ("threads", "inbox_messages"):
        op.add_column(table_name, sa.Column("asker_ids", sa.Text, nullable=False, server_default="[]"))
    op.add_column("threads", sa.Column("askers_version", sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "oauth_clients",
        sa.Column("server_name", sa.Text, primary_key=True),
        sa.Column("ciphertext", sa.Text, nullable=False),
    )
    op.create_table(
        "oauth_grants",
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("server_name", sa.Text, primary_key=True),
        sa.Column("ciphertext", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("lease_id", sa.Text, nullable=False),
        sa.Column("lease_expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "oauth_sign_ins",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("ciphertext", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
