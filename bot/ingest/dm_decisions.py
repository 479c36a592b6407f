"""Applies an unthreaded `stop` or `approve` in a DM to the work in that DM's threads."""

from agents.api import Transaction, UserFacingError, cancel_thread, list_channel_threads_active_at
from bot.db.dm_transcript import list_recent_messages
from bot.db.slack_threads import find_thread_urls
from bot.ingest.enrichment import EnrichedMessage
from bot.ingest.request_matching import (
    apply_typed_decision,
    decide_request,
    list_channel_requests_open_at,
    was_posted_before,
)
from bot.ingest.routing_result import RoutingResult
from bot.ingest.typed_decisions import TypedDecision
from bot.slack.types import BotIdentity
from bot.views import dm_choices, notices


def apply_dm_decision(
    transaction: Transaction, identity: BotIdentity, enriched: EnrichedMessage
) -> RoutingResult | None:
    """Return None if the message should start a conversation."""
    typed = enriched.inbound.decision
    if typed is None or not enriched.inbound.is_unthreaded_dm:
        return None
    try:
        if typed.is_stop:
            return _stop_work(transaction, identity, enriched, typed)
        if typed.is_command:
            return _apply_command(transaction, identity, enriched, typed)
        return _apply_phrase(transaction, enriched, typed)
    except UserFacingError as error:
        return RoutingResult(notices.format_error(error))


def _apply_phrase(
    transaction: Transaction, enriched: EnrichedMessage, typed: TypedDecision
) -> RoutingResult | None:
    """A plain yes or no replies to the conversation that has the DM's latest message."""
    latest_message = next(iter(list_recent_messages(transaction, enriched.inbound.root.channel_id)), None)
    conversation = transaction.find_thread(latest_message.thread_id) if latest_message else None
    if conversation is None:
        return None
    return apply_typed_decision(transaction, conversation, enriched, typed, is_direct=True)


def _stop_work(
    transaction: Transaction, identity: BotIdentity, enriched: EnrichedMessage, typed: TypedDecision
) -> RoutingResult | None:
    active = list_channel_threads_active_at(transaction, enriched.inbound.root.channel_id, transaction.now)
    threads = [thread for thread in active if not thread.is_finished]
    if not threads:
        return RoutingResult(dm_choices.NOTHING_TO_STOP) if typed.is_command else None
    urls = find_thread_urls(transaction, identity, [thread.id for thread in threads])
    if len(threads) > 1:
        return RoutingResult(dm_choices.render_stop_choices(threads, urls))
    cancel_thread(transaction, threads[0].id, enriched.author.id)
    return RoutingResult(dm_choices.render_stopped(threads[0], urls))


def _apply_command(
    transaction: Transaction, identity: BotIdentity, enriched: EnrichedMessage, typed: TypedDecision
) -> RoutingResult | None:
    channel_id, ts = enriched.inbound.ref
    pending = list_channel_requests_open_at(transaction, channel_id, float(ts))
    if not pending:
        return None
    candidates = [
        request
        for request in pending
        if request.kind != "question" and was_posted_before(transaction, request.conversation_id, request, ts)
    ]
    matches = [request for request in candidates if typed.request_number in (None, request.number)]
    urls = find_thread_urls(transaction, identity, [request.conversation_id for request in candidates])
    if len(matches) == 1:
        decide_request(transaction, matches[0], enriched, typed)
        return RoutingResult(dm_choices.render_decided(matches[0], urls, is_approved=typed.is_approval))
    if open_requests := [request for request in candidates if request.status == "open"]:
        return RoutingResult(dm_choices.render_request_choices(open_requests, urls))
    return RoutingResult(notices.NOTHING_TO_DECIDE)
