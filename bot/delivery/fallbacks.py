"""Replaces the blocks of a message that Slack has rejected with simpler ones."""

import itertools
import logging

from cachetools import LRUCache

from bot.slack.errors import SlackCallError
from bot.text import MessagePayload, extract_plain_text, render_preformatted

log = logging.getLogger(__name__)


class PayloadFallbacks:
    """Remembers each rejected message, so that its retries and edits waste no call."""

    def __init__(self) -> None:
        self._rejected_keys: LRUCache[str, bool] = LRUCache(5_000)

    def select_payload(self, idempotency_key: str, payload: MessagePayload) -> MessagePayload:
        if not self._rejected_keys.get(idempotency_key):
            return payload
        if payload.fallback_blocks:
            return MessagePayload(payload.text, payload.fallback_blocks)
        return _convert_to_plain_text(payload)

    def try_enable_fallback(self, idempotency_key: str, error: SlackCallError) -> bool:
        """Return True if `error` rejects the message's blocks, and its fallback has not been tried."""
        if error.retry_strategy != "simplify" or idempotency_key in self._rejected_keys:
            return False
        log.warning("Slack refused the blocks of %s; sending it as text", idempotency_key)
        self._rejected_keys[idempotency_key] = True
        return True


def _convert_to_plain_text(payload: MessagePayload) -> MessagePayload:
    """Keep the text and the buttons."""
    action_blocks = [block for block in payload.blocks if block["type"] == "actions"]
    content_blocks = [block for block in payload.blocks if block["type"] != "actions"]
    text = extract_plain_text({"blocks": content_blocks}, {})
    text_blocks = itertools.chain.from_iterable(render_preformatted(text))
    return MessagePayload(payload.text, [*text_blocks, *action_blocks])
