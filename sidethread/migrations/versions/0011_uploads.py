"""Records which files people uploaded."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    reference = sa.ForeignKey("threads.id", name="uploads_thread", ondelete="CASCADE")
    op.create_table(
        "uploads",
        sa.Column("conversation_id", sa.Text, reference, primary_key=True),
        sa.Column("blob_id", sa.Text, primary_key=True),
    )
    # The origin of an existing file is not on record, so assume that a person uploaded it.
    op.execute(
        "INSERT INTO uploads SELECT DISTINCT conversation_id, blob_id FROM files"
        " WHERE substr(path, 1, 11) = '/workspace/'"
    )
