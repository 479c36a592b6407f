"""Queries on `slack_threads`, which maps a conversation or task to its Slack thread."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, select

from agents.api import Transaction
from bot.db.schema import slack_threads
from bot.db.thread_rows import insert_thread_row
from bot.slack.types import BotIdentity, MessageRef

# An UPDATE reserves the column names as parameter names.
_HAS_ROOT = (
    slack_threads.c.channel_id == bindparam("root_channel_id"),
    slack_threads.c.thread_ts == bindparam("root_ts"),
)
_SELECT_BY_ROOT = select(slack_threads).where(*_HAS_ROOT)
_UPDATE_BY_ROOT = slack_threads.update().where(*_HAS_ROOT)
_SELECT_BY_THREAD_ID = select(slack_threads).where(slack_threads.c.thread_id == bindparam("thread_id"))
_SELECT_BY_THREAD_IDS = select(slack_threads).where(
    slack_threads.c.thread_id.in_(bindparam("thread_ids", expanding=True))
)
_SELECT_IDS_BETWEEN = select(slack_threads.c.thread_id).where(
    slack_threads.c.channel_id == bindparam("channel_id"),
    slack_threads.c.thread_ts.between(bindparam("start_ts"), bindparam("end_ts")),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class SlackThread:
    thread_id: str
    channel_id: str
    thread_ts: str
    creator_id: str  # needs no mention until the thread has multiple participants
    backfill_from_ts: str
    has_multiple_participants: bool = False
    is_root_deleted: bool = False

    @property
    def root(self) -> MessageRef:
        return MessageRef(self.channel_id, self.thread_ts)


def find_slack_thread(transaction: Transaction, thread_id: str) -> SlackThread | None:
    """Return None for a task whose card is not posted."""
    row = transaction.fetch_one(_SELECT_BY_THREAD_ID, thread_id=thread_id)
    return SlackThread(**row._asdict()) if row else None


def find_slack_thread_by_root(transaction: Transaction, root: MessageRef) -> SlackThread | None:
    row = transaction.fetch_one(_SELECT_BY_ROOT, root_channel_id=root.channel_id, root_ts=root.ts)
    return SlackThread(**row._asdict()) if row else None


def find_slack_threads(transaction: Transaction, thread_ids: Collection[str]) -> dict[str, SlackThread]:
    """Return those that exist, by thread id."""
    rows = transaction.fetch_all(_SELECT_BY_THREAD_IDS, thread_ids=list(thread_ids))
    return {row.thread_id: SlackThread(**row._asdict()) for row in rows}


def list_thread_ids_between(
    transaction: Transaction, channel_id: str, start_ts: str, end_ts: str
) -> list[str]:
    """Return the conversations and tasks whose root was posted in that inclusive range."""
    rows = transaction.fetch_all(_SELECT_IDS_BETWEEN, channel_id=channel_id, start_ts=start_ts, end_ts=end_ts)
    return [row.thread_id for row in rows]


def find_thread_urls(
    transaction: Transaction, identity: BotIdentity, thread_ids: Collection[str]
) -> dict[str, str]:
    """Return the link to each Slack thread that exists, by thread id."""
    return {
        thread_id: identity.build_thread_url(slack_thread.root)
        for thread_id, slack_thread in find_slack_threads(transaction, thread_ids).items()
    }


def insert_slack_thread(transaction: Transaction, slack_thread: SlackThread) -> bool:
    return insert_thread_row(transaction, slack_threads, **asdict(slack_thread))


def mark_multiple_participants(transaction: Transaction, root: MessageRef) -> None:
    transaction.execute(
        _UPDATE_BY_ROOT, root_channel_id=root.channel_id, root_ts=root.ts, has_multiple_participants=True
    )


def mark_root_deleted(transaction: Transaction, root: MessageRef) -> None:
    transaction.execute(
        _UPDATE_BY_ROOT, root_channel_id=root.channel_id, root_ts=root.ts, is_root_deleted=True
    )
