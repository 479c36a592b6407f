"""Decides in one transaction whether a message starts, steers or stops work, decides, or is only context."""

from dataclasses import replace
from typing import NamedTuple

from agents.api import (
    InboxMessage,
    Thread,
    Transaction,
    UserFacingError,
    add_context_messages,
    add_upload,
    cancel_thread,
    create_conversation,
    find_channel_tasks,
    get_approver_ids,
    list_open_requests,
    list_outbox_backlog,
    send_message,
)
from bot.db.action_tokens import save_action_token
from bot.db.delivery_state import insert_notice_once
from bot.db.dm_transcript import record_user_message
from bot.db.slack_threads import (
    SlackThread,
    find_slack_thread_by_root,
    find_slack_threads,
    insert_slack_thread,
    mark_multiple_participants,
)
from bot.ingest.dm_context import add_dm_context
from bot.ingest.dm_decisions import apply_dm_decision
from bot.ingest.enrichment import EnrichedMessage
from bot.ingest.parser import InboundMessage
from bot.ingest.provenance import record_provenance
from bot.ingest.reply_hints import choose_reply_hint
from bot.ingest.request_matching import answer_question, apply_typed_decision, list_requests_for_author
from bot.ingest.routing_result import DeliveryPendingError, RoutingResult
from bot.slack.access_control import SHARED_CHANNEL_DENIAL
from bot.slack.action_tokens import ENCRYPTED_TOKEN_FIELD
from bot.slack.attachments import Attachment
from bot.slack.types import BotIdentity
from bot.text import escape_mrkdwn, truncate_line
from bot.views import notices


class _Audience(NamedTuple):
    is_addressed: bool  # the agent acts on the message; otherwise it is only context
    is_direct: bool  # it cannot be meant for a colleague, so it may decide a request or answer a question


def route_message(
    transaction: Transaction, identity: BotIdentity, enriched: EnrichedMessage, *, is_rate_limited: bool
) -> RoutingResult:
    message, author = enriched.inbound, enriched.author
    slack_thread = _lock_slack_thread(transaction, message)
    if slack_thread is None:
        if not message.can_start_conversation or author.is_bot:
            return RoutingResult()
        if not enriched.denial_reason and (result := apply_dm_decision(transaction, identity, enriched)):
            return result
        if enriched.denial_reason or is_rate_limited:
            return _reject_message(transaction, enriched)
        slack_thread = _start_conversation(transaction, enriched)
    thread = transaction.get_thread(slack_thread.thread_id)
    record_provenance(transaction, thread, enriched)
    slack_thread = _update_participants(transaction, thread, slack_thread, enriched)
    audience = _get_audience(thread, slack_thread, enriched)
    if enriched.denial_reason:
        _add_as_context(transaction, thread, enriched)
        has_command = message.decision is not None and message.decision.is_command
        if audience.is_addressed or (has_command and not author.is_bot):
            return _reject_message(transaction, enriched)
        return RoutingResult()
    if action_token := message.event.get(ENCRYPTED_TOKEN_FIELD):
        save_action_token(transaction, thread.conversation_id, author.id, action_token)
    try:
        result = _apply_decision(transaction, thread, enriched, audience)
        return result or _apply_text(transaction, thread, enriched, audience, is_rate_limited=is_rate_limited)
    except UserFacingError as error:
        return RoutingResult(notices.format_error(error))


def _get_audience(thread: Thread, slack_thread: SlackThread, enriched: EnrichedMessage) -> _Audience:
    message, author = enriched.inbound, enriched.author
    is_alone = author.id == slack_thread.creator_id and not slack_thread.has_multiple_participants
    is_implicitly_addressed = (is_alone or thread.is_task) and not message.addresses_other_user
    return _Audience(
        is_addressed=not author.is_bot and (message.mentions_bot or is_implicitly_addressed),
        # A bare mention of a colleague can be the answer to "Who should review this?"
        is_direct=message.mentions_bot
        or (is_alone and (message.has_only_mentions or not message.addresses_other_user)),
    )


def _apply_decision(
    transaction: Transaction, thread: Thread, enriched: EnrichedMessage, audience: _Audience
) -> RoutingResult | None:
    """Return None if the message neither stops `thread` nor concerns a request."""
    typed = enriched.inbound.decision
    if typed is None:
        return None
    if not typed.is_stop:
        return apply_typed_decision(transaction, thread, enriched, typed, is_direct=audience.is_direct)
    if thread.is_finished and not (typed.is_command or thread.is_task):
        return None  # "cancel that" refers to something else, which the orchestrator can work out
    cancel_thread(transaction, thread.id, enriched.author.id)
    return RoutingResult()


def _apply_text(
    transaction: Transaction,
    thread: Thread,
    enriched: EnrichedMessage,
    audience: _Audience,
    *,
    is_rate_limited: bool,
) -> RoutingResult:
    """Answer a question with the message, send it to `thread`, or keep it as context."""
    requests = list_requests_for_author(transaction, thread, enriched)
    questions = [request for request in requests if request.kind == "question"]
    if questions and audience.is_direct and enriched.inbound.can_decide:
        if len(questions) > 1:
            return RoutingResult(notices.AMBIGUOUS_ANSWER)
        answer = _store_attachments(transaction, thread, enriched)
        answer_question(transaction, questions[0], enriched, answer)
        return RoutingResult()
    if not audience.is_addressed:
        _add_as_context(transaction, thread, enriched)
    elif is_rate_limited:
        return _reject_message(transaction, enriched)
    else:
        inbox_message = _build_inbox_message(transaction, thread, enriched)
        send_message(transaction, thread, inbox_message)
        record_user_message(transaction, thread, inbox_message)
        if thread.status == "waiting" and not requests:
            _announce_deferral(transaction, thread)
    hint = choose_reply_hint(transaction, thread, enriched.inbound, requests, is_direct=audience.is_direct)
    return RoutingResult(hint, has_steered_task=thread.is_task and audience.is_addressed)


