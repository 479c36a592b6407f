"""Parses the events for edits and deletions, and stores an edit as its message's next version."""

from typing import NamedTuple

from agents.api import Transaction
from bot.db.inbound_events import find_event_state, store_event_version
from bot.ingest.parser import EditKind, InboundMessage
from bot.slack.types import Json, MessageRef
from bot.text import extract_plain_text

SLACK_RETRY_WINDOW_SECONDS = 400  # Slack's last retry comes after about 6 minutes


class Deletion(NamedTuple):
    root: MessageRef
    ts: str


class Edit(NamedTuple):
    """Each side has the shape of a message event."""

    current: Json
    previous: Json


def parse_deletion(event: Json) -> Deletion | None:
    if event.get("subtype") == "message_deleted":
        ts = event["deleted_ts"]
    elif event.get("message", {}).get("subtype") == "tombstone":  # a root that has replies
        ts = event["message"]["ts"]
    else:
        return None
    root_ts = (event.get("previous_message") or {}).get("thread_ts") or ts
    return Deletion(MessageRef(event["channel"], root_ts), ts)


def parse_edit(event: Json) -> Edit | None:
    """Return None for an unfurl or a new reply count, which also send `message_changed`."""
    current, previous = event.get("message") or {}, event.get("previous_message") or {}
    if event.get("subtype") != "message_changed" or "edited" not in current:
        return None
    if _extract_own_text(current) == _extract_own_text(previous):
        return None
    # The outer `ts` orders edits, whereas `edited.ts` has whole seconds.
    current = current | {"channel": event["channel"], "change_ts": event["ts"]}
    return Edit(current, (previous or current) | {"channel": event["channel"]})


def store_edit(transaction: Transaction, message: InboundMessage, *, adds_mention: bool) -> None:
    """Do nothing if a later edit or a deletion is stored."""
    state = find_event_state(transaction, message.ref)
    edit_kind: EditKind
    if adds_mention:
        edit_kind = "mention"
    elif state is None:
        may_be_in_transit = transaction.now - float(message.ts) < SLACK_RETRY_WINDOW_SECONDS
        edit_kind = "unprocessed" if may_be_in_transit else "revision"
    elif state.pending_payload is None:
        edit_kind = "revision"
    else:
        edit_kind = state.pending_payload.get("edit_kind", "unprocessed")
    payload = message.event | {"edit_kind": edit_kind}
    store_event_version(transaction, message.root, message.ts, payload, message.version)


def _extract_own_text(message: Json) -> str:
    attachments = [item for item in message.get("attachments") or () if not item.get("is_msg_unfurl")]
    return extract_plain_text(message | {"attachments": attachments}, {})
