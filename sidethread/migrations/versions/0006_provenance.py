"""Adds what each thread has read, the URLs that need no approval, and the owners of files."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

# What an existing thread has read is not on record, so assume that it has read everything within its reach.
_UNTRUSTED_SOURCE = "earlier text in this thread"
_EXPOSURE_WITHOUT_FILES = json.dumps([[], _UNTRUSTED_SOURCE, []])
_EXPOSURE_WITH_FILES = json.dumps([["this conversation's files"], _UNTRUSTED_SOURCE, []])


def upgrade() -> None:
    op.add_column(
        "threads", sa.Column("exposure", sa.Text, nullable=False, server_default=_EXPOSURE_WITHOUT_FILES)
    )
    op.execute(
        sa.text(
            "UPDATE threads SET exposure = :exposure"
            " WHERE conversation_id IN (SELECT conversation_id FROM files)"
        ).bindparams(exposure=_EXPOSURE_WITH_FILES)
    )
    op.create_table(
        "file_owners",
        _build_thread_column("file_owners", "thread_id"),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("modified_at", sa.Double, primary_key=True),
    )
    op.create_table(
        "known_urls",
        _build_thread_column("known_urls", "conversation_id"),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("origin", sa.Text, nullable=False),
    )


def _build_thread_column(table_name: str, column_name: str) -> sa.Column[str]:
    reference = sa.ForeignKey("threads.id", name=f"{table_name}_thread", ondelete="CASCADE")
    return sa.Column(column_name, sa.Text, reference, primary_key=True)