def _lock_slack_thread(transaction: Transaction, message: InboundMessage) -> SlackThread | None:
    """Find the message's Slack thread, and lock its conversation."""
    slack_thread = find_slack_thread_by_root(transaction, message.root)
    if slack_thread is None and message.is_reply_to_bot:
        if _has_pending_card(transaction, message.root.channel_id):
            raise DeliveryPendingError
        slack_thread = find_slack_thread_by_root(transaction, message.root)  # it may have just been stored
    if slack_thread is None:
        return None
    transaction.find_thread(slack_thread.thread_id)
    # Read again under the lock: another message may have changed it, or retention deleted it.
    return find_slack_thread_by_root(transaction, message.root)


def _has_pending_card(transaction: Transaction, channel_id: str) -> bool:
    task_ids = {entry.thread_id for entry in list_outbox_backlog(transaction) if entry.kind == "task_changed"}
    ids_without_card = task_ids - find_slack_threads(transaction, task_ids).keys()
    return bool(find_channel_tasks(transaction, channel_id, ids_without_card))


def _start_conversation(transaction: Transaction, enriched: EnrichedMessage) -> SlackThread:
    message, user_id = enriched.inbound, enriched.author.id
    channel_id, thread_ts = message.root
    thread = create_conversation(
        transaction, f"{channel_id}:{thread_ts}", channel_id, user_id, enriched.title
    )
    slack_thread = SlackThread(
        thread_id=thread.id,
        channel_id=channel_id,
        thread_ts=thread_ts,
        creator_id=user_id,
        backfill_from_ts=message.addressed_ts,
    )
    if not insert_slack_thread(transaction, slack_thread):  # another process has just started it
        return find_slack_thread_by_root(transaction, message.root) or slack_thread
    if message.is_unthreaded_dm:
        add_dm_context(transaction, thread)
    elif enriched.history.text:
        add_context_messages(transaction, thread, [enriched.history.build_inbox_message()])
    return slack_thread


def _update_participants(
    transaction: Transaction, thread: Thread, slack_thread: SlackThread, enriched: EnrichedMessage
) -> SlackThread:
    is_other_user = enriched.author.id != slack_thread.creator_id and not enriched.author.is_bot
    if slack_thread.has_multiple_participants or not (is_other_user or enriched.history_has_other_users):
        return slack_thread
    mark_multiple_participants(transaction, slack_thread.root)
    if not thread.is_task:  # any reply steers a task
        transaction.add_outbox_event(thread.id, "notice", notices.MENTION_REQUIRED)
    return replace(slack_thread, has_multiple_participants=True)


def _announce_deferral(transaction: Transaction, thread: Thread) -> None:
    blocking_requests = list_open_requests(transaction, thread)
    if blocking_requests and insert_notice_once(transaction, f"held:{blocking_requests[0].id}", thread.id):
        approver_ids = get_approver_ids(transaction.policy, blocking_requests[0])
        transaction.add_outbox_event(thread.id, "notice", notices.format_message_deferred(approver_ids))


def _add_as_context(transaction: Transaction, thread: Thread, enriched: EnrichedMessage) -> None:
    message = replace(_build_inbox_message(transaction, thread, enriched), kind="overheard")
    add_context_messages(transaction, thread, [message])


def _build_inbox_message(transaction: Transaction, thread: Thread, enriched: EnrichedMessage) -> InboxMessage:
    return enriched.build_inbox_message(_store_attachments(transaction, thread, enriched))


def _store_attachments(transaction: Transaction, thread: Thread, enriched: EnrichedMessage) -> str:
    """Return the message's text, followed by each attachment's path or error."""
    lines = [store_attachment(transaction, thread, attachment) for attachment in enriched.attachments]
    return "\n".join([enriched.text, *lines])


def store_attachment(transaction: Transaction, thread: Thread, attachment: Attachment) -> str:
    error_message = attachment.error_message
    if not error_message:
        try:
            path = add_upload(
                transaction,
                thread.conversation_id,
                attachment.name,
                attachment.content,
                attachment.message_ts,
            )
        except UserFacingError as error:
            error_message = str(error)
        else:
            return f"[Attached: {path}]"
    reason = error_message.rstrip(".")
    notice = escape_mrkdwn(f"I could not read {truncate_line(attachment.name, 200)}: {reason}.")
    transaction.add_outbox_event(thread.id, "notice", notice)
    return f"[{attachment.name} could not be read: {reason}.]"


def _reject_message(transaction: Transaction, enriched: EnrichedMessage) -> RoutingResult:
    """Report a rate limit or, once only, an access denial. A full member is told once in each channel."""
    if enriched.denial_reason is None:
        return RoutingResult(notices.RATE_LIMITED)
    if enriched.denial_reason == SHARED_CHANNEL_DENIAL:  # every time: the bot may have worked here before
        return RoutingResult(SHARED_CHANNEL_DENIAL)
    channel_id = enriched.inbound.root.channel_id if enriched.author.is_full_member else ""
    is_first_denial = insert_notice_once(transaction, f"refused:{enriched.author.id}:{channel_id}")
    return RoutingResult(enriched.denial_reason if is_first_denial else "")
