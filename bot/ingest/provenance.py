"""Tells the agents which URLs in a message people wrote, and whether it quotes somebody else."""

from agents.api import Exposure, Thread, Transaction, add_exposure, record_given_urls, record_user_urls
from bot.ingest.enrichment import EnrichedMessage


def record_provenance(transaction: Transaction, thread: Thread, enriched: EnrichedMessage) -> None:
    if not enriched.author.is_bot:
        record_user_urls(transaction, thread, enriched.text)
    record_given_urls(transaction, thread, enriched.history.urls)
    attachments = enriched.inbound.event.get("attachments") or ()
    if any(attachment.get("is_share") or attachment.get("is_msg_unfurl") for attachment in attachments):
        add_exposure(thread, Exposure(untrusted_source="a forwarded message"))
