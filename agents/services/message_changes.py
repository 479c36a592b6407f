"""Applies a person's edit or deletion to a thread. Neither starts a turn, nor decides a request."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from agents.core.entities import InboxMessage, Thread
from agents.core.message_ids import DELETED_MESSAGE_TEXT, build_deletion_id, get_source_id, is_edit_id
from agents.db.files import delete_files
from agents.db.inbox import insert_inbox_message, list_unread_messages, mark_messages_read
from agents.db.input_requests import list_requests_by_reply, update_request
from agents.db.message_copies import (
    MessageCopy,
    find_first_user_message_id,
    list_fork_ids,
    list_message_copies,
    update_copy_text,
)
from agents.db.steps import clear_step_texts
from agents.db.transaction import Transaction
from agents.db.uploads import list_upload_paths
from agents.services.approvers import revoke_auto_approvals
from agents.services.commands import add_context_messages, normalize_description
from agents.services.completion import end_turn

_DELETION_NOTICE = "A message was deleted, and its text is removed. Do not act on it any more, or repeat it."


def lock_message_copies(
    transaction: Transaction, channel_id: str, thread_ids: Collection[str], message_id: str
) -> dict[str, list[MessageCopy]]:
    """Lock the threads that hold the message, and return their copies by thread id.

    Those are among `thread_ids`, unless the message is the reply to a request in the channel.
    """
    replies = [
        MessageCopy(request.thread_id, message_id, "message", "", is_deferred=False, is_unread=False)
        for request in list_requests_by_reply(transaction, channel_id, message_id)
    ]
    copies = [*list_message_copies(transaction, thread_ids, message_id), *replies]
    holder_ids = sorted({copy.thread_id for copy in copies})
    locked_ids = [thread_id for thread_id in holder_ids if transaction.find_thread(thread_id)]
    # Read again under the locks: a run may have read a copy since.
    copies = [*list_message_copies(transaction, locked_ids, message_id), *replies] if locked_ids else []
    return {thread_id: [copy for copy in copies if copy.thread_id == thread_id] for thread_id in locked_ids}


def apply_edit(
    transaction: Transaction, thread: Thread, copies: Sequence[MessageCopy], edit: InboxMessage
) -> None:
    """Rewrite the unread `copies`. If the model may have read one, add `edit` for its next step."""
    unread = _list_unread_copies(copies, get_source_id(edit.id))
    superseded = [copy for copy in unread if is_edit_id(copy.id)]
    rewritten = [copy for copy in unread if copy not in superseded]
    mark_messages_read(transaction, thread, [copy.id for copy in superseded])
    for copy in rewritten:
        update_copy_text(transaction, copy, edit.text)
    if any(copy.kind == "message" for copy in copies):
        revoke_auto_approvals(transaction, thread, [edit])
    else:
        edit = replace(edit, kind="overheard")
    if any(copy not in rewritten or _may_be_in_flight(thread, copy) for copy in copies):
        add_context_messages(transaction, thread, [edit])


def apply_deletion(
    transaction: Transaction, thread: Thread, copies: Sequence[MessageCopy], message_id: str
) -> None:
    """Discard the unread `copies`. A notice makes the next model call erase the others from the history."""
    _erase_uploads_and_replies(transaction, thread, message_id)
    discarded = _list_unread_copies(copies, message_id)
    mark_messages_read(transaction, thread, [copy.id for copy in discarded])
    notice = InboxMessage(
        id=build_deletion_id(message_id), kind="notice", text=_DELETION_NOTICE, sent_at=transaction.now
    )
    if discarded and _has_lost_its_input(transaction, thread):
        if thread.is_task:
            insert_inbox_message(transaction, thread, notice)  # the message may have interrupted its work
        else:
            end_turn(transaction, thread, "success", "")
    if any(copy not in discarded or _may_be_in_flight(thread, copy) for copy in copies):
        clear_step_texts(transaction, thread.conversation_id)  # any of them may repeat the message
        for thread_id in [thread.id, *list_fork_ids(transaction, thread.id)]:
            add_context_messages(transaction, transaction.get_thread(thread_id), [notice])


def update_title(transaction: Transaction, thread: Thread, message_id: str, title: str) -> bool:
    """Return whether `thread` had taken its description from `message_id`."""
    first_id = find_first_user_message_id(transaction, thread.id)
    if thread.is_task or get_source_id(first_id or "") != message_id:
        return False
    thread.description = normalize_description(title)
    return True


def _erase_uploads_and_replies(transaction: Transaction, thread: Thread, message_id: str) -> None:
    upload_paths = list_upload_paths(transaction, thread.conversation_id, message_id)
    delete_files(transaction, thread.conversation_id, upload_paths)
    for request in list_requests_by_reply(transaction, thread.channel_id, message_id):
        if request.thread_id == thread.id:
            update_request(transaction, request, reply=DELETED_MESSAGE_TEXT)
            transaction.add_outbox_event(thread.id, "request_settled", subject_id=request.id)


def _list_unread_copies(copies: Sequence[MessageCopy], message_id: str) -> list[MessageCopy]:
    """Without transcripts, which hold other messages too."""
    return [
        copy
        for copy in copies
        if copy.is_unread and copy.kind != "notice" and get_source_id(copy.id) == message_id
    ]


def _may_be_in_flight(thread: Thread, copy: MessageCopy) -> bool:
    """A message stays unread until the step that read it is saved."""
    return thread.worker_id is not None and not copy.is_deferred


def _has_lost_its_input(transaction: Transaction, thread: Thread) -> bool:
    is_awaiting_turn = (
        thread.status in ("pending", "running")
        and thread.worker_id is None
        and thread.resume_state != "resumable"
    )
    return is_awaiting_turn and not any(m.triggers_run for m in list_unread_messages(transaction, thread))
