"""Moves each file's content into a blob of chunks, and gives files a kind."""

import sqlite3
from typing import cast

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_CHUNK_BYTES = 256 * 1024
_JOINED_FILES = "files JOIN new_files USING (conversation_id, path)"


def upgrade() -> None:
    _create_tables()
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    random_id = "lower(hex(randomblob(16)))" if is_sqlite else "CAST(gen_random_uuid() AS text)"
    op.execute(
        "INSERT INTO new_files (conversation_id, path, size_bytes, modified_at, kind, blob_id)"
        f" SELECT conversation_id, path, size_bytes, modified_at, 'file', {random_id} FROM files"
    )
    op.execute(
        "INSERT INTO blobs (id, conversation_id, expires_at)"
        " SELECT blob_id, conversation_id, 0 FROM new_files"
    )
    if is_sqlite:
        _copy_sqlite_chunks()
    else:
        _copy_postgres_chunks()
    op.drop_table("files")
    op.rename_table("new_files", "files")
    op.create_index("files_by_blob", "files", ["blob_id"])
    op.create_index("blobs_by_conversation", "blobs", ["conversation_id", "expires_at"])


def _create_tables() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column(
            "conversation_id", sa.Text, sa.ForeignKey("threads.id", name="blobs_thread", ondelete="SET NULL")
        ),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    blob_reference = sa.ForeignKey("blobs.id", name="blob_chunks_blob", ondelete="CASCADE")
    op.create_table(
        "blob_chunks",
        sa.Column("blob_id", sa.Text, blob_reference, primary_key=True),
        sa.Column("chunk_index", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    thread_reference = sa.ForeignKey("threads.id", name="files_thread", ondelete="CASCADE")
    op.create_table(
        "new_files",
        sa.Column("conversation_id", sa.Text, thread_reference, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("modified_at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("conversation_id", "path", name="files_by_path"),
    )


def _copy_sqlite_chunks() -> None:
    """Use incremental blob I/O, because `substr` would load the whole content for each chunk."""
    connection = cast(sqlite3.Connection, op.get_bind().connection.driver_connection)
    for row_id, blob_id in connection.execute(f"SELECT files.rowid, blob_id FROM {_JOINED_FILES}"):
        with connection.blobopen("files", "content", row_id, readonly=True) as content:
            for chunk_index, data in enumerate(iter(lambda: content.read(_CHUNK_BYTES), b"")):
                connection.execute("INSERT INTO blob_chunks VALUES (?, ?, ?)", (blob_id, chunk_index, data))


def _copy_postgres_chunks() -> None:
    """The server copies one file at a time. `||` and `OFFSET 0` make it decompress each only once."""
    op.execute(
        "INSERT INTO blob_chunks (blob_id, chunk_index, data)"
        f" SELECT blob_id, start / {_CHUNK_BYTES}, substring(content FROM start + 1 FOR {_CHUNK_BYTES})"
        f" FROM (SELECT blob_id, content || CAST('' AS bytea) AS content FROM {_JOINED_FILES} OFFSET 0)"
        f" AS file, generate_series(0, octet_length(content) - 1, {_CHUNK_BYTES}) AS start"
    )
