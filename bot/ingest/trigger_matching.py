"""Finds the trigger that a message or a reaction fires. No Slack call or model is involved."""

import asyncio
import logging

import regex  # type: ignore[import-untyped]
from cachetools import TTLCache

from agents.api import Database, FiringSpec, MessageTrigger, ReactionTrigger, Trigger, list_event_triggers
from bot.db.trigger_events import TriggerEvent
from bot.ingest.parser import InboundMessage, parse_message
from bot.slack.types import METADATA_TYPE, BotIdentity, Json
from bot.text import extract_plain_text

log = logging.getLogger(__name__)

_CACHE_TTL_SECONDS = 2
_PATTERN_TIMEOUT_SECONDS = 1


class TriggerMatcher:
    def __init__(self, database: Database, identity: BotIdentity) -> None:
        self._database = database
        self._identity = identity
        self._cache: TTLCache[None, list[Trigger]] = TTLCache(1, ttl=_CACHE_TTL_SECONDS)

    async def match_message(self, event: Json) -> TriggerEvent | None:
        message = parse_message(event, self._identity)
        if message is None or not _can_fire_trigger(message):
            return None
        for trigger in await self._list_triggers(event["channel"]):
            if isinstance(trigger, MessageTrigger) and await _passes_filters(trigger, message):
                spec = _build_spec(trigger, trigger.owner, message.ts)
                return TriggerEvent(spec, event, requires_member=not trigger.from_bots)
        return None

    async def match_reaction(self, event: Json) -> TriggerEvent | None:
        item, emoji = event["item"], event["reaction"].partition("::")[0]  # without its skin tone
        if item.get("type") != "message" or event["user"] == self._identity.user_id:
            return None
        for trigger in await self._list_triggers(item["channel"]):
            if isinstance(trigger, ReactionTrigger) and trigger.emoji == emoji:
                return TriggerEvent(_build_spec(trigger, event["user"], item["ts"]), event)
        return None

    async def _list_triggers(self, channel_id: str) -> list[Trigger]:
        if (triggers := self._cache.get(None)) is None:
            triggers = self._cache[None] = await self._database.read(list_event_triggers)
        return [trigger for trigger in triggers if trigger.channel == channel_id]


def _can_fire_trigger(message: InboundMessage) -> bool:
    """Neither a reply nor another Sidethread's post can, so an answer never fires a trigger."""
    is_sidethread_post = (message.event.get("metadata") or {}).get("event_type") == METADATA_TYPE
    is_request = message.can_start_conversation and "bot_id" not in message.event
    return not (message.is_reply or is_sidethread_post or is_request)


async def _passes_filters(trigger: MessageTrigger, message: InboundMessage) -> bool:
    event = message.event
    if trigger.from_bots:
        app_id = event.get("app_id") or event.get("bot_profile", {}).get("app_id")
        if {event.get("bot_id"), app_id, message.user_id}.isdisjoint(trigger.from_bots):
            return False
    elif message.is_from_bot or message.can_start_conversation:
        return False
    if not trigger.pattern:
        return True
    text = extract_plain_text(event, {})
    try:
        # Unlike `re`, it has a timeout and releases the GIL, so no message can stall the bot.
        match = await asyncio.to_thread(
            regex.search, trigger.pattern, text, concurrent=True, timeout=_PATTERN_TIMEOUT_SECONDS
        )
    except TimeoutError:
        log.warning("A pattern timed out, so the message is skipped: trigger=%s", trigger.name)
        return False
    return match is not None


def _build_spec(trigger: MessageTrigger | ReactionTrigger, owner_id: str, ts: str) -> FiringSpec:
    return FiringSpec(
        id=f"{trigger.type}:{trigger.name}:{trigger.channel}:{ts}",
        kind=trigger.type,
        name=trigger.name,
        owner_id=owner_id,
        prompt=trigger.prompt,
    )
