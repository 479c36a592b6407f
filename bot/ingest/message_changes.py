"""Applies an edit or a deletion to every copy of a message: in inboxes, a DM's transcript and a title."""

from collections.abc import Sequence
from dataclasses import replace

from agents.api import (
    InboxMessage,
    MessageCopy,
    Transaction,
    apply_deletion,
    apply_edit,
    build_edit_id,
    lock_message_copies,
    update_title,
)
from bot.db.direct_messages import delete_direct_message, find_direct_message
from bot.db.dm_transcript import MAX_AGE_SECONDS, record_edit
from bot.db.inbound_events import DELETED_VERSION, store_event_version
from bot.db.slack_threads import find_slack_thread_by_root, list_thread_ids_between, mark_root_deleted
from bot.ingest.change_events import Deletion
from bot.ingest.dm_context import ATTACHMENT_LINE
from bot.ingest.enrichment import EnrichedMessage
from bot.ingest.provenance import record_provenance
from bot.ingest.routing_result import RoutingResult
from bot.slack.types import MessageRef, is_direct_message

_TITLE_AFTER_DELETION = "Conversation"


def route_deletion(transaction: Transaction, deletion: Deletion) -> str:
    """Return the new title of the message's conversation, or "" if it is unchanged."""
    root, ts = deletion
    message = MessageRef(root.channel_id, ts)
    # First: it waits for a transaction that is routing the message, and drops any event that comes later.
    store_event_version(transaction, root, ts, None, DELETED_VERSION)
    new_title = ""
    for thread_id, copies in _lock_copies(transaction, root, ts).items():
        thread = transaction.get_thread(thread_id)
        apply_deletion(transaction, thread, copies, ts)
        if update_title(transaction, thread, ts, _TITLE_AFTER_DELETION):
            new_title = thread.description
    mark_root_deleted(transaction, message)
    delete_direct_message(transaction, message)
    return new_title


def route_edit(transaction: Transaction, enriched: EnrichedMessage) -> RoutingResult | None:
    """Return None if the edited message must also be routed as a new one."""
    message, new_title = enriched.inbound, ""
    copies_by_thread = _lock_copies(transaction, message.root, message.ts)
    for thread_id, copies in copies_by_thread.items():
        thread = transaction.get_thread(thread_id)
        record_provenance(transaction, thread, enriched)
        apply_edit(transaction, thread, copies, _build_edit(enriched, copies))
        if update_title(transaction, thread, message.ts, enriched.title):
            new_title = thread.description
    if entry := find_direct_message(transaction, message.ref):
        record_edit(transaction, entry, _append_attachments(enriched.text, entry.text))
    kinds = {copy.kind for copies in copies_by_thread.values() for copy in copies}
    is_newly_addressed = message.mentions_bot and "message" not in kinds
    if message.edit_kind != "revision" and (is_newly_addressed or not kinds):
        return None
    return RoutingResult(new_title=new_title)


def _lock_copies(transaction: Transaction, root: MessageRef, ts: str) -> dict[str, list[MessageCopy]]:
    slack_thread = find_slack_thread_by_root(transaction, root)
    thread_ids = [slack_thread.thread_id] if slack_thread else []
    if is_direct_message(root.channel_id):  # a conversation starts with the DM's recent exchange
        end_ts = f"{float(ts) + MAX_AGE_SECONDS:.6f}"
        thread_ids += list_thread_ids_between(transaction, root.channel_id, ts, end_ts)
    return lock_message_copies(transaction, root.channel_id, thread_ids, ts)


def _build_edit(enriched: EnrichedMessage, copies: Sequence[MessageCopy]) -> InboxMessage:
    message = enriched.inbound
    stored_text = next((copy.text for copy in copies if copy.id.startswith(message.ts) and copy.text), "")
    edit = replace(
        enriched.build_inbox_message(_append_attachments(enriched.text, stored_text)),
        id=build_edit_id(message.ts, message.version),
        sent_at=message.version,
    )
    return replace(edit, tag_attributes=edit.tag_attributes | {"edited": "replaces its earlier text"})


def _append_attachments(text: str, stored_text: str) -> str:
    """An edit cannot add a file, so the stored paths still hold."""
    return "\n".join([text, *(match[0] for match in ATTACHMENT_LINE.finditer(stored_text))])
