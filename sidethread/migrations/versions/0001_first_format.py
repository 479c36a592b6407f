"""The first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    op.create_table(
        "threads",
        *_required(sa.Text, "id conversation scope requester status agent strategy"),
        *_required(sa.Text, "cursor description origin step usage spent allowed"),
        *_required(sa.Double, "created_at updated_at"),
        *_optional(sa.Double, "checked_at ended_at"),
        *_required(sa.Boolean, "notify due past_daily_limit"),
        *_required(sa.Integer, "epoch saves crashes endings wakes"),
        *_optional(sa.Text, "call remote worker"),
        sa.PrimaryKeyConstraint("id"),
    )
    _partial_index("tasks_by_requester", "threads", ["requester", "ended_at"], "id != conversation")
    _partial_index("tasks_by_scope", "threads", ["scope", "ended_at"], "id != conversation")
    op.create_index("threads_by_conversation", "threads", ["conversation", "ended_at"])
    op.create_index("threads_by_end", "threads", ["ended_at"])
    _partial_index("threads_by_worker", "threads", ["worker"], "worker IS NOT NULL")
    _partial_index("threads_due", "threads", ["updated_at"], "due")
    op.create_table(
        "inbox",
        *_required(SERIAL, "seq"),
        *_required(sa.Text, "thread kind author id text labels"),
        *_required(sa.Double, "sent_at"),
        *_required(sa.Boolean, "acts queued unread"),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("inbox_by_id", "inbox", ["thread", "id"], unique=True)
    _partial_index("inbox_unread", "inbox", ["thread", "sent_at", "seq"], "unread")
    op.create_table(
        "answers",
        *_required(SERIAL, "seq"),
        *_required(sa.Text, "thread text"),
        *_required(sa.Integer, "ending"),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("answers_by_thread", "answers", ["thread", "ending"])
    op.create_table(
        "requests",
        *_required(sa.Text, "id thread conversation requester kind status decided_by"),
        *_required(sa.Text, "key text tool interrupt reply args choices"),
        *_required(sa.Integer, "number"),
        *_optional(sa.Text, "args_schema edited_args"),
        *_required(sa.Double, "created_at due_at"),
        *_optional(sa.Double, "decided_at"),
        *_required(sa.Boolean, "batched standing reminded started"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("requests_by_conversation", "requests", ["conversation", "number"], unique=True)
    op.create_index("requests_by_thread", "requests", ["thread", "status"])
    _partial_index("requests_open", "requests", ["due_at"], "status = 'open'")
    op.create_table(
        "events",
        *_required(SERIAL, "seq"),
        *_required(sa.Text, "id thread kind text subject"),
        *_required(sa.Double, "created_at"),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("events_by_thread", "events", ["thread", "seq"])
    op.create_table(
        "checkpoints",
        *_required(SERIAL, "seq"),
        *_required(sa.Text, "thread namespace channel encoding"),
        *_required(sa.LargeBinary, "data"),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_index("checkpoints_by_thread", "checkpoints", ["thread", "namespace", "channel"])
    op.create_table(
        "files",
        *_required(sa.Text, "conversation path"),
        *_required(sa.BigInteger, "size"),
        *_required(sa.Double, "modified_at"),
        *_required(sa.LargeBinary, "content"),
        sa.PrimaryKeyConstraint("conversation", "path"),
    )
    op.create_table(
        "notes",
        *_required(SERIAL, "id"),
        *_required(sa.Text, "scope author text"),
        *_required(sa.Double, "created_at"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("notes_by_scope", "notes", ["scope"])
    op.create_table(
        "spending",
        *_required(sa.Integer, "day"),
        *_required(sa.Double, "dollars"),
        sa.PrimaryKeyConstraint("day"),
    )
    op.create_table(
        "processes",
        *_required(SERIAL, "rank"),
        *_required(sa.Text, "id"),
        *_required(sa.Boolean, "delivers"),
        *_required(sa.BigInteger, "beats"),
        sa.PrimaryKeyConstraint("rank"),
        sa.UniqueConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "places",
        *_required(sa.Text, "thread channel ts starter since"),
        *_required(sa.Boolean, "crowded gone"),
        sa.PrimaryKeyConstraint("thread"),
    )
    op.create_index("places_by_root", "places", ["channel", "ts"], unique=True)
    op.create_table(
        "heard",
        *_required(sa.Text, "channel ts root"),
        *_required(sa.Double, "heard_at"),
        *_optional(sa.Text, "event"),
        sa.PrimaryKeyConstraint("channel", "ts"),
    )
    op.create_index("heard_by_age", "heard", ["heard_at"])
    _partial_index("heard_unhandled", "heard", ["channel", "root", "ts"], "event IS NOT NULL")
    op.create_table("posts", *_required(sa.Text, "key thread channel ts"), sa.PrimaryKeyConstraint("key"))
    op.create_index("posts_by_thread", "posts", ["thread"])
    _partial_index("posts_of_status", "posts", ["thread"], "ts = 'status'")
